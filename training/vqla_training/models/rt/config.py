"""The sizes and the calibration of vqla-rt."""

from typing import Any, Self

from pydantic import Field, PositiveInt

from vqla.model.metadata import Detector
from vqla_training.models.contract import ModelConfig

STRIDE = 16  # of the detection head
DETECTOR_FIELDS = {"naming_threshold", "other_surgery_threshold", "visible_scale", "visible_shift", "quadrant_scale"}
CALIBRATION = {
    "presence_scale",
    "presence_shift",
    "presence_threshold",
    "inverse_temperature",
    "score_scale",
    "score_shift",
}


class RtConfig(ModelConfig, frozen=True):
    backbone: str = "mobilenetv4_conv_small.e2400_r224_in1k"
    freeze_slow_layers: bool = False  # the stem, the first stage and the depthwise filters
    slow_layer_share: float = Field(default=0.25, gt=0, le=1)  # of a batch, from which they learn on a CPU
    cut_blocks: int = 0  # at the backbone's end
    height: int = Field(default=256, ge=4 * STRIDE, multiple_of=2 * STRIDE)
    width: int = Field(default=320, ge=4 * STRIDE, multiple_of=2 * STRIDE)
    channels: PositiveInt = 96
    depth: int = 2  # residual layers on each of P4 and P5
    dropout: float = 0.2  # of the features that the answer is read from; the drop-path rate is half of it
    weight_noise: float = 1.5  # in steps of the INT8 grid
    voting_spread: float = 0.03  # how far boxes of one object may differ: a share of their squared diagonal
    # Outside training: Platt scaling of the presence logit, and temperature scaling for each kind of question.
    presence_scale: float = 1.0
    presence_shift: float = 0.0
    presence_threshold: float = Field(default=0.5, gt=0, lt=1, alias="least_chance")
    inverse_temperature: dict[str, float] = Field(default={}, alias="sharpness")  # `name` is the class logits'
    score_scale: float = 1.0  # Platt scaling of a detection's score
    score_shift: float = 0.0
    # These go into the metadata; see `Detector`.
    naming_threshold: float = Detector.naming_threshold
    other_surgery_threshold: float = Detector.other_surgery_threshold
    visible_scale: float = Detector.visible_scale
    visible_shift: float = Detector.visible_shift
    quadrant_scale: float = Detector.quadrant_scale

    def uncalibrated(self) -> Self:
        return self.model_validate(self.model_dump(exclude=CALIBRATION | DETECTOR_FIELDS))

    def detector_settings(self) -> dict[str, Any]:
        return self.model_dump(include=DETECTOR_FIELDS) | {"threshold": self.presence_threshold}


_TINY = {"backbone": "test_efficientnet", "slow_layer_share": 1.0, "height": 96, "width": 128, "channels": 48}
PRESETS = {
    "full": RtConfig(),
    "compact": RtConfig(),
    "tiny": RtConfig().changed(_TINY | {"depth": 1, "dropout": 0.0, "weight_noise": 0.0}),
}
