"""Streams frames through a session, to JSON Lines and to a video with the answers drawn on it."""

import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from vqla.blanking import Blanking, Mask
from vqla.drawings import Clip
from vqla.engine import Engine
from vqla.errors import VqlaError
from vqla.files import STANDARD_OUTPUT, LineFile, check_output
from vqla.frames import HostFrame, TimedFrame, YuvFrame
from vqla.handover import Answered, Handover
from vqla.interrupts import DeferredInterrupt
from vqla.overlay import Overlay
from vqla.pipeline import Channel, read_ahead, write_behind
from vqla.video import FolderReader, LiveSource
from vqla.video.stored import Reader
from vqla.video.writer import VideoWriter, check_video_name
from vqla.video_session import Look, VideoSession, one_eye
from vqla.workers import Workers

Looked = tuple[TimedFrame, Look | None]


@dataclass(frozen=True)
class Destinations:
    jsonl: Path | None = None
    video: Path | None = None
    caption: str | None = None  # drawn on every frame
    masks: tuple[Mask, ...] = ()
    keep_not_surgery: bool = False

    def check(self, inputs: list[Path], overwrite: bool) -> None:
        files = [path for path in (self.jsonl, self.video) if path and path != STANDARD_OUTPUT]
        for index, path in enumerate(files):
            check_output(path, inputs + files[:index], overwrite)
        if self.video:
            check_video_name(self.video)


class Stream:
    """Decoding, inference and writing overlap. However it ends, the outputs are valid up to that frame."""

    def __init__(self, video: VideoSession, destinations: Destinations) -> None:
        self._video, self._destinations = video, destinations
        self._timed, self._rate = True, Fraction(0)
        self._live: LiveSource | None = None
        self.frames_answered, self.dropped = 0, 0
        self.on_written: Callable[[Answered], object] = lambda _: None
        self._started = time.perf_counter()

    @property
    def summary(self) -> str:
        seconds = time.perf_counter() - self._started
        return f"{self.frames_answered} frames in {seconds:.1f} s ({self.frames_answered / seconds:.0f} a second)"

    def recording(
        self, source: Reader, start_s: float | None = None, end_s: float | None = None, *, engine: Engine | None = None
    ) -> None:
        """Answer every frame between two of its timestamps. With the session's `engine`, several run at once."""
        count = source.frame_count
        if (start_s, end_s) != (None, None) and (stop_s := min(filter(None, (end_s, source.end_s)), default=None)):
            count = round((stop_s - (start_s or source.start_s)) * source.rate)
        self._timed = not isinstance(source, FolderReader) or source.timed
        workers = Workers(engine, self._video.session, count) if engine else None
        with (
            DeferredInterrupt(source.cancel) as interrupt,
            read_ahead(source.frames(start_s, end_s)) as frames,
            closing(self._looked_at(frames, workers)) as looked,
        ):
            self._write(self._answers(looked, source.rate, isinstance(source, FolderReader)), count, interrupt)
        if not self.frames_answered:
            raise VqlaError(f"{source.name}: has no readable frame in that time; check it, and any --start and --end")

    def drawing(self, clip: Clip) -> None:
        with DeferredInterrupt(lambda: None) as interrupt, read_ahead(clip) as frames:
            self._write(self._answers(self._looked_at(frames, None), clip.rate, False), clip.frame_count, interrupt)

    def live(self, source: LiveSource) -> None:
        """Answer the newest frame whenever the model is free, until the source ends."""
        # The main thread writes the answers, since only there can a signal end a write that blocks.
        answers: Channel[Answered] = Channel(1)
        self._live, video = source, self._video
        handover = Handover(video.session, answers.put, smooth=video.smooth, stereo=video.stereo)

        def feed() -> None:
            for timed in source:
                if source.lossless:
                    handover.wait()
                handover.submit_frame(*timed)
            handover.wait()

        feeder = threading.Thread(target=answers.finish_after, args=[feed], name="vqla-feed", daemon=True)
        with DeferredInterrupt(source.close) as interrupt:
            feeder.start()
            try:
                self._write(iter(answers), None, interrupt)
            finally:
                answers.close()
                source.close()
                handover.close()
                feeder.join()
                self.dropped = handover.submitted - self.frames_answered + source.skipped

    def _looked_at(self, frames: Iterable[TimedFrame], workers: Workers | None) -> Generator[Looked, None, None]:
        if workers and workers.have_copies:
            return workers.map(lambda session, timed: (timed, self._video.look_ahead(session, timed.frame)), frames)
        return ((timed, None) for timed in frames)

    def _answers(self, frames: Iterable[Looked], rate: Fraction, numbered_by_time: bool) -> Iterator[Answered]:
        self._rate = rate
        for number, ((frame, time_s), look) in enumerate(frames):
            if not self._timed:  # the images may have nothing to do with each other
                self._video.reset()
            started, result = time.monotonic(), self._video.answer(frame, time_s, look)
            yield Answered(
                round(time_s * rate) if numbered_by_time else number, time_s, result, self._video.area, started, frame
            )

    def _write(self, answers: Iterator[Answered], count: int | None, interrupt: DeferredInterrupt) -> None:
        if (first := next(answers, None)) is None:  # no output is touched until the source has proved readable
            return
        to, draw = self._destinations, None
        with ExitStack() as stack:
            if to.video:
                rate = self._live.rate if self._live else self._rate
                open_writer = partial(VideoWriter, to.video, rate=rate, count=count, live=self._live is not None)
                video = _AnsweredVideo(open_writer, first, self._video, to)
                stack.callback(video.close)
                draw = stack.enter_context(write_behind(video.write))
            lines = stack.enter_context(LineFile(to.jsonl)) if to.jsonl else None
            on_screen = to.jsonl == STANDARD_OUTPUT and sys.stdout.isatty()
            progress = stack.enter_context(tqdm(total=count, unit="frame", leave=False, disable=on_screen or None))
            for answered in chain([first], answers):
                if lines:
                    with interrupt.allowed() if lines.may_block else nullcontext():
                        lines.write(answered.result.to_json(answered.frame, answered.time_s if self._timed else None))
                if draw:
                    draw(answered)
                self.frames_answered += 1
                self.on_written(answered)
                progress.update()
                if interrupt.requested:
                    break


class _AnsweredVideo:
    def __init__(
        self, open_writer: Callable[[HostFrame], VideoWriter], first: Answered, video: VideoSession, to: Destinations
    ) -> None:
        assert first.image
        self._stereo, self._overlay = video.stereo, Overlay(video.session.questions, to.caption)
        image = one_eye(first.image, self._stereo)
        height, width = image.planes[0].shape[:2]
        self._blanking = Blanking(width + width % 2, height + height % 2, to.masks, to.keep_not_surgery)
        self._writer = open_writer(image)
        self.close = self._writer.close

    def write(self, answered: Answered) -> None:
        assert answered.image
        image = one_eye(answered.image, self._stereo)

        def draw(canvas: YuvFrame) -> None:
            self._blanking.apply(canvas, answered.result.status, answered.area, image.planes[0].shape)
            self._overlay.draw(canvas, answered.result, image.planes[0].shape)

        self._writer.write(image, answered.time_s, draw)
