"""Describes a frame to picture.h. This is plain arithmetic on addresses, so it is tested without a GPU."""

from functools import lru_cache

import numpy as np

from vqla.borders import Rectangle
from vqla.frames import COLOUR_STEPS, DeviceFrame, HostFrame, PackedFrame
from vqla.picture import PictureSpec, plane_window

JOB_FIELDS = 3 * 6 + 3 + 12  # of vqla_job
_ALREADY_RGB = (np.eye(3, 4, dtype=int) * COLOUR_STEPS).ravel().tolist()


def device_job(frame: DeviceFrame, area: Rectangle, spec: PictureSpec) -> list[int]:
    """The job that reads a frame where it lies."""
    rows, pixels, colours = frame.strides
    start = frame.address + area.top * rows + area.left * pixels
    fields = []
    for channel in frame.format.rgb_channels:
        fields += [start + channel * colours, rows, pixels, area.right - area.left, area.bottom - area.top, 0]
    return [*fields, spec.width, spec.height, spec.filter == "antialias", *_ALREADY_RGB]


def stage(
    frame: HostFrame, area: Rectangle, spec: PictureSpec, staging: np.ndarray, address: int
) -> tuple[list[int], int]:
    """Copy the rows that the resize reads into `staging`. Returns the job, once it is at `address`, and the bytes used.

    This copy is the slowest part of a frame's step, and a linear resize skips most rows of a large frame.
    """
    fields, used = [], 0
    for plane in frame.planes:
        rows, columns = plane_window(plane, frame, area)
        height = rows.stop - rows.start
        paired = spec.filter == "linear" and height > 2 * spec.height
        shape = (2 * spec.height if paired else height, *plane.shape[1:])
        copy = np.ndarray(shape, np.uint8, staging, used)
        if paired:
            plane.take(_row_pairs(rows.start, height, spec.height), axis=0, out=copy, mode="clip")  # "clip": no buffer
        else:
            copy[:] = plane[rows]
        pixel = copy.strides[1]
        for channel in frame.format.rgb_channels if isinstance(frame, PackedFrame) else (0,):
            start = address + used + columns.start * pixel + channel
            fields += [start, copy.strides[0], pixel, columns.stop - columns.start, height, paired]
        used += copy.size
    colour = _ALREADY_RGB if isinstance(frame, PackedFrame) else frame.colour_weights().ravel().tolist()
    return [*fields, spec.width, spec.height, spec.filter == "antialias", *colour], used


@lru_cache(maxsize=256)
def _row_pairs(top: int, source: int, target: int) -> np.ndarray:
    """The rows that `vqla_linear_taps` picks when it shrinks."""
    first = (1 / (target / source) * (np.arange(target) + 0.5) - 0.5).astype(np.intp)
    return top + np.column_stack([first, first + 1]).ravel()
