"""Turns one recording into its rows and its chart. It runs on this machine's cores and on a cluster's workers alike."""

import io
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from weakref import WeakSet

from vqla._util.files import file_version
from vqla._util.text import first_line
from vqla.apps.pool import SessionPool
from vqla.apps.summarize.chart import draw_chart
from vqla.engine import Engine, Session
from vqla.errors import VqlaError
from vqla.imaging.frames import Stereo
from vqla.timeline.lanes import overview, overview_questions
from vqla.timeline.legend import clock, model_name
from vqla.timeline.motion import motion_rows
from vqla.timeline.samples import Packer, Timeline
from vqla.timeline.scan import SAMPLES_PER_SECOND, sample_step, scan
from vqla.timeline.tables import Row, interval_rows, seen_seconds, total_rows
from vqla.tracking.video_session import VideoSession
from vqla.video.recorded.base import Reader
from vqla.video.recorded.files import open_recording


@dataclass(frozen=True)
class ScanOptions:
    per_second: float = SAMPLES_PER_SECOND
    stereo: Stereo | None = None
    tools: tuple[str, ...] | None = None
    doubtful: bool = False
    track: int | None = None


class Task(NamedTuple):
    path: Path  # absolute
    name: str  # in the tables
    chart: str


class Summary(NamedTuple):
    version: list[int]  # of the file; empty if it failed
    tables: dict[str, list[Row]]
    chart: bytes
    remark: str


class Scanner:
    """Any number of threads may call it."""

    def __init__(self, engine: Engine, options: ScanOptions) -> None:
        self.engine, self.options, self._questions = engine, options, overview_questions(engine.questions)
        if not self._questions:
            raise VqlaError(
                f"{engine.model.path}: this model tells neither when a tool is absent nor the phase; use `vqla stream`"
            )
        self.session = engine.session([question.text for question in self._questions], tools=options.tools)
        self._sessions = SessionPool(engine, self.session, copies=True)
        self._stopping = threading.Event()
        self._readers: WeakSet[Reader] = WeakSet()

    def cancel(self) -> None:
        self._stopping.set()
        for reader in self._readers.copy():
            reader.cancel()

    def timeline(self, path: Path, decoders: int, on_progress: Callable[[float], object]) -> Timeline:
        """`on_progress` gets the share of the recording that each step has added."""
        with self._sessions.borrow() as session:
            return self._scan(path, session, decoders, on_progress)

    def summary(self, task: Task, decoders: int, on_progress: Callable[[float], object] = lambda _: None) -> Summary:
        def fact(name: str, detail: str) -> Row:
            return task.name, "recording", name, detail, "", "", ""

        try:
            version = file_version(task.path) if task.path.exists() else []
            timeline = self.timeline(task.path, decoders, on_progress)
        except CancelledError:
            raise
        except Exception as error:  # a strange file can fail anywhere in the decoding libraries
            reason = first_line(error).removeprefix(f"{task.path}: ")
            return Summary([], {"totals": [fact("failed", reason)]}, b"", reason)

        lanes, length_s = overview(timeline, self.options.doubtful), float(timeline.edges[-1])
        model, chart, remark = model_name(self.engine.model), io.BytesIO(), clock(length_s)
        if reasons := ", ".join(sorted({label for _, _, label in lanes[-1]})):
            remark += f"; could not see {length_s - seen_seconds(lanes, length_s):.1f} s ({reasons})"
        try:
            draw_chart(task.path.name, model, lanes, self._questions, length_s).save(chart, "png", compress_level=3)
        except Exception as error:  # the tables matter more
            chart, remark = io.BytesIO(), f"{remark}; its chart cannot be drawn ({first_line(error)})"
        facts = [fact("model", model), fact("picture", task.chart if chart.tell() else "")]
        tables = {
            "intervals": list(interval_rows(task.name, lanes)),
            "totals": [*facts, *total_rows(task.name, lanes, length_s)],
            "motion": list(motion_rows(task.name, timeline)),
        }
        return Summary(version, tables, chart.getvalue(), remark)

    def _scan(self, path: Path, session: Session, decoders: int, on_progress: Callable[[float], object]) -> Timeline:
        options, pieces, packer = self.options, [], Packer(self._questions, self.engine.model.description.workflow)
        with ExitStack() as stack:
            reader = stack.enter_context(open_recording(path, threads=decoders, track=options.track))
            video = VideoSession(session, smooth=False, stereo=options.stereo or reader.stated_stereo())
            self._readers.add(reader)
            for piece in stack.enter_context(closing(scan(reader, video, packer, options.per_second))):
                if self._stopping.is_set():
                    raise CancelledError
                pieces.append(piece)
                on_progress((piece.end_s - piece.start_s) / (reader.duration_s or float("inf")))
        return Timeline.join(pieces, reader.start_s, pieces[-1].end_s, sample_step(reader, options.per_second), packer)
