"""The sizes and the calibration of vqla-rt."""

from typing import Self

from pydantic import Field, PositiveInt

from vqla_training.models.contract import ModelConfig

STRIDE = 16  # of the detection head
CALIBRATION = {"presence_scale", "presence_shift", "presence_threshold", "inverse_temperature"}


class RtConfig(ModelConfig, frozen=True):
    backbone: str = "mobilenetv4_conv_small.e2400_r224_in1k"
    # The stem, the first stage and the depthwise filters hold few weights, yet are slow to train on CPUs.
    freeze_slow_layers: bool = True
    cut_blocks: int = 0  # at the backbone's end
    height: PositiveInt = Field(default=256, multiple_of=2 * STRIDE)
    width: PositiveInt = Field(default=320, multiple_of=2 * STRIDE)
    channels: PositiveInt = 128
    depth: int = 2  # residual layers on each of P4 and P5
    dropout: float = 0.2  # of the features that the answer is read from; the drop-path rate is half of it
    weight_noise: float = 1.5  # in steps of the INT8 grid
    # Outside training: Platt scaling of the presence logit, and temperature scaling for each kind of question.
    presence_scale: float = 1.0
    presence_shift: float = 0.0
    presence_threshold: float = Field(default=0.5, gt=0, le=0.5, alias="least_chance")
    inverse_temperature: dict[str, float] = Field(default={}, alias="sharpness")

    def uncalibrated(self) -> Self:
        return self.model_validate(self.model_dump(exclude=CALIBRATION))


_TINY = {"backbone": "test_efficientnet", "freeze_slow_layers": False, "height": 96, "width": 128, "channels": 48}
PRESETS = {
    "full": RtConfig(),
    "compact": RtConfig(),
    "tiny": RtConfig().changed(_TINY | {"depth": 1, "dropout": 0.0, "weight_noise": 0.0}),
}
