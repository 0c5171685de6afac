"""The runtimes that can run a model, and the choice between them."""

import importlib
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from vqla._util.text import first_line
from vqla.backends.cuda.device import why_no_gpu
from vqla.errors import BackendError, VqlaError
from vqla.imaging.boxes import Rectangle
from vqla.imaging.frames import DeviceFrame, Frame, HostFrame
from vqla.model import bundled
from vqla.model.model_file import ModelFile
from vqla.model.results import Outputs

# Both runtimes report usage to their makers unless these are set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

logger = logging.getLogger("vqla")


class Runner(Protocol):
    @property
    def stream(self) -> int | None:
        """The CUDA stream that reads frames on the GPU, or None for a CPU back end."""

    def __call__(self, frame: Frame, roi: Rectangle | None = None) -> tuple[Outputs, Rectangle]:
        """The outputs for `roi`, or else for the region of interest that it finds. The next call may overwrite them."""

    def grey(self, frame: DeviceFrame, roi: Rectangle, steps: tuple[int, int]) -> HostFrame:
        """The brightness of every few rows and columns of a frame on the GPU."""


class Loaded(Protocol):
    def runner(self, rows: np.ndarray) -> Runner:
        """A runner for these rows of the question table, each at most once."""


@dataclass(frozen=True)
class Backend:
    """Other packages add one as an entry point in the group `vqla.backends`."""

    name: str
    rank: int  # the lowest that works is chosen
    module: str  # has `load(model, threads) -> Loaded`
    needs_gpu: bool
    bundled_file: str  # which of a bundled model's files it runs
    precisions: tuple[str, ...]
    read: Callable[[Path], ModelFile] = ModelFile.read

    def load(self, model: ModelFile, threads: int | None) -> Loaded:
        return importlib.import_module(self.module).load(model, threads)


class Opened(NamedTuple):
    name: str
    model: ModelFile
    loaded: Loaded


CPU_BACKENDS = ("openvino", "onnxruntime")
_BUILT_IN = (
    Backend("tensorrt", 10, "vqla.backends.cuda.tensorrt", True, bundled.FP16, ("fp16", "fp32")),
    Backend("onnxruntime-cuda", 30, "vqla.backends.cuda.onnxruntime", True, bundled.FP16, ("fp16", "fp32")),
    Backend("openvino", 40, "vqla.backends.openvino", False, bundled.INT8, ("int8", "fp16", "fp32")),
    Backend("onnxruntime", 50, "vqla.backends.onnxruntime", False, bundled.INT8, ("int8", "fp16", "fp32")),
)


@cache
def all_backends() -> dict[str, Backend]:
    """By name, fastest first."""
    backends = [*_BUILT_IN, *(point.load() for point in entry_points(group="vqla.backends"))]
    return {backend.name: backend for backend in sorted(backends, key=lambda backend: backend.rank)}


def open_backend(model: str | Path, name: str | None, threads: int | None) -> Opened:
    """The back end of that name or, with no name, the first that works. A named one never gives way to another."""
    if name is not None and name not in all_backends():
        raise VqlaError(f"unknown back end {name!r}; use one of {', '.join(all_backends())}")
    read = cache(lambda reader, path: reader(path))
    reasons = {}
    for backend in [all_backends()[name]] if name else all_backends().values():
        path = bundled.resolve(model, backend.bundled_file)
        reason = why_not(backend, path)
        if not reason:
            file = read(backend.read, path)
            if file.precision not in backend.precisions:
                reason = f"it does not run {file.precision.upper()} files"
        if not reason:
            try:
                loaded = backend.load(file, threads)
                if backend.needs_gpu and not name:  # much can only fail once there are questions to run
                    loaded.runner(np.zeros(1, np.int32))
                return Opened(backend.name, file, loaded)
            except ModuleNotFoundError as error:
                reason = f"{error.name} is not installed"
            except Exception as error:  # the runtimes' own errors share no narrower base
                reason = first_line(error)
            if backend.needs_gpu and not name:
                logger.info("Passing over %s: %s.", backend.name, reason)
        reasons[backend.name] = reason
    if is_checkpoint(Path(model)):
        raise BackendError(model, reasons, "make a model file of it with vqla-export")
    raise BackendError(model, reasons)


def why_not(backend: Backend, path: Path) -> str | None:
    """What rules a back end out before anything is loaded."""
    if is_checkpoint(path) != (backend.bundled_file == bundled.CHECKPOINT):
        return "it does not run checkpoints" if is_checkpoint(path) else "it runs only checkpoints"
    return why_no_gpu() if backend.needs_gpu else None


def is_checkpoint(path: Path) -> bool:
    return path.suffix == bundled.CHECKPOINT
