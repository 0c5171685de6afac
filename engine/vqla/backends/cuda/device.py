"""Says whether there is a GPU, without loading anything that could crash where there is none."""

from functools import cache

from vqla._util.text import first_line
from vqla.errors import VqlaError


@cache
def why_no_gpu() -> str | None:
    try:
        from vqla.backends.cuda import driver
    except ImportError:
        return "cuda-bindings is not installed; it comes with the tensorrt, onnxruntime and train extras"
    try:
        driver.first_device()
    except VqlaError as error:
        return f"no usable NVIDIA GPU was found ({first_line(error)})"
    except RuntimeError:
        return "no NVIDIA driver was found"
    return None
