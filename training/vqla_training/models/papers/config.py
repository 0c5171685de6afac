"""The sizes and parts of the papers' models."""

from dataclasses import dataclass, replace
from typing import Any

from vqla.errors import VqlaError

VIT = "vit_base_patch16_224.augreg2_in21k_ft_in1k"
DEIT = "deit_base_patch16_224.fb_in1k"
TOKEN_FUSIONS = ("concat", "aff", "iaff", "gvle")
BILINEAR_FUSIONS = ("mutan", "mfh", "block-tucker")


@dataclass(frozen=True)
class Config:
    """The defaults are the papers' sizes. A model reads only the fields of the parts that it has."""

    features: str = "grid"  # of `backbone`; or `regions`, of `detector`
    backbone: str = "resnet18.tv_in1k"
    freeze_backbone: bool = True
    detector: str = "fasterrcnn_resnet50_fpn_v2.COCO_V1"  # torchvision's model, then its weights
    height: int = 300
    width: int = 256
    channels: int = 768
    heads: int = 8
    dropout: float = 0.1
    co_attention: int = 0  # layers of it, before the fusion
    fusion: str = "concat"
    gate_scale: float = 1.0  # of GVLE's gate, which at a high learning rate would shut out one side for good
    encoder: str = DEIT  # `bert`, `resmlp`, or a vision transformer from timm
    layers: int = 12
    encoder_heads: int = 12
    feed_forward: int = 3072
    iterations: int = 6  # of DMPL's prompters
    prompters: str = "both"  # or `visual` or `textual`
    giou: bool = True  # in the loss

    def __post_init__(self) -> None:
        fusions = BILINEAR_FUSIONS if self.encoder == "none" else TOKEN_FUSIONS
        choices = {"features": ("grid", "regions"), "fusion": fusions, "prompters": ("both", "visual", "textual")}
        for name, known in choices.items():
            if getattr(self, name) not in known:
                raise VqlaError(f"unknown {name} {getattr(self, name)!r}; use one of {', '.join(known)}")
        for name in ("height", "width", "channels", "heads", "layers", "encoder_heads", "feed_forward", "iterations"):
            if getattr(self, name) < 1:
                raise VqlaError(f"{name} is {getattr(self, name)}; it must be above 0")
        if self.channels % 8 or self.channels % self.heads or self.channels % self.encoder_heads:
            raise VqlaError("channels must be a multiple of 8, of heads and of encoder_heads")


def presets(**parts: Any) -> dict[str, Config]:
    """The three sizes of one model. The smaller encoders have no pretrained weights."""
    full = Config(**parts)
    compact = replace(
        full,
        channels=64,
        heads=4,
        dropout=0.0,
        co_attention=min(2, full.co_attention),
        gate_scale=0.02,
        encoder=full.encoder.partition(".")[0],
        layers=3,
        encoder_heads=4,
        feed_forward=192,
    )
    tiny = replace(
        compact,
        backbone="test_resnet",
        detector="fasterrcnn_mobilenet_v3_large_320_fpn",
        height=192,
        width=160,
        channels=32,
        co_attention=min(1, full.co_attention),
        layers=1,
        feed_forward=64,
        iterations=2,
    )
    return {"full": full, "compact": compact, "tiny": tiny}
