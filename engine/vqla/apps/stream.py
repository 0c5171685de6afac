"""Streams frames through a session, to JSON Lines and to a video with the answers drawn on it."""

import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from vqla._util.files import STANDARD_OUTPUT, LineFile, check_output, sole_writer
from vqla._util.threads import Channel, read_ahead, write_behind
from vqla.apps.pool import SessionPool
from vqla.engine import Engine
from vqla.errors import VqlaError
from vqla.imaging.frames import TimedFrame
from vqla.timeline.tables import TOOL_COLUMNS, csv_lines, tool_rows
from vqla.tracking.handover import Answered, Handover
from vqla.tracking.video_session import Inference, VideoSession
from vqla.video import FolderReader, LiveSource
from vqla.video.annotating import Annotator
from vqla.video.blanking import Privacy
from vqla.video.recorded.base import Reader
from vqla.video.writer import VideoWriter, check_video_name

type Speculated = tuple[TimedFrame, Inference | None]

WRITING_DEPTH = 24  # frames, which are written in bursts between the searches for text


@dataclass(frozen=True)
class Destinations:
    jsonl: Path | None = None
    video: Path | None = None
    caption: str | None = None  # drawn on every frame
    privacy: Privacy = field(default_factory=Privacy)
    table: Path | None = None  # CSV, with a row for each instrument in each frame

    def check(self, inputs: list[Path], overwrite: bool) -> None:
        files = [path for path in (self.jsonl, self.table, self.video) if path and path != STANDARD_OUTPUT]
        for index, path in enumerate(files):
            check_output(path, inputs + files[:index], overwrite)
        if self.video:
            check_video_name(self.video)


class StreamPipeline:
    """Decoding, inference and writing overlap. However it ends, the outputs are valid up to that frame."""

    def __init__(self, video: VideoSession, destinations: Destinations) -> None:
        self._video, self._destinations = video, destinations
        self._timed, self._rate = True, Fraction(0)
        self._live: LiveSource | None = None
        self.frames_answered, self.dropped = 0, 0
        self.on_written: Callable[[Answered], object] = lambda _: None
        self.around_blocking_write: Callable[[], AbstractContextManager[None]] = nullcontext  # such as to a full pipe
        self.cuts: list[float] = []  # the times at which stretches begin, which written video joins from 0
        self._stopped = False
        self._stop_source: Callable[[], None] = lambda: None
        self._started = time.perf_counter()

    def stop(self) -> None:
        """End after the frame in hand. Any thread may call it."""
        self._stopped = True
        self._stop_source()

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
        self._stop_source = source.cancel
        pool = SessionPool.for_frames(engine, self._video.session, count) if engine else None
        self.frames(source.frames(start_s, end_s), source.rate, count, pool, isinstance(source, FolderReader))
        if not self.frames_answered and not self._stopped:
            raise VqlaError(f"{source.name}: has no readable frame in that time; check it, and any --start and --end")

    def frames(
        self,
        frames: Iterable[TimedFrame],
        rate: Fraction,
        count: int | None,
        pool: SessionPool | None = None,
        numbered_by_time: bool = False,
    ) -> None:
        """Answer every one of these."""
        with read_ahead(frames) as decoded, closing(self._speculated(decoded, pool)) as speculated:
            self._write(self._answers(speculated, rate, numbered_by_time), count)

    def live(self, source: LiveSource) -> None:
        """Answer the newest frame whenever the model is free, until the source ends."""
        # The main thread writes the answers, since only there can a signal end a write that blocks.
        answers: Channel[Answered] = Channel(1)
        self._live, self._stop_source, video = source, source.close, self._video
        handover = Handover(video.session, answers.put, smooth=video.smooth, stereo=video.stereo)

        def feed() -> None:
            handover.feed(source, lambda: source.lossless)
            handover.wait()

        feeder = answers.start_producer("feed", feed)
        try:
            if not self._stopped:
                self._write(iter(answers), None)
        finally:
            answers.close()
            source.close()
            handover.close()
            feeder.join()
            self.dropped = handover.submitted - self.frames_answered + source.skipped

    def _speculated(self, frames: Iterable[TimedFrame], pool: SessionPool | None) -> Generator[Speculated]:
        if pool and pool.copies:
            return pool.map(lambda session, timed: (timed, self._video.speculate(session, timed.frame)), frames)
        return ((timed, None) for timed in frames)

    def _answers(self, frames: Iterable[Speculated], rate: Fraction, numbered_by_time: bool) -> Iterator[Answered]:
        self._rate = rate
        for number, ((frame, time_s), speculated) in enumerate(frames):
            if not self._timed:  # the images may have nothing to do with each other
                self._video.reset()
            started, result = time.monotonic(), self._video.answer(frame, time_s, speculated)
            if result.tools and not self._timed:
                result = replace(result, tools=[replace(tool, track=None) for tool in result.tools])
            yield Answered(
                round(time_s * rate) if numbered_by_time else number,
                time_s,
                result,
                self._video.roi,
                started,
                frame,
                self._video.overlay,
            )

    def _write(self, answers: Iterator[Answered], count: int | None) -> None:
        if (first := next(answers, None)) is None:  # no output is touched until the source has proved readable
            return
        to, draw = self._destinations, None
        with ExitStack() as stack:
            for path in filter(None, (to.jsonl, to.table, to.video)):
                stack.enter_context(sole_writer(path))
            if to.video:
                rate = self._live.rate if self._live else self._rate
                open_writer = partial(
                    VideoWriter, to.video, rate=rate, count=count, live=self._live is not None, cuts=self.cuts
                )
                video = Annotator(open_writer, first, self._video, to.caption, to.privacy)
                stack.callback(video.close)
                draw = stack.enter_context(write_behind(video.write, WRITING_DEPTH))
            lines = stack.enter_context(LineFile(to.jsonl)) if to.jsonl else None
            table = stack.enter_context(LineFile(to.table)) if to.table else None
            if table:
                table.write(csv_lines([TOOL_COLUMNS]))
            on_screen = to.jsonl == STANDARD_OUTPUT and sys.stdout.isatty()
            progress = stack.enter_context(tqdm(total=count, unit="frame", leave=False, disable=on_screen or None))
            for answered in chain([first], answers):
                time_s = answered.time_s if self._timed else None
                if table and (tools := answered.result.tools):
                    with self.around_blocking_write() if table.may_block else nullcontext():
                        table.write(csv_lines(tool_rows(answered.frame, time_s, tools)))
                if lines:
                    with self.around_blocking_write() if lines.may_block else nullcontext():
                        lines.write(answered.result.to_json(answered.frame, time_s))
                if draw:
                    draw(answered)
                self.frames_answered += 1
                self.on_written(answered)
                progress.update()
                if self._stopped:
                    break
