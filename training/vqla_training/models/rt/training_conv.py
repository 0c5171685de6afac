"""Convolutions as they run in training: robust to INT8, and quick on a CPU."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight

from vqla_training.models.contract import INT8_LEVELS


class TrainingConv(nn.Conv2d):
    """A plain convolution, except in training mode."""

    noise: float
    share: float

    @classmethod
    def replace(cls, layer: Any, noise: float, share: float) -> None:
        """On a CPU, its weights learn from `share` of each batch."""
        layer.__class__, layer.noise, layer.share = cls, noise, share

    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return super().forward(input)
        weight: Tensor = self.weight
        if self.noise:  # so that no answer rests on details of the weights that INT8 will round away
            step = weight.detach().abs().amax((1, 2, 3), keepdim=True) / INT8_LEVELS
            weight = weight + (torch.rand_like(weight) - 0.5) * step * self.noise
        is_same_padded = self.padding == tuple(side // 2 for side in self.kernel_size) and self.dilation == (1, 1)
        if self.groups != self.out_channels or not (input.is_cpu and is_same_padded) or self.bias is not None:
            return self._conv_forward(input, weight, self.bias)
        return _DepthwiseOnCpu.apply(input, weight.to(input.dtype), self)


class _DepthwiseOnCpu(torch.autograd.Function):
    """oneDNN is slow at the gradient of large depthwise filters, and of strided ones."""

    @staticmethod
    def forward(context: Any, input: Tensor, weight: Tensor, layer: TrainingConv) -> Tensor:
        context.save_for_backward(input, weight)
        context.layer = layer
        return layer._conv_forward(input, weight, None)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        (input, weight), layer = context.saved_tensors, context.layer
        # The input's gradient is a plain convolution of the output's, spread out to the input's size.
        spread = gradient
        if layer.stride != (1, 1):
            spread = torch.zeros_like(input)
            spread[:, :, :: layer.stride[0], :: layer.stride[1]] = gradient
        of_input = F.conv2d(spread, weight.flip(2, 3), None, 1, layer.padding, 1, layer.groups)
        if not context.needs_input_grad[1]:
            return of_input, None, None
        count = math.ceil(len(input) * layer.share)
        part = (input[:count].float(), weight.shape, gradient[:count].float())
        of_weight = conv2d_weight(*part, layer.stride, layer.padding, 1, layer.groups)
        return of_input, of_weight * (len(input) / count), None
