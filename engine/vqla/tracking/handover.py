"""Answers frames on a thread of its own, for render loops and live sources. The newest frame wins."""

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from vqla._util.threads import LatestSlot, start_thread
from vqla.backends.cpu import ON_THE_GPU
from vqla.engine import Session
from vqla.errors import VqlaError
from vqla.imaging.boxes import Rectangle
from vqla.imaging.frames import ColourMatrix, DeviceFrame, Frame, HostFrame, Stereo, TimedFrame, host_frame, is_on_gpu
from vqla.model.query_answers import Listing
from vqla.model.results import Result
from vqla.tracking.video_session import VideoSession, check_time

type Buffers = tuple[np.ndarray, ...]


@dataclass(frozen=True)
class Answered:
    """A result, and the frame that it is about."""

    frame: int  # its number, from 0; dropped frames count too
    time_s: float
    result: Result
    roi: Rectangle  # the region of interest within the frame
    submitted: float  # by `time.monotonic`
    image: HostFrame | None = field(default=None, repr=False, compare=False)  # only after `submit_frame`
    overlay: np.ndarray | None = field(default=None, repr=False, compare=False)  # the model's map of panels and insets
    listing: Listing | None = field(default=None, repr=False, compare=False)  # for questions that come later


class _Job(NamedTuple):
    number: int
    time_s: float
    submitted: float
    frame: Frame
    buffers: Buffers  # that hold the frame, if they are the hand-over's


class Handover:
    """Takes frames without waiting, and answers the newest whenever the model is free. Any thread may call it.

    `on_result` is called on the hand-over's thread, with every result for the current questions. `latest` gives one
    only for `max_age_s` after its frame was submitted. An error in the model or in `on_result` ends the work, and
    is raised by every later `submit`, `latest` and `ask`, or else by `close`.
    """

    def __init__(
        self,
        session: Session,
        on_result: Callable[[Answered], object] | None = None,
        *,
        max_age_s: float = 0.5,
        smooth: bool = True,
        stereo: Stereo | None = None,
    ) -> None:
        if not max_age_s > 0:
            raise VqlaError(f"max_age_s is {max_age_s}; it must be over 0")
        self._video = VideoSession(session, smooth=smooth, stereo=stereo)
        self._on_result, self._max_age_s = on_result, max_age_s
        self.submitted = self.dropped = 0  # frames
        self._lock = threading.Lock()
        self._calling = threading.RLock()  # held while `on_result` runs
        self._jobs: LatestSlot[_Job] = LatestSlot()
        self._latest: Answered | None = None
        self._spare: list[Buffers] = []
        self._error: BaseException | None = None
        self._closed = self._error_raised = False
        self._thread = start_thread("answer", self._work)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(
        self,
        frame: Any,
        *,
        pixel_format: str,
        time_s: float | None = None,
        matrix: ColourMatrix | None = None,
        full_range: bool | None = None,
    ) -> int:
        """Copy a frame, given as to a session, and return its number. `time_s` defaults to `time.monotonic()`."""
        submitted = time.monotonic()
        if is_on_gpu(frame):
            copy: Frame = self._device_copies(frame, pixel_format, matrix, full_range)
            return self._put(copy, submitted if time_s is None else time_s, submitted, ())
        host_frame(frame, pixel_format, matrix, full_range)  # a bad frame is the caller's error, here and now
        parts = frame if isinstance(frame, tuple) else (frame,)
        with self._lock:
            buffers = self._spare.pop() if self._spare else ()
        if [buffer.shape for buffer in buffers] != [part.shape for part in parts]:
            buffers = tuple(np.empty(part.shape, np.uint8) for part in parts)
        for buffer, part in zip(buffers, parts, strict=True):
            np.copyto(buffer, part)
        copy = host_frame(buffers if isinstance(frame, tuple) else buffers[0], pixel_format, matrix, full_range)
        return self._put(copy, submitted if time_s is None else time_s, submitted, buffers)

    def submit_frame(self, frame: HostFrame, time_s: float) -> int:
        """Take a frame from `vqla.video`, which nothing will change, without copying it."""
        return self._put(frame, time_s, time.monotonic(), ())

    def feed(self, frames: Iterable[TimedFrame], lossless: Callable[[], bool] = lambda: False) -> None:
        """Submit a source's frames until it ends. While it is `lossless`, each waits for the one before."""
        for frame, time_s in frames:
            if lossless():
                self.wait()
            self.submit_frame(frame, time_s)

    def latest(self) -> Answered | None:
        """The newest result, or None if there is none that is fresh and about the current questions."""
        with self._lock:
            self._check()
            latest = self._latest
        return latest if latest and time.monotonic() - latest.submitted <= self._max_age_s else None

    def ask(self, session: Session) -> None:
        """Change the questions. Once this returns, no result for the earlier ones is given."""
        video = self._video.asking(session)
        with self._calling, self._lock:
            self._check()
            self._video, self._latest = video, None

    def wait(self, timeout_s: float | None = None) -> bool:
        """Wait until the last frame submitted has been answered. False if the time ran out first."""
        if threading.current_thread() is self._thread:
            raise VqlaError("`wait` was called from `on_result`, and would wait for itself; call it on another thread")
        done = self._jobs.wait_until_done(timeout_s)
        self._check()
        return done

    def close(self) -> None:
        """Drop any frame that waits, and end the thread once it has finished the one in hand."""
        with self._lock:
            self._closed = True
            self.dropped += self._jobs.close()
        if threading.current_thread() is not self._thread:
            self._thread.join()
        if self._error and not self._error_raised:
            self._check()

    @cached_property
    def _device_copies(self) -> Callable[..., DeviceFrame]:
        if not self._video.session.is_on_gpu:
            raise VqlaError(ON_THE_GPU)
        from vqla.backends.cuda.device_frames import DeviceCopies  # needs packages that the plain install lacks

        return DeviceCopies()

    def _check(self) -> None:
        if self._error:
            self._error_raised = True
            raise self._error.with_traceback(self._traceback)  # or else it would grow with every raise
        if self._closed:
            raise VqlaError("the hand-over is closed; make a new one")

    def _put(self, frame: Frame, time_s: float, submitted: float, buffers: Buffers) -> int:
        check_time(time_s)
        with self._lock:
            self._check()
            if replaced := self._jobs.put(_Job(self.submitted, time_s, submitted, frame, buffers)):
                self.dropped += 1
                self._reuse(replaced)
            self.submitted += 1
            return self.submitted - 1

    def _reuse(self, job: _Job) -> None:
        if job.buffers:  # fresh memory costs more than the copy into it
            self._spare.append(job.buffers)

    def _work(self) -> None:
        try:
            for job in self._jobs:
                self._answer(job, self._video)
                with self._lock:
                    self._reuse(job)
        except BaseException as error:  # whatever it is, it belongs to the caller
            with self._lock:
                self._traceback, self._error = error.__traceback__, error
                self.dropped += self._jobs.close()

    def _answer(self, job: _Job, video: VideoSession) -> None:
        result = video.answer(job.frame, job.time_s)
        image = None if job.buffers or isinstance(job.frame, DeviceFrame) else job.frame
        answered = Answered(
            job.number, job.time_s, result, video.roi, job.submitted, image, video.overlay, video.listing
        )
        with self._calling:
            with self._lock:
                if video is not self._video:
                    self.dropped += 1
                    return
                self._latest = answered
            if self._on_result:
                self._on_result(answered)
