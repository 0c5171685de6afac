"""The few CUDA driver calls that vqla makes. It uses the first visible GPU's primary context, as PyTorch does."""

import ctypes
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
from cuda.bindings import driver

from vqla.backends.cuda.gate import Entry, Gate
from vqla.errors import VqlaError

THREADS_PER_BLOCK = 128
_POINTER = driver.CUpointer_attribute
_WHERE = [
    _POINTER.CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
    _POINTER.CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
    _POINTER.CU_POINTER_ATTRIBUTE_RANGE_SIZE,
]

_gate = Gate()


def call(function: Callable[..., tuple[Any, ...]], *args: Any) -> Any:
    """Driver and NVRTC calls return a status, then their result if they have one."""
    status, *results = function(*args)
    if status:
        raise VqlaError(f"{function.__name__} failed with {status.name}")
    return results[0] if results else None


@cache
def first_device() -> Any:
    call(driver.cuInit, 0)
    if (found := call(driver.cuDriverGetVersion) // 1000) < (needed := driver.CUDA_VERSION // 1000):
        way_out = "install the cuda12 extra, or a newer driver" if found == 12 else "install a newer one"
        raise VqlaError(f"its driver is for CUDA {found}, and these packages need {needed}; {way_out}")
    return call(driver.cuDeviceGet, 0)


def device_name() -> str:
    return call(driver.cuDeviceGetName, 256, first_device()).partition(b"\0")[0].decode()


def architecture() -> str:
    attributes = driver.CUdevice_attribute
    major = call(driver.cuDeviceGetAttribute, attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, first_device())
    minor = call(driver.cuDeviceGetAttribute, attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, first_device())
    return f"sm_{major}{minor}"


@cache
def _context() -> Any:
    return call(driver.cuDevicePrimaryCtxRetain, first_device())


@contextmanager
def current_context(how: Entry = "shared") -> Iterator[None]:
    """Any thread may call, and gets its own context back afterwards. Setting up and capturing are `exclusive`."""
    with _gate.entered(how):
        call(driver.cuCtxPushCurrent, _context())
        try:
            yield
        finally:
            driver.cuCtxPopCurrent()


def released_with(owner: object) -> ExitStack:
    """For what the driver gives. It frees everything as the process ends, and may be gone before Python's hooks run."""

    def release() -> None:
        with current_context("urgent"):  # the collector may call this on any thread
            resources.close()

    resources = ExitStack()
    weakref.finalize(owner, release).atexit = False
    return resources


def is_pinned(start: int, end: int) -> bool:
    """Whether these bytes lie in one page-locked allocation, whoever made it."""
    kind, first, size = call(driver.cuPointerGetAttributes, len(_WHERE), _WHERE, start)
    return int(kind) == driver.CUmemorytype.CU_MEMORYTYPE_HOST and end <= int(first) + size


def pinned_bytes(size: int) -> np.ndarray:
    """They are freed with the last array that views them."""
    with current_context():
        address = int(call(driver.cuMemHostAlloc, size, 0))
    memory = (ctypes.c_uint8 * size).from_address(address)
    released_with(memory).callback(driver.cuMemFreeHost, address)
    return np.ctypeslib.as_array(memory)


def device_bytes(size: int, resources: ExitStack) -> int:
    address = int(call(driver.cuMemAlloc, size))
    resources.callback(driver.cuMemFree, address)
    return address


class Stream:
    """Work in order, apart from the default stream. `resources` frees it, as it does all that follows."""

    def __init__(self, resources: ExitStack) -> None:
        self._stream = call(driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value)
        resources.callback(driver.cuStreamDestroy, self._stream)
        self.handle = int(self._stream)

    def copy(self, target: int, source: int, size: int) -> None:
        """Within the GPU."""
        call(driver.cuMemcpyDtoDAsync, target, source, size, self._stream)

    def upload(self, buffer: "Buffer", size: int | None = None, source: int | None = None) -> None:
        """From its own pinned bytes, or from those at `source`."""
        call(driver.cuMemcpyHtoDAsync, buffer.device, source or buffer.pinned, size or buffer.host.size, self._stream)

    def download(self, buffer: "Buffer", size: int | None = None) -> None:
        call(driver.cuMemcpyDtoHAsync, buffer.pinned, buffer.device, size or buffer.host.size, self._stream)

    def launch(self, kernel: Any, threads: int, *addresses: int) -> None:
        grid, block = (-(-threads // THREADS_PER_BLOCK), 1, 1), (THREADS_PER_BLOCK, 1, 1)
        arguments = (addresses, (ctypes.c_void_p,) * len(addresses))
        call(driver.cuLaunchKernel, kernel, *grid, *block, 0, self._stream, arguments, 0)

    def capture(self, step: Callable[[], None], resources: ExitStack) -> int:
        """Record `step` as a graph. Other threads may go on using CUDA meanwhile."""
        call(driver.cuStreamBeginCapture, self._stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
        try:
            step()
        except BaseException:
            driver.cuStreamEndCapture(self._stream)
            raise
        graph = call(driver.cuStreamEndCapture, self._stream)
        resources.callback(driver.cuGraphDestroy, graph)
        executable = call(driver.cuGraphInstantiate, graph, 0)
        resources.callback(driver.cuGraphExecDestroy, executable)
        return int(executable)

    def replay(self, graph: int) -> None:
        call(driver.cuGraphLaunch, driver.CUgraphExec(graph), self._stream)

    def wait(self) -> None:
        call(driver.cuStreamSynchronize, self._stream)


class Buffer:
    """Bytes on the GPU, and as many in pinned host memory."""

    def __init__(self, size: int, resources: ExitStack) -> None:
        self.device = device_bytes(size, resources)
        self.pinned = int(call(driver.cuMemHostAlloc, size, 0))
        resources.callback(driver.cuMemFreeHost, self.pinned)
        self.host = np.ctypeslib.as_array(ctypes.cast(self.pinned, ctypes.POINTER(ctypes.c_uint8)), (size,))
