"""The one GPU runner. A frame's step is one CUDA graph: read the job, resize, run the network, copy back."""

import gc
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np

from vqla.backends.cuda.driver import Buffer, Stream, current_context, is_pinned, released_with
from vqla.backends.cuda.job import (
    JOB_FIELDS,
    DeviceYuvFrame,
    byte_span,
    device_job,
    device_roi,
    grey_job,
    peaks_job,
    shifted_job,
    stage,
    staging_size,
)
from vqla.backends.cuda.kernels import kernel
from vqla.backends.cuda.layout import Slot, lay_out
from vqla.imaging.borders import find_roi
from vqla.imaging.boxes import Rectangle
from vqla.imaging.frames import DeviceFrame, Frame, HostFrame, YuvFrame, frame_from_array
from vqla.model.metadata import Description
from vqla.model.results import Outputs

type Step = Callable[[], None]


class Network(ABC):
    """A back end's part of the step, bound to one runner's tensors and stream."""

    @abstractmethod
    def enqueue(self) -> None:
        """Queue the model's work on the stream, without waiting for it."""

    def capture(self, step: Step, stream: Stream, resources: ExitStack) -> Step:
        """A fast way to repeat `step`, which calls `enqueue`."""
        return partial(stream.replay, stream.capture(step, resources))


type Bind = Callable[[dict[str, Slot], int, int], Network]  # slots, their block's address, the stream's handle


class GpuRunner:
    """Owns its stream, buffers and graph, so any number of sessions can be alive at once."""

    def __init__(self, description: Description, rows: np.ndarray, bind: Bind) -> None:
        self._spec = description.input_spec
        resources = released_with(self)
        with current_context("exclusive"), _without_collection():
            self._stream = stream = Stream(resources)
            self._job = Buffer(8 * JOB_FIELDS, resources)
            self._job_fields = self._job.host.view(np.int64)
            self._staging_resources = resources.enter_context(ExitStack())
            self._staging: Buffer | None = None

            slots = lay_out(description, len(rows))
            tensors = Buffer(slots["picture"].end, resources)
            slots["questions"].view(tensors.host)[:] = rows
            stream.upload(tensors)
            self._outputs = Outputs(*(slots[name].view(tensors.host) for name in description.output_names))
            network = bind(slots, tensors.device, stream.handle)
            held = [network]
            resources.callback(held.clear)  # it must outlive its graph, but not its stream
            step = partial(_step, stream, self._job, tensors, slots, weakref.proxy(network))

            blank = frame_from_array(np.zeros(slots["picture"].shape, np.uint8), "rgb")
            self._upload(blank, find_roi(blank))
            for _ in range(3):  # networks allocate and tune on their first runs, which a capture cannot hold
                step()
            stream.wait()
            self._step = network.capture(step, stream, resources)

    @property
    def stream(self) -> int:
        return self._stream.handle

    def __call__(self, frame: Frame, roi: Rectangle | None = None) -> tuple[Outputs, Rectangle]:
        with current_context():
            try:
                if isinstance(frame, DeviceFrame):
                    roi = roi or self._find_roi(frame)
                    self._job_fields[:] = device_job(frame, roi, self._spec)
                else:
                    roi = roi or find_roi(frame)
                    self._upload(frame, roi)
                self._step()
            finally:
                self._stream.wait()  # even after Ctrl-C, nothing may still be reading the buffers
        return self._outputs, roi

    def grey(self, frame: DeviceFrame, roi: Rectangle, steps: tuple[int, int]) -> HostFrame:
        job, shape = grey_job(frame, roi, steps, self._spec)
        with current_context():
            plane = self._bytes_from("grey", job, shape[0] * shape[1]).reshape(shape).copy()
        is_limited = isinstance(frame, DeviceYuvFrame) and not frame.stand_in.full_range
        return YuvFrame((plane,), "bt709", full_range=not is_limited)

    def _upload(self, frame: HostFrame, roi: Rectangle) -> None:
        start, end = byte_span(frame)
        if is_pinned(start, end):  # the GPU fetches it by itself, so the host copies nothing
            staging = self._staging_of(end - start)
            self._job_fields[:] = shifted_job(frame, staging.device - start, roi, self._spec)
            self._stream.upload(staging, end - start, source=start)
        else:
            staging = self._staging_of(staging_size(frame))
            self._job_fields[:], used = stage(frame, roi, self._spec, staging.host, staging.device)
            self._stream.upload(staging, used)

    def _staging_of(self, size: int) -> Buffer:
        if self._staging is None or self._staging.host.size < size:
            self._staging = None
            self._staging_resources.close()
            self._staging = Buffer(size, self._staging_resources)
        return self._staging

    def _find_roi(self, frame: DeviceFrame) -> Rectangle:
        """Only a byte for each row and column comes to the host."""
        return device_roi(frame, self._bytes_from("line_peaks", peaks_job(frame, self._spec), sum(frame.shape)))

    def _bytes_from(self, name: str, job: list[int], count: int) -> np.ndarray:
        """What a kernel writes, with a thread for each byte."""
        self._job_fields[:], staging = job, self._staging_of(count)
        try:
            self._stream.upload(self._job)
            self._stream.launch(kernel(name), count, self._job.device, staging.device)
            self._stream.download(staging, count)
        finally:
            self._stream.wait()
        return staging.host[:count]


def _step(stream: Stream, job: Buffer, tensors: Buffer, slots: dict[str, Slot], network: Network) -> None:
    height, width, _ = slots["picture"].shape
    stream.upload(job)
    stream.launch(kernel("preprocess"), height * width, job.device, tensors.device + slots["picture"].offset)
    network.enqueue()
    stream.download(tensors, slots["questions"].offset)


@contextmanager
def _without_collection() -> Iterator[None]:
    """Collecting an old session would free GPU memory, which breaks a capture."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
