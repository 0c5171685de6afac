"""Compiles kernels.cu with NVRTC, which needs no GPU."""

from functools import cache
from pathlib import Path
from typing import Any

from cuda.bindings import driver, nvrtc

from vqla.backends.cuda.driver import architecture, call
from vqla.errors import VqlaError
from vqla.imaging.borders import SAMPLES_PER_LINE

FOLDER = Path(__file__).parent


def compile_kernels(target: str) -> bytes:
    """Machine code for an architecture such as `sm_90`; unlike PTX, it loads on a driver older than NVRTC."""
    source, header = (FOLDER / "kernels.cu").read_bytes(), (FOLDER / "preprocess.h").read_bytes()
    program = call(nvrtc.nvrtcCreateProgram, source, b"kernels.cu", 1, [header], [b"preprocess.h"])
    try:
        options = [f"--gpu-architecture={target}", "--fmad=false", f"-DSAMPLES_PER_LINE={SAMPLES_PER_LINE}"]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        if status:
            log = bytearray(call(nvrtc.nvrtcGetProgramLogSize, program))
            call(nvrtc.nvrtcGetProgramLog, program, log)
            raise VqlaError(f"NVRTC cannot compile for {target}: {log.decode().strip(chr(0))}")
        code = bytearray(call(nvrtc.nvrtcGetCUBINSize, program))
        call(nvrtc.nvrtcGetCUBIN, program, code)
        return bytes(code)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


@cache
def _module() -> Any:
    return call(driver.cuModuleLoadData, compile_kernels(architecture()))


@cache
def kernel(name: str) -> Any:
    return call(driver.cuModuleGetFunction, _module(), name.encode())
