"""The one way in which a frame becomes a model's picture, in training and in the engine alike."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import cv2
import numpy as np
from PIL import Image

from vqla.borders import Rectangle, find_picture
from vqla.frames import HostFrame

ResizeFilter = Literal["linear", "antialias"]


@dataclass(frozen=True)
class PictureSpec:
    height: int
    width: int
    filter: ResizeFilter


def prepare(frame: HostFrame, spec: PictureSpec, area: Rectangle | None = None) -> tuple[np.ndarray, Rectangle]:
    """Leave out black borders, resize each plane, convert the colour. Returns RGB and where it came from."""
    area = area or find_picture(frame)
    return frame.rgb([_resize(plane[plane_window(plane, frame, area)], spec) for plane in frame.planes]), area


def crop(frame: HostFrame, area: Rectangle) -> HostFrame:
    planes: Any = tuple(plane[plane_window(plane, frame, area)] for plane in frame.planes)
    return replace(frame, planes=planes)


def plane_window(plane: np.ndarray, frame: HostFrame, area: Rectangle) -> tuple[slice, slice]:
    """The rows and columns of `area` in one of the frame's planes, which may be smaller than the first."""
    height, width = frame.planes[0].shape[:2]
    rows = _scaled_slice(area.top, area.bottom, plane.shape[0], height)
    return rows, _scaled_slice(area.left, area.right, plane.shape[1], width)


def _scaled_slice(start: int, stop: int, plane_side: int, frame_side: int) -> slice:
    return slice(start * plane_side // frame_side, -(-stop * plane_side // frame_side))


def _resize(plane: np.ndarray, spec: PictureSpec) -> np.ndarray:
    size = (spec.width, spec.height)
    if spec.filter == "antialias":
        if plane.shape[2:] == (4,):  # Pillow would weigh the colours by the fourth channel
            return np.dstack([_resize(plane[..., channel], spec) for channel in range(4)])
        return np.array(Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR))
    return cv2.resize(plane, size, interpolation=cv2.INTER_LINEAR_EXACT)
