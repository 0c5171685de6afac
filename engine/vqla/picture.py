"""The one way in which a frame becomes a model's picture, in training and in the engine alike."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from PIL import Image

from vqla.borders import Rectangle, find_picture
from vqla.frames import Frame

ResizeFilter = Literal["linear", "antialias"]


@dataclass(frozen=True)
class PictureSpec:
    height: int
    width: int
    filter: ResizeFilter


def prepare(frame: Frame, spec: PictureSpec) -> tuple[np.ndarray, Rectangle]:
    """Leave out black borders, resize each plane, convert the colour. Returns RGB and where it came from."""
    area = find_picture(frame)
    height, width = frame.planes[0].shape[:2]
    resized = []
    for plane in frame.planes:
        rows = _scaled_slice(area.top, area.bottom, plane.shape[0], height)
        columns = _scaled_slice(area.left, area.right, plane.shape[1], width)
        resized.append(_resize(plane[rows, columns], spec))
    return frame.rgb(resized), area


def _scaled_slice(start: int, stop: int, plane_side: int, frame_side: int) -> slice:
    return slice(start * plane_side // frame_side, -(-stop * plane_side // frame_side))


def _resize(plane: np.ndarray, spec: PictureSpec) -> np.ndarray:
    size = (spec.width, spec.height)
    if spec.filter == "antialias":
        return np.array(Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR))
    return cv2.resize(plane, size, interpolation=cv2.INTER_LINEAR_EXACT)
