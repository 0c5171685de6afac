"""The `torch-cuda` back end: a checkpoint in FP16 with CUDA graphs, for those who cannot use TensorRT."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import numpy as np
import torch

from vqla.backends.cuda.driver import Stream, current_context
from vqla.backends.cuda.layout import Slot
from vqla.backends.cuda.runner import GpuRunner, Network, Step
from vqla.errors import VqlaError
from vqla.model.model_file import ModelFile
from vqla.model.results import Outputs
from vqla_training.checkpoint import Checkpoint
from vqla_training.torch_backend.half import HalfInference


class TorchCuda:
    def __init__(self, model: ModelFile, threads: int | None) -> None:
        if not torch.cuda.is_available():
            raise VqlaError("this PyTorch cannot use the GPU; install one that is built for its driver")
        self._description = model.description
        checkpoint = Checkpoint.load(model.path)
        with current_context("exclusive"):
            self._inference = HalfInference(checkpoint, torch.device("cuda:0"))
            torch.cuda.current_stream(0).synchronize()  # the runners' streams do not wait for this one

    def runner(self, rows: np.ndarray) -> GpuRunner:
        return GpuRunner(self._description, rows, partial(_BoundModule, self._inference))


class _Memory:
    """A runner's tensor, in the form from which PyTorch makes a view."""

    def __init__(self, slot: Slot, address: int) -> None:
        data, kind = (address + slot.offset, False), np.dtype(slot.dtype).str
        self.__cuda_array_interface__ = {"version": 3, "shape": slot.shape, "typestr": kind, "data": data}


class _BoundModule(Network):
    def __init__(self, module: Callable, slots: dict[str, Slot], address: int, stream: int) -> None:
        self._module, self._stream = module, torch.cuda.ExternalStream(stream, device=0)
        self._tensors = {name: torch.as_tensor(_Memory(slot, address), device="cuda:0") for name, slot in slots.items()}
        self._graph = torch.cuda.CUDAGraph()

    def enqueue(self) -> None:
        with torch.cuda.stream(self._stream):
            outputs = self._module(self._tensors["picture"], self._tensors["questions"])
            for name, output in zip(Outputs._fields, outputs, strict=False):
                self._tensors[name].copy_(output)

    def capture(self, step: Step, stream: Stream, resources: ExitStack) -> Step:
        """PyTorch must begin the capture, so that it sets the graph's memory aside."""
        with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
            step()
        return partial(stream.replay, self._graph.raw_cuda_graph_exec())


load = TorchCuda
