"""The runtimes that can run a model file."""

import importlib
import os
from collections.abc import Callable
from typing import Protocol

import numpy as np

from vqla.errors import VqlaError, first_line
from vqla.model_file import ModelFile
from vqla.results import Outputs

# Both runtimes report usage to their makers unless these are set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

BACKENDS = ("openvino", "onnxruntime")  # fastest first

Runner = Callable[[np.ndarray], Outputs]


class Backend(Protocol):
    def runner(self, rows: np.ndarray) -> Runner:
        """A function from a picture to the outputs for these questions. Its next call may overwrite them."""


def open_backend(model: ModelFile, name: str | None, threads: int | None) -> tuple[str, Backend]:
    """The back end of that name or, with no name, the first that works."""
    if name not in (None, *BACKENDS):
        raise VqlaError(f"unknown back end {name!r}; use one of {', '.join(BACKENDS)}")
    reasons = []
    for candidate in [name] if name else BACKENDS:
        try:
            return candidate, importlib.import_module(f"vqla.backends.{candidate}").load(model, threads)
        except ImportError:
            reasons.append(f"{candidate} is not installed (see the README's Install)")
        except Exception as error:  # the runtimes' own errors share no narrower base
            reasons.append(f"{candidate} cannot load it ({first_line(error)})")
    raise VqlaError(f"{model.path}: {'; '.join(reasons)}")
