"""A stand-in for the CUDA driver, in host memory, so that the GPU runner executes where there is no GPU.

Work is queued, and runs only as its stream is waited for. The kernels are the real ones, compiled for the CPU. So it
shows that calls come in the right order and with the right addresses, and nothing of a real GPU.
"""

import ctypes
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnxruntime as ort
from cuda.bindings import driver
from cuda.core.utils import StridedMemoryView

from vqla import backends
from vqla.backends.cuda import device_frames, kernels
from vqla.backends.cuda import driver as calls
from vqla.backends.cuda.layout import Slot
from vqla.backends.cuda.runner import GpuRunner, Network
from vqla.backends.onnxruntime import session_options
from vqla.imaging.borders import SAMPLES_PER_LINE
from vqla.model.model_file import INPUTS, ModelFile

KERNELS = f"""
#define __global__
#define SAMPLES_PER_LINE {SAMPLES_PER_LINE}
static thread_local struct {{ int x; }} blockIdx, blockDim, threadIdx;
#include "kernels.cu"
extern "C" void launch(void (*kernel)(const vqla_job *, unsigned char *), int blocks, int threads, vqla_job *job,
                       unsigned char *out) {{
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
        for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) kernel(job, out);
}}
"""
BACKEND = "stand-in"
type Work = Callable[[], object]


class StandIn:
    """Its methods that begin with `cu` are the driver's. With `is_free`, queued work is dropped, and costs nothing."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self.is_free, self.version = False, driver.CUDA_VERSION
        self.allocations: dict[int, tuple[np.ndarray, bool]] = {}  # and whether each is on the device
        self.queues: dict[int, list[Work]] = {}
        self._library, self._handles, self._graphs = library, count(1), dict[int, list[Work]]()
        self._thread, self._capturer = threading.local(), 0

    def call(self, name: str, *arguments: Any) -> tuple[Any, ...]:
        assert self._capturer in (0, threading.get_ident()), f"{name} during another thread's capture"
        assert name.startswith(("cuInit", "cuD", "cuCtxPush")) or self._thread.depth, f"{name} with no context"
        result = getattr(self, name)(*arguments)
        return (driver.CUresult.CUDA_SUCCESS,) if result is None else (driver.CUresult.CUDA_SUCCESS, result)

    def on_device(self, array: np.ndarray) -> "DeviceArray":
        address = self.cuMemAlloc(array.nbytes)
        (copy := self.allocations[address][0].reshape(array.shape))[:] = array
        return DeviceArray(copy)

    def cuInit(self, _: int) -> None: ...
    def cuDriverGetVersion(self) -> int:
        return int(self.version)

    def cuDeviceGet(self, _: int) -> int:
        return 0

    def cuDevicePrimaryCtxRetain(self, _: int) -> int:
        return 1

    def cuCtxPushCurrent(self, _: int) -> None:
        self._thread.depth = getattr(self._thread, "depth", 0) + 1

    def cuCtxPopCurrent(self) -> None:
        self._thread.depth -= 1

    def cuMemAlloc(self, size: int, on_device: bool = True) -> int:
        assert not self._capturer, "an allocation during a capture"
        memory = np.full(size, 0xAB, np.uint8)
        self.allocations[address := memory.ctypes.data] = memory, on_device
        return address

    def cuMemHostAlloc(self, size: int, _: int) -> int:
        return self.cuMemAlloc(size, on_device=False)

    def cuMemFree(self, address: int) -> None:
        assert self.allocations.pop(address)[1]

    def cuMemFreeHost(self, address: int) -> None:
        assert not self.allocations.pop(address)[1]

    def cuPointerGetAttributes(self, _: int, __: object, address: int) -> list[int]:
        for start, (memory, on_device) in self.allocations.copy().items():
            if start <= address < start + memory.size:
                return [2 if on_device else 1, start, memory.size]
        return [0, 0, 0]

    def cuStreamCreate(self, _: int) -> int:
        self.queues[stream := next(self._handles)] = []
        return stream

    def cuStreamDestroy(self, stream: int) -> None:
        assert not self.queues.pop(stream)

    def cuStreamSynchronize(self, stream: int) -> None:
        assert not self._capturer, "a wait during a capture"
        queue, self.queues[stream] = self.queues[stream], []
        for work in () if self.is_free else queue:
            work()

    def cuMemcpyHtoDAsync(self, target: int, source: int, size: int, stream: int) -> None:
        self.queues[stream].append(partial(self._copy, target, True, source, False, size))

    def cuMemcpyDtoHAsync(self, target: int, source: int, size: int, stream: int) -> None:
        self.queues[stream].append(partial(self._copy, target, False, source, True, size))

    def cuMemcpyDtoDAsync(self, target: int, source: int, size: int, stream: int) -> None:
        self.queues[stream].append(partial(self._copy, target, True, source, True, size))

    def cuLaunchKernel(self, kernel: Any, *arguments: Any) -> None:
        blocks, _, _, threads, _, _, _, stream, (addresses, _), _ = arguments
        self.queues[stream].append(partial(self._launch, kernel, blocks, threads, *addresses))

    def cuStreamBeginCapture(self, stream: int, _: object) -> None:
        assert not self.queues[stream]
        self._capturer = threading.get_ident()

    def cuStreamEndCapture(self, stream: int) -> int:
        self._graphs[graph := next(self._handles)], self.queues[stream], self._capturer = self.queues[stream], [], 0
        return graph

    def cuGraphInstantiate(self, graph: int, _: int) -> int:
        self._graphs[executable := next(self._handles)] = self._graphs[graph]
        return executable

    def cuGraphLaunch(self, graph: Any, stream: int) -> None:
        self.queues[stream] += self._graphs[int(graph)]

    def cuGraphDestroy(self, graph: int) -> None:
        del self._graphs[graph]

    cuGraphExecDestroy = cuGraphDestroy

    def _check(self, address: int, on_device: bool, size: int = 1) -> None:
        kind, start, length = self.cuPointerGetAttributes(3, None, address)
        assert kind == (2 if on_device else 1) and address + size <= start + length, "outside its allocation"

    def _copy(self, target: int, to_device: bool, source: int, from_device: bool, size: int) -> None:
        self._check(target, to_device, size)
        self._check(source, from_device, size)
        ctypes.memmove(target, source, size)

    def _launch(self, kernel: Any, blocks: int, threads: int, job: int, output: int) -> None:
        for address in (job, output, *(ctypes.c_int64.from_address(job + 48 * at).value for at in range(3))):
            self._check(address, on_device=True)
        self._library.launch(kernel, blocks, threads, ctypes.c_void_p(job), ctypes.c_void_p(output))


class DeviceArray:
    """What vqla takes for an array on the GPU."""

    def __init__(self, array: np.ndarray) -> None:
        self.array, self.__cuda_array_interface__ = array, array.__array_interface__


class _Views:
    @staticmethod
    def from_any_interface(pixels: DeviceArray, stream_ptr: int) -> Any:
        view = StridedMemoryView.from_dlpack(pixels.array, stream_ptr=-1)
        return mock.Mock(ptr=view.ptr, shape=view.shape, strides=view.strides, dtype=view.dtype, device_id=0)


class _CpuNetwork(Network):
    def __init__(self, stand_in: StandIn, model: ModelFile, slots: dict[str, Slot], address: int, stream: int) -> None:
        session = ort.InferenceSession(model.source(), session_options(1), providers=["CPUExecutionProvider"])
        tensors = {name: slot.view(stand_in.allocations[address][0]) for name, slot in slots.items()}

        def run() -> None:
            outputs = session.run(names := model.description.output_names, {name: tensors[name] for name in INPUTS})
            for name, output in zip(names, outputs, strict=True):
                tensors[name][:] = output

        self._enqueue = lambda: stand_in.queues[stream].append(run)

    def enqueue(self) -> None:
        self._enqueue()


@contextmanager
def stand_in_driver() -> Iterator[StandIn]:
    """Within this, `Engine(model, backend=BACKEND)` runs the GPU runner on it."""
    with ExitStack() as stack:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "kernels.so")
        flags = ["-O2", "-ffp-contract=off", "-shared", "-fPIC", f"-I{kernels.FOLDER}", "-xc++"]
        subprocess.run(["c++", *flags, "-o", path, "-"], input=KERNELS, text=True, check=True)
        stand_in = StandIn(library := ctypes.CDLL(str(path)))

        class OnStandIn(backends.Backend):
            def load(self, model: ModelFile, threads: int | None) -> Any:
                bind = partial(_CpuNetwork, stand_in, model)
                return mock.NonCallableMock(runner=lambda rows: GpuRunner(model.description, rows, bind))

        like = replace(backends.all_backends()["onnxruntime"], name=BACKEND, needs_gpu=True)
        patches: list[Any] = [
            *(
                mock.patch.object(driver, name, partial(stand_in.call, name))
                for name in dir(StandIn)
                if name[:2] == "cu"
            ),
            mock.patch("vqla.backends.cuda.runner.kernel", partial(getattr, library)),
            mock.patch.object(device_frames, "StridedMemoryView", _Views),
            mock.patch.object(backends, "why_no_gpu", lambda: None),
            mock.patch.dict(backends.all_backends(), {BACKEND: OnStandIn(**vars(like))}),
        ]
        for patch in patches:
            stack.enter_context(patch)
        for cached in (calls.first_device, calls._context):
            stack.callback(cached.cache_clear)
        yield stand_in
