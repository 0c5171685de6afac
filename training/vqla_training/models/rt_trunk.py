"""The part of vqla-rt that sees the frame, once for all questions."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vqla.errors import VqlaError
from vqla_training.models.backbones import create_backbone
from vqla_training.models.contract import INT8_LEVELS

STRIDE = 16
CUES = 64


@dataclass(frozen=True)
class Config:
    backbone: str = "mobilenetv4_conv_small.e2400_r224_in1k"
    # The stem, the first stage and the depthwise filters hold few weights, yet are slow to train on CPUs.
    freeze_slow_layers: bool = True
    cut_blocks: int = 0  # at the backbone's end
    height: int = 256
    width: int = 320
    channels: int = 128
    depth: int = 2  # residual layers on each of the two maps
    dropout: float = 0.2  # of the features that the answer is read from; half as many blocks are skipped
    weight_noise: float = 1.5  # in steps of the INT8 grid
    # The calibration, which applies outside training: of the presence logit, and of each kind of question's logits.
    presence_scale: float = 1.0
    presence_shift: float = 0.0
    least_chance: float = 0.5  # at which a tool is reported; below even odds, it is reported at just over them
    sharpness: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.height % (2 * STRIDE) or self.width % (2 * STRIDE):
            raise VqlaError(f"height and width must be multiples of {2 * STRIDE}")
        if not 0 < self.least_chance <= 0.5:
            raise VqlaError(f"least_chance is {self.least_chance}; it must be above 0, and at most 0.5")


class Maps(NamedTuple):
    fine: Tensor  # [B, C, h / 16, w / 16]
    coarse: Tensor  # [B, C, h / 32, w / 32]
    general: Tensor  # the backbone's last, which still knows the world outside surgery
    cues: Tensor  # what tells surgery from that world


class Trunk(nn.Module):
    """The backbone, and a neck that gives every place a view of the whole picture."""

    def __init__(self, config: Config, pretrained: bool) -> None:
        super().__init__()
        backbone = create_backbone(config.backbone, pretrained, drop_path_rate=config.dropout / 2)
        self.stem = nn.Sequential(backbone.conv_stem, backbone.bn1)
        # A last stage of one layer only widens the map for the classifier.
        stages = list(backbone.blocks)
        *stages, last = stages[:-1] if "mobilenet" in config.backbone else stages
        if not 0 <= config.cut_blocks < len(last):
            raise VqlaError(f"cut_blocks is {config.cut_blocks}; for this backbone it must be 0 to {len(last) - 1}")
        self.stages = nn.ModuleList([*stages, last[: len(last) - config.cut_blocks]])
        depthwise = [layer for layer in self.stages.modules() if isinstance(layer, nn.Conv2d) and layer.groups > 1]
        self.frozen = [self.stem, self.stages[0], *depthwise] if config.freeze_slow_layers else []
        for module in self.frozen:
            module.requires_grad_(False)

        self.eval()  # measuring the maps must not move the norms' statistics
        with torch.no_grad():
            widths = [level.shape[1] for level in self._levels(torch.zeros(1, 3, config.height, config.width))]
        channels = config.channels
        self.from_stride_8 = _layer(widths[0], channels, kernel=2, stride=2)
        self.from_stride_16 = _layer(widths[1], channels, kernel=1)
        self.from_stride_32 = _layer(widths[2], channels, kernel=1)
        self.coarse = nn.ModuleList(_layer(channels, channels, dilation=1 + n) for n in range(config.depth))
        self.fine = nn.ModuleList(_layer(channels, channels) for _ in range(config.depth))
        self.project = nn.Sequential(nn.Conv2d(channels, channels, 1, bias=False), nn.BatchNorm2d(channels))
        self.cues = nn.Sequential(nn.Conv2d(widths[2], CUES, 1), nn.ReLU()).requires_grad_(False)  # see `gate.py`
        for layer in self.modules():
            if type(layer) is nn.Conv2d:
                TrainingConv.replace(layer, config.weight_noise)
        self.train()

    def train(self, mode: bool = True) -> "Trunk":
        super().train(mode)
        for module in self.frozen:
            module.eval()
        return self

    def forward(self, frames: Tensor) -> Maps:
        stride_8, stride_16, stride_32 = self._levels(frames)
        coarse = self.from_stride_32(stride_32)
        for layer in self.coarse:
            coarse = coarse + layer(coarse)
        fine = self.from_stride_8(stride_8) + self.from_stride_16(stride_16) + F.interpolate(coarse, scale_factor=2)
        for layer in self.fine:
            fine = fine + layer(fine)
        return Maps(self.project(fine), coarse, stride_32, self.cues(stride_32))

    def _levels(self, frames: Tensor) -> list[Tensor]:
        """The last map of each of the three smallest sizes."""
        levels, current = {}, self.stem(frames)
        for stage in self.stages:
            current = stage(current)
            levels[current.shape[-1]] = current
        return list(levels.values())[-3:]


class TrainingConv(nn.Conv2d):
    """A plain convolution, except while gradients are taken."""

    noise: float

    @classmethod
    def replace(cls, layer: Any, noise: float) -> None:
        layer.__class__, layer.noise = cls, noise

    def forward(self, input: Tensor) -> Tensor:
        if not torch.is_grad_enabled():
            return super().forward(input)
        weight: Tensor = self.weight
        if self.noise:  # so that no answer rests on details of the weights that INT8 will round away
            step = weight.detach().abs().amax((1, 2, 3), keepdim=True) / INT8_LEVELS
            weight = weight + (torch.rand_like(weight) - 0.5) * step * self.noise
        if self.groups == 1 or self.stride == (1, 1) or not input.is_cpu:
            return self._conv_forward(input, weight, self.bias)
        # On CPUs, the gradient of a strided depthwise convolution is twenty times slower in bfloat16.
        with torch.autocast("cpu", enabled=False):
            return self._conv_forward(input.float(), weight, self.bias).to(input.dtype)


def _layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> nn.Module:
    padding = (kernel - 1) // 2 * dilation
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
