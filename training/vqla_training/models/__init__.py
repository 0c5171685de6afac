"""The architectures, by name. A new one is a file that implements `contract.Model`, and a line here."""

from typing import Any

from vqla_training.models.gvle_lvit import GvleLvit
from vqla_training.models.rt import VqlaRt

ARCHITECTURES: dict[str, Any] = {"vqla-rt": VqlaRt, "gvle-lvit": GvleLvit}
