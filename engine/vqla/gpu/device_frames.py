"""Frames that another library holds, through DLPack or the CUDA array interface."""

from typing import Any

from cuda.core.utils import StridedMemoryView

from vqla.errors import VqlaError, first_line
from vqla.frames import DeviceFrame, checked_format
from vqla.gpu.cuda import current_context


def frame_from_device(pixels: Any, pixel_format: str, stream: int) -> DeviceFrame:
    """Makes `stream` wait for the producer's work on the frame."""
    try:
        with current_context():
            view = StridedMemoryView.from_any_interface(pixels, stream_ptr=stream)
    except (BufferError, RuntimeError) as error:
        raise VqlaError(f"the frame cannot be shared ({first_line(error)}); pass a uint8 array on GPU 0") from None
    if view.device_id != 0:
        raise VqlaError("the frame is not on GPU 0, which vqla uses; choose the GPU with CUDA_VISIBLE_DEVICES")
    return frame_from_view(view, pixel_format)


def frame_from_view(view: StridedMemoryView, pixel_format: str) -> DeviceFrame:
    layout = checked_format(view.dtype, view.shape, pixel_format)
    height, width, channels = view.shape
    rows, pixels, colours = view.strides or (width * channels, channels, 1)
    return DeviceFrame(view.ptr, (height, width), (rows, pixels, colours), layout, owner=view)
