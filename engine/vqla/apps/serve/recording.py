"""A recording on show: its frames from any time, and the scan that fills its timeline ahead of playback."""

import math
import os
import sys
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from itertools import chain

from vqla._util.text import first_line
from vqla._util.threads import start_thread
from vqla.apps.serve.journal import Journal
from vqla.errors import VqlaError
from vqla.imaging.frames import TimedFrame
from vqla.timeline.samples import Packer
from vqla.timeline.scan import SAMPLES_PER_SECOND, decoding_threads, sample_step, scan
from vqla.tracking.video_session import VideoSession
from vqla.video.decoding import SLACK_S
from vqla.video.recorded.base import Reader

NEAR_S = 20.0  # the scan runs on, rather than jump, when the playhead is no further ahead than this


class Recording:
    """It is scanned while any page shows it, and what is known is kept for the next."""

    def __init__(self, name: str, open_reader: Callable[..., Reader], new_video: Callable[..., VideoSession]) -> None:
        self.open_reader = open_reader
        with open_reader() as reader:
            self._video = new_video(smooth=False, stereo=reader.stated_stereo())
            self.stereo = self._video.stereo
            self.rate, start_s = float(reader.rate), reader.start_s
            step_s = sample_step(reader, SAMPLES_PER_SECOND)
            packer = Packer(self._video.session.questions, self._video.session.reader.description.workflow)
            self.journal = Journal(name, packer, start_s, reader.end_s or start_s, step_s)
        self.playhead_s = start_s
        self.error: str | None = None
        self._gaps = [(start_s, math.inf)]  # yet to be scanned. A stated end is not trusted until it is reached.
        self._watchers = 0
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()

    @property
    def scanned(self) -> float:
        """The share of it; 1 only when all is done."""
        journal, gaps = self.journal, self._gaps
        left_s = sum(min(end, journal.end_s) - start for start, end in gaps)
        return min(0.999, 1 - left_s / (journal.end_s - journal.start_s) if left_s else 0) if gaps else 1

    def watch(self) -> None:
        with self._lock:
            self._watchers += 1
            if self._gaps and not self._thread:
                self.error = None
                self._thread = start_thread("scan", self._scan_in_background, daemon=False)

    def leave(self) -> None:
        with self._lock:
            self._watchers -= 1

    def _scan_in_background(self) -> None:
        if sys.platform == "linux":  # where this holds for one thread and those that it starts
            os.nice(10)
        try:
            with self.open_reader(threads=decoding_threads(1)) as reader:
                while gap := self._claim_gap():
                    self._scan(reader, *gap)
        except Exception as error:  # whatever it is, the page must hear of it
            with self._lock:
                self.error, self._thread = first_line(error), None
                self.journal.version += 1

    def _claim_gap(self) -> tuple[float, float] | None:
        with self._lock:
            if self._watchers and self._gaps:
                return self._next_gap()
            self._thread = None
            return None

    def _next_gap(self) -> tuple[float, float]:
        """What playback will reach first, and after that what lies behind it."""
        playhead_s = self.playhead_s
        start, end = next((gap for gap in self._gaps if gap[1] > playhead_s), self._gaps[0])
        return playhead_s if playhead_s - start > NEAR_S and playhead_s < end else start, end

    def _scan(self, reader: Reader, start_s: float, end_s: float) -> None:
        self._video.reset()
        with closing(scan(reader, self._video, self.journal.packer, SAMPLES_PER_SECOND, start_s, end_s)) as pieces:
            for piece in pieces:
                self._cover(piece.start_s, piece.end_s)
                self.journal.add(piece)
                if not self._watchers or (self._gaps and self._next_gap()[0] != piece.end_s):
                    return
        self._cover(start_s, end_s)
        self.journal.version += 1

    def _cover(self, start_s: float, end_s: float) -> None:
        parts = (part for start, end in self._gaps for part in ((start, min(end, start_s)), (max(start, end_s), end)))
        self._gaps = [(start, end) for start, end in parts if start < end]


def frames_from(reader: Reader, time_s: float, every_s: float | None) -> Generator[TimedFrame]:
    """The frames from the one on show at that time. In damage or a pause, that is the last one before it."""
    frames = _from_last_before(reader.frames(time_s - (every_s or 1 / reader.rate), every_s=every_s), time_s)
    first = next(frames, None)
    if first is None or first.time_s > time_s + SLACK_S:
        frames = _from_last_before(reader.frames(_earlier_frame(reader, time_s), every_s=every_s), time_s)
    else:
        yield first
    yield from frames


def _earlier_frame(reader: Reader, time_s: float) -> float | None:
    """The time of a sound frame that is not long before that one, if there is any."""
    back_s = 0.0
    while time_s - back_s > reader.start_s:
        with suppress(VqlaError):
            if (found_s := reader.frame_at(time_s - back_s).time_s) <= time_s + SLACK_S:
                return found_s
        back_s = 2 * back_s + 1
    return None


def _from_last_before(frames: Iterator[TimedFrame], time_s: float) -> Iterator[TimedFrame]:
    before = []
    for frame in frames:
        if frame.time_s < time_s - SLACK_S:
            before = [frame]
            continue
        yield from before if frame.time_s > time_s + SLACK_S else []
        before = [frame]
        break
    yield from chain(before, frames)
