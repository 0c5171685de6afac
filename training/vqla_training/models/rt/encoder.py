"""The image encoder of vqla-rt, which runs once for all questions."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vqla.errors import VqlaError
from vqla_training.models.backbones import create_backbone
from vqla_training.models.contract import OOD_CHANNELS
from vqla_training.models.rt.config import RtConfig
from vqla_training.models.rt.training_conv import TrainingConv


class FeatureMaps(NamedTuple):
    p4: Tensor  # [B, C, h / 16, w / 16]
    p5: Tensor  # [B, C, h / 32, w / 32]
    c5: Tensor  # the backbone's last, which still knows the world outside surgery
    ood_hidden: Tensor  # the out-of-distribution head's hidden layer


class ImageEncoder(nn.Module):
    """The backbone, and an FPN neck that gives every cell a view of the whole image."""

    def __init__(self, config: RtConfig, pretrained: bool) -> None:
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
        for module in [self.stem, self.stages[0], *depthwise] if config.freeze_slow_layers else []:
            module.requires_grad_(False)
        self._slow_share = config.slow_layer_share

        self.eval()  # measuring the maps must not move the norms' statistics
        with torch.no_grad():
            widths = [level.shape[1] for level in self._levels(torch.zeros(1, 3, config.height, config.width))]
        channels = config.channels
        self.from_stride_8 = _layer(widths[0], channels, kernel=2, stride=2)
        self.from_stride_16 = _layer(widths[1], channels, kernel=1)
        self.from_stride_32 = _layer(widths[2], channels, kernel=1)
        self.p5 = nn.ModuleList(_layer(channels, channels, dilation=1 + n) for n in range(config.depth))
        self.p4 = nn.ModuleList(_layer(channels, channels) for _ in range(config.depth))
        self.project = nn.Sequential(nn.Conv2d(channels, channels, 1, bias=False), nn.BatchNorm2d(channels))
        self.ood_hidden = nn.Sequential(nn.Conv2d(widths[2], OOD_CHANNELS, 1), nn.ReLU())
        for layer in self.modules():
            if type(layer) is nn.Conv2d:
                TrainingConv.replace(layer, config.weight_noise, config.slow_layer_share if layer in depthwise else 1)
        self.train()

    def train(self, mode: bool = True) -> "ImageEncoder":
        super().train(mode)
        # `_early` splits a CPU's batch, so these norms keep their statistics.
        if self._slow_share < 1 and next(self.parameters()).is_cpu:
            self.stem.eval()
            self.stages[0].eval()
        return self

    def forward(self, frames: Tensor) -> FeatureMaps:
        stride_8, stride_16, stride_32 = self._levels(frames)
        p5 = self.from_stride_32(stride_32)
        for layer in self.p5:
            p5 = p5 + layer(p5)
        p4 = self.from_stride_8(stride_8) + self.from_stride_16(stride_16) + F.interpolate(p5, scale_factor=2)
        for layer in self.p4:
            p4 = p4 + layer(p4)
        return FeatureMaps(self.project(p4), p5, stride_32, self.ood_hidden(stride_32))

    def _levels(self, frames: Tensor) -> list[Tensor]:
        """The last map of each of the three smallest sizes."""
        levels, current = {}, self._early(frames)
        for stage in self.stages[1:]:
            current = stage(current)
            levels[current.shape[-1]] = current
        return list(levels.values())[-3:]

    def _early(self, frames: Tensor) -> Tensor:
        """Its maps would take a third of a CPU's step, so it learns from part of the batch (stochastic backprop)."""
        learning = math.ceil(len(frames) * self._slow_share)
        if not (self.training and frames.is_cpu) or learning == len(frames):
            return self.stages[0](self.stem(frames))
        first = self.stages[0](self.stem(frames[:learning]))  # autocast caches a weight as it is first used
        with torch.no_grad():
            rest = [self.stages[0](self.stem(part)) for part in frames[learning:].split(learning)]
        return torch.cat([first, *rest])


def _layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> nn.Module:
    padding = (kernel - 1) // 2 * dilation
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
