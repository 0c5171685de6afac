"""The one GPU runner. A frame's step is one CUDA graph: read the job, resize, run the network, copy back."""

import gc
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import numpy as np

from vqla.backends.cuda.driver import Buffer, Stream, current_context
from vqla.backends.cuda.job import JOB_FIELDS, device_job, device_roi, peaks_job, stage, staging_size
from vqla.backends.cuda.kernels import kernel
from vqla.backends.cuda.layout import Slot, lay_out
from vqla.imaging.borders import find_roi
from vqla.imaging.boxes import Rectangle
from vqla.imaging.frames import MAX_SIDE, DeviceFrame, Frame, HostFrame, frame_from_array
from vqla.model.metadata import Description
from vqla.model.results import Outputs

Step = Callable[[], None]

_CAPTURING = threading.Lock()


class Network(ABC):
    """A back end's part of the step, bound to one runner's tensors and stream."""

    @abstractmethod
    def enqueue(self) -> None:
        """Queue the model's work on the stream, without waiting for it."""

    def capture(self, step: Step, stream: Stream, resources: ExitStack) -> Step:
        """A fast way to repeat `step`, which calls `enqueue`."""
        return partial(stream.replay, stream.capture(step, resources))


Bind = Callable[[dict[str, Slot], int, int], Network]  # slots, their block's address, the stream's handle


class GpuRunner:
    """Owns its stream, buffers and graph, so any number of sessions can be alive at once."""

    def __init__(self, description: Description, rows: np.ndarray, bind: Bind) -> None:
        self._spec = description.input_spec
        resources = ExitStack()
        # The driver frees everything as the process ends, and may be gone before Python's exit hooks run.
        weakref.finalize(self, _release, resources).atexit = False
        with current_context():
            self._stream = stream = Stream(resources)
            self._job = Buffer(8 * JOB_FIELDS, resources)
            self._peaks = Buffer(2 * MAX_SIDE, resources)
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
            self._step = _capture(network, step, stream, resources)

    @property
    def stream(self) -> int:
        return self._stream.handle

    def __call__(self, frame: Frame, roi: Rectangle | None = None) -> tuple[Outputs, Rectangle]:
        with current_context():
            try:
                if isinstance(frame, DeviceFrame):
                    roi = roi or self._find_roi(frame)
                    self._job.host.view(np.int64)[:] = device_job(frame, roi, self._spec)
                else:
                    roi = roi or find_roi(frame)
                    self._upload(frame, roi)
                self._step()
            finally:
                self._stream.wait()  # even after Ctrl-C, nothing may still be reading the buffers
        return self._outputs, roi

    def _upload(self, frame: HostFrame, roi: Rectangle) -> None:
        size = staging_size(frame)
        if self._staging is None or self._staging.host.size < size:
            self._staging = None
            self._staging_resources.close()
            self._staging = Buffer(size, self._staging_resources)
        self._job.host.view(np.int64)[:], used = stage(frame, roi, self._spec, self._staging.host, self._staging.device)
        self._stream.upload(self._staging, used)

    def _find_roi(self, frame: DeviceFrame) -> Rectangle:
        """Only a byte for each row and column comes to the host."""
        lines = sum(frame.shape)
        self._job.host.view(np.int64)[:] = peaks_job(frame, self._spec)
        self._stream.upload(self._job)
        self._stream.launch(kernel("line_peaks"), lines, self._job.device, self._peaks.device)
        self._stream.download(self._peaks, lines)
        self._stream.wait()
        return device_roi(frame, self._peaks.host)


def _step(stream: Stream, job: Buffer, tensors: Buffer, slots: dict[str, Slot], network: Network) -> None:
    height, width, _ = slots["picture"].shape
    stream.upload(job)
    stream.launch(kernel("preprocess"), height * width, job.device, tensors.device + slots["picture"].offset)
    network.enqueue()
    stream.download(tensors, slots["questions"].offset)


def _capture(network: Network, step: Step, stream: Stream, resources: ExitStack) -> Step:
    with _CAPTURING:
        collecting = gc.isenabled()
        gc.disable()  # collecting an old session would free GPU memory, which breaks a capture
        try:
            for _ in range(3):  # networks allocate and tune on their first runs, which a capture cannot hold
                step()
            stream.wait()
            return network.capture(step, stream, resources)
        finally:
            if collecting:
                gc.enable()


def _release(resources: ExitStack) -> None:
    with current_context():
        resources.close()
