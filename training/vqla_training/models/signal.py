"""The model file's `signal`: whether an image has anything to answer about."""

import torch
from torch import Tensor

SAMPLE_STEP = 4  # every pixel would cost a tenth of a frame's time
PATCH_ROWS = 8
FAINTEST_DETAIL = 1.5  # grey levels by which patches must differ, beyond what grain explains
COARSEST_GRAIN = 26  # grey levels; more is static, not a noisy colour
BARS_RATIO = 0.07  # colour bars change at most this much downwards for each level that they change across


def samples_of(images: Tensor) -> Tensor:
    return images[:, ::SAMPLE_STEP, ::SAMPLE_STEP].float()


def signal(image: Tensor, surgery: Tensor | None) -> Tensor:
    """0 for no signal; otherwise 0.25 plus half the chance that it is surgery. `image` is [1, h, w, 3] in 0..255."""
    samples = samples_of(image)
    side = max(1, samples.shape[1] // PATCH_ROWS)
    patches = _patch_means(samples, side)
    grain = (samples[:, 1::side] - samples[:, :-1:side]).abs().mean((1, 2, 3)) / 2**0.5
    detail = _deviation(patches, (2, 3)).amax(1)
    one_colour = (detail < FAINTEST_DETAIL + 1.5 * grain / side) & (grain < COARSEST_GRAIN)
    upper = patches[:, :, : PATCH_ROWS // 2]  # the standard patterns have other bands below
    bars = _deviation(upper, (2,)).mean(1) < BARS_RATIO * (_deviation(upper, (3,)).mean(1) - 10)
    chance = torch.ones_like(detail) if surgery is None else surgery.float().sigmoid()
    return torch.where(one_colour | bars, 0.0, 0.25 + chance / 2)


def _patch_means(samples: Tensor, side: int) -> Tensor:
    """[B, 3, rows, columns]. Runtimes would pad three colours to sixteen for a pooling layer."""
    rows, columns = samples.shape[1] // side, samples.shape[2] // side
    bands = samples[:, : rows * side, : columns * side].reshape(-1, rows, side, columns * side * 3).mean(2)
    return bands.reshape(-1, rows, columns, side, 3).mean(3).permute(0, 3, 1, 2)


def _deviation(patches: Tensor, axes: tuple[int, ...]) -> Tensor:
    """For each colour."""
    return (patches - patches.mean(axes, keepdim=True)).abs().mean((2, 3))
