"""Describes a frame to preprocess.h. This is plain arithmetic on addresses, so it is tested without a GPU."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from vqla.imaging.borders import roi_from_peaks
from vqla.imaging.boxes import Rectangle
from vqla.imaging.frames import COLOUR_STEPS, ColourMatrix, DeviceFrame, HostFrame, PackedFrame, YuvFrame
from vqla.imaging.preprocessing import InputSpec, crop, plane_window

JOB_FIELDS = 3 * 6 + 3 + 12  # of vqla_job
_ALREADY_RGB = (np.eye(3, 4, dtype=int) * COLOUR_STEPS).ravel().tolist()


@dataclass(frozen=True)
class DeviceYuvFrame(DeviceFrame):
    """YUV in GPU memory. As a plain DeviceFrame it is its Y plane, seen as grey RGB."""

    stand_in: YuvFrame  # host memory with the same layout, which is never read
    shift: int  # from an address in the stand-in to that on the GPU

    def top_left(self, height: int, width: int) -> Self:
        return replace(self, shape=(height, width), stand_in=crop(self.stand_in, Rectangle(0, 0, width, height)))

    def moved(self, shift: int, owner: object) -> Self:
        return replace(super().moved(shift, owner), shift=self.shift + shift)


class _Component(NamedTuple):
    plane: np.ndarray
    offset: int  # in bytes, from the start of a row
    step: int


class _RowBlock(NamedTuple):
    """Rows that are copied whole, and the channels that lie in them."""

    rows: np.ndarray
    channels: list[_Component]


def device_job(frame: DeviceFrame, roi: Rectangle, spec: InputSpec) -> list[int]:
    """The job that reads a frame where it lies."""
    if not isinstance(frame, DeviceYuvFrame):
        return _job(_packed_fields(frame, roi), spec, None)
    return shifted_job(frame.stand_in, frame.shift, roi, spec)


def shifted_job(frame: HostFrame, shift: int, roi: Rectangle, spec: InputSpec) -> list[int]:
    """The job that reads a copy of a host frame, which lies on the GPU at its own addresses plus `shift`."""
    if isinstance(frame, PackedFrame):
        (plane,) = frame.planes
        copy = DeviceFrame(address_of(plane) + shift, frame.shape, plane.strides, frame.format, None)  # type: ignore[arg-type]
        return device_job(copy, roi, spec)
    fields = []
    for plane in frame.planes:
        window = plane[plane_window(plane, frame, roi)]
        fields += [address_of(window) + shift, *window.strides, *window.shape[::-1], 0]
    return _job(fields, spec, frame)


def address_of(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


def byte_span(frame: HostFrame) -> tuple[int, int]:
    starts, ends = zip(*map(byte_bounds, frame.planes), strict=True)
    return min(starts), max(ends)


def grey_job(
    frame: DeviceFrame, roi: Rectangle, steps: tuple[int, int], spec: InputSpec
) -> tuple[list[int], tuple[int, int]]:
    """The job for `vqla_grey` on every few rows and columns of `roi`, and the shape that it gives."""
    shape = len(range(roi.top, roi.bottom, steps[0])), len(range(roi.left, roi.right, steps[1]))
    fields = np.reshape(_packed_fields(frame, roi), (3, 6))
    fields[:, 1:3] *= steps
    fields[:, 3:5] = shape[::-1]
    return _job(fields.ravel().tolist(), spec, None), shape


def peaks_job(frame: DeviceFrame, spec: InputSpec) -> list[int]:
    """The job for `vqla_line_peak`."""
    return _job(_packed_fields(frame, Rectangle(0, 0, *frame.shape[::-1])), spec, None)


def device_roi(frame: DeviceFrame, peaks: np.ndarray) -> Rectangle:
    """The frame without its black borders, from the peak of each row and then of each column."""
    height, width = frame.shape
    peaks = peaks[: height + width]
    if isinstance(frame, DeviceYuvFrame):
        peaks = frame.stand_in.grey(peaks)
    return roi_from_peaks(peaks[:height], peaks[height:])


def staging_size(frame: HostFrame) -> int:
    return sum(block.rows.size for block in _blocks(frame))


def stage(
    frame: HostFrame, roi: Rectangle, spec: InputSpec, staging: np.ndarray, address: int
) -> tuple[list[int], int]:
    """Copy the rows that the resize reads into `staging`. Returns the job, once it is at `address`, and the bytes used.

    This copy is the slowest part of a frame's step, and a linear resize skips most rows of a large frame.
    """
    fields, used = [], 0
    for source, channels in _blocks(frame):
        rows, _ = plane_window(source, frame, roi)
        height = rows.stop - rows.start
        paired = spec.filter == "linear" and height > 2 * spec.height
        copy = np.ndarray((2 * spec.height if paired else height, *source.shape[1:]), np.uint8, staging, used)
        if paired:
            source.take(_row_pairs(rows.start, height, spec.height), axis=0, out=copy, mode="clip")  # "clip": no buffer
        else:
            copy[:] = source[rows]
        for plane, offset, step in channels:
            _, columns = plane_window(plane, frame, roi)
            start = address + used + offset + columns.start * step
            fields += [start, copy.strides[0], step, columns.stop - columns.start, height, paired]
        used += copy.size
    return _job(fields, spec, frame if isinstance(frame, YuvFrame) else None), used


def _job(channel_fields: list[int], spec: InputSpec, yuv: YuvFrame | None) -> list[int]:
    colour = _colour_fields(yuv.matrix, yuv.full_range) if yuv else _ALREADY_RGB
    return [*channel_fields, spec.width, spec.height, spec.filter == "antialias", *colour]


@lru_cache
def _colour_fields(matrix: ColourMatrix, full_range: bool) -> list[int]:
    return YuvFrame((), matrix, full_range).colour_weights().ravel().tolist()


def _packed_fields(frame: DeviceFrame, roi: Rectangle) -> list[int]:
    rows, pixels, colours = frame.strides
    start = frame.address + roi.top * rows + roi.left * pixels
    fields = []
    for channel in frame.format.rgb_channels:
        fields += [start + channel * colours, rows, pixels, roi.right - roi.left, roi.bottom - roi.top, 0]
    return fields


def _blocks(frame: HostFrame) -> list[_RowBlock]:
    """NV12, UYVY and YUYV stay interleaved: picking their samples apart on the host takes ten times as long."""
    if isinstance(frame, PackedFrame):
        (plane,) = frame.planes
        return [_RowBlock(plane, [_Component(plane, at, frame.format.channels) for at in frame.format.rgb_channels])]
    groups: list[list[np.ndarray]] = []
    for plane in frame.planes:
        if groups and _share_rows(groups[-1][0], plane):
            groups[-1].append(plane)
        else:
            groups.append([plane])
    return [
        _interleaved_block(group) if group[1:] else _RowBlock(group[0], [_Component(group[0], 0, 1)])
        for group in groups
    ]


def _share_rows(one: np.ndarray, other: np.ndarray) -> bool:
    return (
        {one.strides[1], other.strides[1]} <= {2, 4}
        and (len(one), one.strides[0]) == (len(other), other.strides[0])
        and abs(one.ctypes.data - other.ctypes.data) < 4
    )


def _interleaved_block(planes: list[np.ndarray]) -> _RowBlock:
    first = min(planes, key=lambda plane: plane.ctypes.data)
    channels = [_Component(plane, plane.ctypes.data - first.ctypes.data, plane.strides[1]) for plane in planes]
    row_bytes = max(offset + (plane.shape[1] - 1) * step + 1 for plane, offset, step in channels)
    return _RowBlock(as_strided(first, (len(first), row_bytes), (first.strides[0], 1), writeable=False), channels)


@lru_cache(maxsize=256)
def _row_pairs(top: int, source: int, target: int) -> np.ndarray:
    """The rows that `vqla_linear_taps` picks when it shrinks."""
    first = (1 / (target / source) * (np.arange(target) + 0.5) - 0.5).astype(np.intp)
    return top + np.column_stack([first, first + 1]).ravel()
