"""Says whether there is a GPU, without loading anything that could crash where there is none."""

from functools import cache

from vqla.errors import VqlaError, first_line


@cache
def why_no_gpu() -> str | None:
    try:
        from vqla.gpu import cuda
    except ImportError:
        return "cuda-bindings is not installed; it comes with the tensorrt, onnxruntime and train extras"
    try:
        cuda.first_device()
    except VqlaError as error:
        return f"no usable NVIDIA GPU was found ({first_line(error)})"
    except RuntimeError:
        return "no NVIDIA driver was found"
    return None
