"""Frames that another library holds, through DLPack or the CUDA array interface."""

import math
import threading
import weakref
from typing import Any

import numpy as np
from cuda.core.utils import StridedMemoryView

from vqla._util.text import first_line
from vqla.backends.cuda.driver import Stream, current_context, device_bytes, released_with
from vqla.backends.cuda.job import DeviceYuvFrame
from vqla.errors import VqlaError
from vqla.imaging.frames import (
    PIXEL_FORMATS,
    YUV_FORMATS,
    ColourMatrix,
    DeviceFrame,
    YuvFrame,
    checked_format,
    host_frame,
)


def frame_from_device(
    pixels: Any, pixel_format: str, stream: int, matrix: ColourMatrix | None = None, full_range: bool | None = None
) -> DeviceFrame:
    """Makes `stream` wait for the producer's work on the frame."""
    try:
        with current_context():
            view = StridedMemoryView.from_any_interface(pixels, stream_ptr=stream)
    except (BufferError, RuntimeError) as error:
        raise VqlaError(f"the frame cannot be shared ({first_line(error)}); pass a uint8 array on GPU 0") from None
    if view.device_id != 0:
        raise VqlaError("the frame is not on GPU 0, which vqla uses; choose the GPU with CUDA_VISIBLE_DEVICES")
    return frame_from_view(view, pixel_format, matrix, full_range)


def frame_from_view(
    view: StridedMemoryView, pixel_format: str, matrix: ColourMatrix | None = None, full_range: bool | None = None
) -> DeviceFrame:
    strides = view.strides or tuple(math.prod(view.shape[axis + 1 :]) for axis in range(len(view.shape)))
    reaches = [
        max(0, side - 1) * stride * view.dtype.itemsize for side, stride in zip(view.shape, strides, strict=True)
    ]
    first, size = -sum(min(0, reach) for reach in reaches), sum(map(abs, reaches)) + view.dtype.itemsize
    span = view.ptr - first, size
    if pixel_format not in YUV_FORMATS:
        layout = checked_format(view.dtype, view.shape, pixel_format)
        return DeviceFrame(view.ptr, view.shape[:2], strides[:3], layout, view, span=span)

    # Untouched host memory with the same layout lets `host_frame` check the frame and find its planes.
    memory = np.empty(size, np.uint8)
    pixels = np.ndarray(view.shape, view.dtype, memory, first, [stride * view.dtype.itemsize for stride in strides])
    stand_in = host_frame(pixels, pixel_format, matrix, full_range)
    assert isinstance(stand_in, YuvFrame)
    luma, shift = stand_in.planes[0], view.ptr - pixels.ctypes.data
    grey = (luma.strides[0], luma.strides[1], 0)
    return DeviceYuvFrame(
        luma.ctypes.data + shift,
        (len(luma), luma.shape[1]),
        grey,
        PIXEL_FORMATS["rgb"],
        view,
        stand_in,
        shift,
        span=span,
    )


class DeviceCopies:
    """Copies of callers' frames that stay on the GPU. A copy's memory is used again once nothing holds it."""

    def __init__(self) -> None:
        self._resources, self._lock = released_with(self), threading.Lock()
        self._spare: list[_Allocation] = []
        with current_context():
            self._stream = Stream(self._resources)

    def __call__(
        self, pixels: Any, pixel_format: str, matrix: ColourMatrix | None, full_range: bool | None
    ) -> DeviceFrame:
        """Once this returns, the caller may reuse its memory."""
        with self._lock, current_context():
            frame = frame_from_device(pixels, pixel_format, self._stream.handle, matrix, full_range)
            start, size = frame.span
            block = self._spare.pop() if self._spare else None
            if block is None or block.size < size:
                block = _Allocation(size)
            self._stream.copy(block.address, start, size)
            self._stream.wait()
        lease = _Lease()
        weakref.finalize(lease, self._spare.append, block)
        return frame.moved(block.address - start, lease)


class _Allocation:
    def __init__(self, size: int) -> None:
        self.size, self.address = size, device_bytes(size, released_with(self))


class _Lease:
    """It lives for as long as a frame uses a block."""
