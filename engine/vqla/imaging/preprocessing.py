"""The one way in which a frame becomes a model's input, in training and in the engine alike."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import cv2
import numpy as np
from numpy.lib.stride_tricks import as_strided
from PIL import Image

from vqla.imaging.borders import find_roi
from vqla.imaging.boxes import Rectangle
from vqla.imaging.frames import HostFrame

ResizeFilter = Literal["linear", "antialias"]


@dataclass(frozen=True)
class InputSpec:
    height: int
    width: int
    filter: ResizeFilter


def preprocess(frame: HostFrame, spec: InputSpec, roi: Rectangle | None = None) -> tuple[np.ndarray, Rectangle]:
    """Leave out black borders, resize each plane, convert the colour. Returns RGB and where it came from."""
    roi = roi or find_roi(frame)
    return frame.rgb([_resize(plane[plane_window(plane, frame, roi)], spec) for plane in frame.planes]), roi


def crop[Cropped: HostFrame](frame: Cropped, roi: Rectangle) -> Cropped:
    planes: Any = tuple(plane[plane_window(plane, frame, roi)] for plane in frame.planes)
    return replace(frame, planes=planes)


def plane_window(plane: np.ndarray, frame: HostFrame, roi: Rectangle) -> tuple[slice, slice]:
    """The rows and columns of `roi` in one of the frame's planes, which may be smaller than the first."""
    height, width = frame.planes[0].shape[:2]
    rows = _scaled_slice(roi.top, roi.bottom, plane.shape[0], height)
    return rows, _scaled_slice(roi.left, roi.right, plane.shape[1], width)


def _scaled_slice(start: int, stop: int, plane_side: int, frame_side: int) -> slice:
    return slice(start * plane_side // frame_side, -(-stop * plane_side // frame_side))


def _resize(plane: np.ndarray, spec: InputSpec) -> np.ndarray:
    size = (spec.width, spec.height)
    if spec.filter == "antialias":
        if plane.shape[2:] == (4,):  # Pillow would weigh the colours by the fourth channel
            return np.dstack([_resize(plane[..., channel], spec) for channel in range(4)])
        # Across first, always: the order changes the bytes, and later versions of Pillow choose their own.
        narrowed = Image.fromarray(plane).resize((spec.width, len(plane)), Image.Resampling.BILINEAR)
        return np.array(narrowed.resize(size, Image.Resampling.BILINEAR))
    return cv2.resize(_deinterleaved(plane), size, interpolation=_fastest_exact_filter(plane.shape, size))


def _deinterleaved(plane: np.ndarray) -> np.ndarray:
    """A plane of NV12, UYVY or YUYV on its own. OpenCV would copy it too, but a byte at a time."""
    step = plane.strides[1]
    if plane.ndim != 2 or step not in (2, 4) or plane.shape[1] < 2:
        return plane
    # Each sample is read as the low byte of a word, except the last of a row, which has no bytes after it.
    words = as_strided(plane, (len(plane), (plane.shape[1] - 1) * step), (plane.strides[0], 1)).view(f"<u{step}")
    alone = np.empty(plane.shape, np.uint8)
    alone[:, :-1], alone[:, -1] = words, plane[:, -1]
    return alone


@lru_cache(maxsize=64)
def _fastest_exact_filter(shape: tuple[int, ...], size: tuple[int, int]) -> int:
    """Shrinking by whole factors weighs by halves, which the plain filter does without error, and twice as fast."""
    if shape[1] % size[0] or shape[0] % size[1]:
        return cv2.INTER_LINEAR_EXACT
    # Some builds of OpenCV hand that filter to a maker's library, which may round in its own way.
    width, height = sample = min(64, size[0]), min(16, size[1])  # so that the noise is no larger than the plane
    noise_shape = (height * shape[0] // size[1], width * shape[1] // size[0], *shape[2:])
    noise = np.random.default_rng(0).integers(0, 256, noise_shape, np.uint8)
    plain, exact = (cv2.resize(noise, sample, interpolation=it) for it in (cv2.INTER_LINEAR, cv2.INTER_LINEAR_EXACT))
    return cv2.INTER_LINEAR if (plain == exact).all() else cv2.INTER_LINEAR_EXACT
