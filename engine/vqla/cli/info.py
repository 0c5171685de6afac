"""List the back ends, and why each is or is not usable."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from importlib.metadata import version

import numpy as np

from vqla.backends import all_backends
from vqla.backends.cuda.device import why_no_gpu
from vqla.engine import Engine
from vqla.errors import BackendError
from vqla.model import bundled


def add_arguments(parser: ArgumentParser) -> None:
    """It takes none."""


def run(args: Namespace) -> None:
    for line in describe_backends():
        print(line, flush=True)


def describe_backends() -> Iterator[str]:
    """A back end counts as usable only once it has really answered a frame."""
    yield f"vqla {version('vqla')}"
    yield f"GPU: {why_no_gpu() or _gpu_name()}"
    chosen = False
    for name in all_backends():
        try:
            Engine(bundled.DEMO_MODEL, backend=name).session()(np.zeros((8, 8, 3), np.uint8), pixel_format="rgb")
        except BackendError as error:
            yield f"{name:18}not usable: {error.reasons[name]}"
        else:
            yield f"{name:18}usable" + ("" if chosen else ", and chosen by default")
            chosen = True


def _gpu_name() -> str:
    from vqla.backends.cuda import driver  # needs cuda-bindings, which the plain install lacks

    return f"{driver.device_name()} ({driver.architecture()})"
