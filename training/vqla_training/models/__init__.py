"""The architectures, by name. Other packages add one as an entry point in the group `vqla.architectures`."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from importlib.metadata import entry_points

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

_BUILT_IN = {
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


class _PlugIns(Mapping[str, Architecture]):
    """Each is loaded when it is first used, since it imports this package."""

    def __init__(self) -> None:
        self._points = entry_points(group="vqla.architectures")

    def __getitem__(self, name: str) -> Architecture:
        return self._points[name].load()

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._points.names))

    def __len__(self) -> int:
        return len(self._points.names)


ARCHITECTURES: Mapping[str, Architecture] = ChainMap(_BUILT_IN, _PlugIns())  # type: ignore[arg-type]
