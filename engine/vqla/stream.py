"""Streams frames through a session, to JSON Lines and to a video with the answers drawn on it."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Protocol, TextIO

from tqdm import tqdm

from vqla.engine import Session
from vqla.files import check_output, naming_errors
from vqla.frames import TimedFrame
from vqla.overlay import Overlay
from vqla.pipeline import read_ahead, write_behind
from vqla.results import Result
from vqla.video.writer import VideoWriter, check_video_name

STANDARD_OUTPUT = Path("-")


class Source(Protocol):
    rate: Fraction
    frame_count: int | None

    def __iter__(self) -> Iterator[TimedFrame]: ...


@dataclass(frozen=True)
class Destinations:
    jsonl: Path | None = None
    video: Path | None = None
    caption: str | None = None  # drawn on every frame

    def check(self, inputs: list[Path], overwrite: bool) -> None:
        files = [path for path in (self.jsonl, self.video) if path and path != STANDARD_OUTPUT]
        for index, path in enumerate(files):
            check_output(path, inputs + files[:index], overwrite)
        if self.video:
            check_video_name(self.video)


class Summary(NamedTuple):
    frames: int
    seconds: float
    last: Result

    def __str__(self) -> str:
        return f"{self.frames} frames in {self.seconds:.1f} s ({self.frames / self.seconds:.0f} a second)"


def stream(source: Source, session: Session, destinations: Destinations) -> Summary:
    """Decoding, inference and writing overlap. However it ends, the outputs are valid up to that frame."""
    started = time.perf_counter()
    with ExitStack() as stack:
        frames = stack.enter_context(read_ahead(source))
        first = next(frames)  # no output is touched until the source has proved readable
        outputs = _Outputs(stack, destinations, session, first, source.rate)
        write = stack.enter_context(write_behind(outputs.write))
        lines_on_screen = destinations.jsonl == STANDARD_OUTPUT and sys.stdout.isatty()
        progress = stack.enter_context(
            tqdm(total=source.frame_count, unit="frame", leave=False, disable=lines_on_screen or None)
        )
        for number, timed in enumerate(chain([first], frames)):
            result = session.answer(timed.frame)
            write((number, timed, result))
            progress.update()
    return Summary(number + 1, time.perf_counter() - started, result)


class _Outputs:
    def __init__(
        self,
        stack: ExitStack,
        destinations: Destinations,
        session: Session,
        first: TimedFrame,
        rate: Fraction,
    ) -> None:
        self._lines: TextIO | None = None
        if destinations.jsonl == STANDARD_OUTPUT:
            self._lines = sys.stdout
        elif destinations.jsonl:
            stack.enter_context(naming_errors(destinations.jsonl))
            self._lines = stack.enter_context(destinations.jsonl.open("w", encoding="utf-8"))
        self._video = VideoWriter(destinations.video, first.frame, rate) if destinations.video else None
        if self._video:
            stack.callback(self._video.close)
        self._overlay = Overlay(session.questions, destinations.caption)

    def write(self, item: tuple[int, TimedFrame, Result]) -> None:
        number, (frame, time_s), result = item
        if self._video:
            self._video.write(frame, time_s, lambda canvas: self._overlay.draw(canvas, result, frame.planes[0].shape))
        if self._lines:
            self._lines.write(result.to_json(number, time_s) + "\n")
