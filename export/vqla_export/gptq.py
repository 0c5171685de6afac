"""Rounds convolution weights to the INT8 file's grid so that the errors cancel (GPTQ, Frantar et al., 2022).

Each weight's error is made up for by the weights not yet rounded, as far as their inputs are correlated on
real images. The quantiser then finds the weights on its grid, and loses nothing more.
"""

from collections.abc import Sequence

import numpy as np
import onnx
import torch
from torch import Tensor
from torch.nn import functional as F

from vqla_export.probe import Weights, probe
from vqla_training.models.contract import INT8_LEVELS

DAMPING = 0.01
PATCHES_PER_IMAGE = 512


def round_convolutions(
    graph: onnx.ModelProto, convolutions: Sequence[onnx.NodeProto], images: Sequence[np.ndarray]
) -> None:
    weights = Weights(graph)
    moments: dict[str, Tensor] = {}
    for maps in probe(graph, {node.input[0] for node in convolutions}, images):
        for node in convolutions:
            patches = _patches(node, weights.shape(node.input[1])[2:], maps[node.input[0]])
            moments[node.name] = patches @ patches.mT + moments.get(node.name, 0)
    for node in convolutions:
        weight = torch.tensor(weights[node.input[1]])
        grouped = weight.flatten(1).unflatten(0, (len(moments[node.name]), -1))
        weights[node.input[1]] = round_weight(grouped, moments[node.name]).view(weight.shape).numpy()


def _patches(node: onnx.NodeProto, kernel: tuple[int, ...], inputs: np.ndarray) -> Tensor:
    """[groups, inputs, patches]: a sample of what the convolution's filters are applied to."""
    options = {entry.name: onnx.helper.get_attribute_value(entry) for entry in node.attribute}
    patches = F.unfold(torch.from_numpy(inputs), kernel, options["dilations"], options["pads"][:2], options["strides"])
    return patches[0, :, :: patches.shape[2] // PATCHES_PER_IMAGE | 1].unflatten(0, (options["group"], -1))


def round_weight(weight: Tensor, moments: Tensor) -> Tensor:
    """`weight` is [groups, outputs, inputs], and `moments` [groups, inputs, inputs] sums the inputs' products."""
    step = weight.abs().amax(-1, keepdim=True).clamp(min=1e-20) / INT8_LEVELS
    levels = (weight / step).double()
    is_peak = levels.abs() > INT8_LEVELS - 1e-3  # these set the grid, so they must not move
    peaks = levels.round()

    damping = DAMPING * moments.diagonal(dim1=1, dim2=2).mean(-1) + 1e-8
    damped = moments.double() + damping[:, None, None] * torch.eye(moments.shape[-1])
    spread = torch.linalg.cholesky(torch.linalg.inv(damped), upper=True)
    for column in range(levels.shape[-1]):
        wanted = levels[..., column]
        chosen = torch.where(is_peak[..., column], peaks[..., column], wanted.round().clamp(-INT8_LEVELS, INT8_LEVELS))
        error = (wanted - chosen) / spread[:, column, column, None]
        levels[..., column:] -= error[..., None] * spread[:, None, column, column:]
    return (levels.round() * step).float().contiguous()
