"""The sizes and parts of the papers' models."""

from typing import Any, Literal, Self

from pydantic import NonNegativeInt, PositiveInt, model_validator

from vqla_training.models.contract import ModelConfig

VIT = "vit_base_patch16_224.augreg2_in21k_ft_in1k"
DEIT = "deit_base_patch16_224.fb_in1k"
TOKEN_FUSIONS = ("concat", "aff", "iaff", "gvle")
BILINEAR_FUSIONS = ("mutan", "mfh", "block-tucker")


class PaperConfig(ModelConfig, frozen=True):
    """The defaults are the papers' sizes. A model reads only the fields of the parts that it has."""

    features: Literal["grid", "regions"] = "grid"  # of `backbone`; or `regions`, of `detector`
    backbone: str = "resnet18.tv_in1k"
    freeze_backbone: bool = True
    detector: str = "fasterrcnn_resnet50_fpn_v2.COCO_V1"  # torchvision's model, then its weights
    height: PositiveInt = 300
    width: PositiveInt = 256
    channels: PositiveInt = 768
    heads: PositiveInt = 8
    dropout: float = 0.1
    co_attention: NonNegativeInt = 0  # layers of it, before the fusion
    fusion: str = "concat"
    gate_scale: float = 1.0  # of GVLE's gate, which at a high learning rate would shut out one side for good
    encoder: str = DEIT  # `bert`, `resmlp`, or a vision transformer from timm
    layers: PositiveInt = 12
    encoder_heads: PositiveInt = 12
    feed_forward: PositiveInt = 3072
    iterations: PositiveInt = 6  # of DMPL's prompters
    prompters: Literal["both", "visual", "textual"] = "both"
    giou: bool = True  # in the loss

    @model_validator(mode="after")
    def _check_parts_fit(self) -> Self:
        fusions = BILINEAR_FUSIONS if self.encoder == "none" else TOKEN_FUSIONS
        if self.fusion not in fusions:
            raise ValueError(f"unknown fusion {self.fusion!r}; use one of {', '.join(fusions)}")
        if self.channels % 8 or self.channels % self.heads or self.channels % self.encoder_heads:
            raise ValueError("channels must be a multiple of 8, of heads and of encoder_heads")
        return self


def presets(**parts: Any) -> dict[str, PaperConfig]:
    """The three sizes of one model. The smaller encoders have no pretrained weights."""
    full = PaperConfig(**parts)
    compact = full.changed(
        {
            "channels": 64,
            "heads": 4,
            "dropout": 0.0,
            "co_attention": min(2, full.co_attention),
            "gate_scale": 0.02,
            "encoder": full.encoder.partition(".")[0],
            "layers": 3,
            "encoder_heads": 4,
            "feed_forward": 192,
        }
    )
    tiny = compact.changed(
        {
            "backbone": "test_resnet",
            "detector": "fasterrcnn_mobilenet_v3_large_320_fpn",
            "height": 192,
            "width": 160,
            "channels": 32,
            "co_attention": min(1, full.co_attention),
            "layers": 1,
            "feed_forward": 64,
            "iterations": 2,
        }
    )
    return {"full": full, "compact": compact, "tiny": tiny}
