"""Networks from timm."""

import logging
from typing import Any

import timm

from vqla._util.text import first_line
from vqla.errors import VqlaError


def create_backbone(name: str, pretrained: bool, **options: Any) -> Any:
    """A name with no tag after a dot names no weights, so it starts from random ones and needs no download."""
    logging.getLogger("timm").setLevel(logging.ERROR)  # it reports the classifier that we leave out
    try:
        return timm.create_model(name, pretrained=pretrained and "." in name, **options)
    except (OSError, RuntimeError) as error:
        raise VqlaError(f"cannot load {name} from timm ({first_line(error)}); check the name and network") from None
