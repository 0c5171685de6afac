"""The architectures, by name. A new one is a file that implements `contract.Model`, and a line here."""

from vqla_training.models.contract import Architecture
from vqla_training.models.papers.bilinear import Bilinear
from vqla_training.models.papers.config import BILINEAR_FUSIONS, VIT, presets
from vqla_training.models.papers.dmpl import Dmpl
from vqla_training.models.papers.fused import FusedTransformer
from vqla_training.models.papers.mcan import Mcan
from vqla_training.models.rt.config import PRESETS
from vqla_training.models.rt.model import VqlaRt

_BERT = {"channels": 2048, "layers": 6, "encoder_heads": 8}
_CAT_VIL = presets(co_attention=6, fusion="gvle")

ARCHITECTURES = {
    "vqla-rt": Architecture(VqlaRt, PRESETS),
    "visualbert": Architecture(FusedTransformer, presets(encoder="bert", **_BERT)),
    "visualbert-resmlp": Architecture(FusedTransformer, presets(encoder="resmlp", **_BERT)),
    "gvle-lvit": Architecture(FusedTransformer, presets(fusion="gvle", encoder=VIT)),
    "vqa-deit": Architecture(FusedTransformer, presets()),
    "coattn-deit": Architecture(FusedTransformer, presets(co_attention=6)),
    "cat-vil": Architecture(FusedTransformer, _CAT_VIL),
    "dmpl": Architecture(Dmpl, _CAT_VIL, "cat-vil", second_stage_fields=("prompters", "iterations")),
    "mcan": Architecture(Mcan, presets(co_attention=6)),
    **{name: Architecture(Bilinear, presets(encoder="none", fusion=name)) for name in BILINEAR_FUSIONS},
}
