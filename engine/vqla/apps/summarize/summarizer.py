"""Summarizes recordings side by side. One that fails does not stop the others."""

import io
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from weakref import WeakSet

from tqdm import tqdm

from vqla._util.files import file_version
from vqla._util.text import first_line
from vqla.apps.pool import SessionPool
from vqla.apps.summarize.chart import draw_chart
from vqla.apps.summarize.folder import Record, SummaryFolder
from vqla.engine import Engine, Session
from vqla.errors import VqlaError
from vqla.imaging.frames import Stereo
from vqla.timeline.lanes import overview, overview_questions
from vqla.timeline.legend import clock, model_name
from vqla.timeline.motion import motion_rows
from vqla.timeline.samples import Packer, Timeline
from vqla.timeline.scan import decoding_threads, sample_step, scan
from vqla.timeline.tables import Row, interval_rows, seen_seconds, total_rows
from vqla.tracking.video_session import VideoSession
from vqla.video.recorded.base import Reader
from vqla.video.recorded.files import Contents, contents_of, open_recording


class Outcome(NamedTuple):
    summarized: int
    skipped: int
    failed: int


def find_recordings(paths: Sequence[Path]) -> Contents:
    """Each file once, with a folder standing for those in it."""
    recordings: dict[Path, Path] = {}
    others: list[Path] = []
    for path in paths:
        inside = contents_of(path) if path.is_dir() else Contents([path], [])
        if not inside.recordings:
            raise VqlaError(f"{path}: holds no recordings; give a folder with video files")
        others += inside.others
        for recording in inside.recordings:
            recordings.setdefault(recording.resolve(), recording)
    return Contents(list(recordings.values()), others)


class Summarizer:
    def __init__(
        self,
        engine: Engine,
        per_second: float,
        stereo: Stereo | None,
        tools: Sequence[str] | None = None,
        doubtful: bool = False,
        track: int | None = None,
    ) -> None:
        self._model, self._per_second, self._stereo = engine.model, per_second, stereo
        self._questions = overview_questions(engine.questions)
        if not self._questions:
            raise VqlaError(
                f"{self._model.path}: this model tells neither when a tool is absent nor the phase; use `vqla stream`"
            )
        session = engine.session([question.text for question in self._questions], tools=tools)
        self._sessions, self._doubtful = SessionPool(engine, session, copies=True), doubtful
        weights = self._model.weights_sha256 or file_version(self._model.path)
        self._settings: dict[str, object] = {"model": weights, "--rate": per_second, "--stereo": stereo}
        self._settings |= {
            "--tools": session.tools and sorted(session.tools),
            "--doubtful": doubtful or None,
            "--track": track,
        }
        self._track = track
        self._stopping = threading.Event()
        self._readers: WeakSet[Reader] = WeakSet()

    def run(self, files: Contents, folder: SummaryFolder, jobs: int, overwrite: bool) -> Outcome:
        """However it ends, the tables then hold every recording that was finished."""
        with folder.locked():
            own = folder.path.resolve()
            skipped = [(str(it), "holds no video") for it in files.others if it.resolve().parent != own]
            firsts: dict[str, Path] = {}
            records = {}
            for path in files.recordings:
                record = folder.record(path)
                if (first := firsts.setdefault(record.file, path)) == path:
                    records[path] = record
                else:
                    skipped.append((str(path), f"a copy of {first}"))
            if skipped:
                tqdm.write(f"{len(skipped)} files are copies or hold no video; skipped.csv lists them.", sys.stderr)
            return self._run(records, skipped, folder, jobs, overwrite)

    def _run(
        self, records: dict[Path, Record], skipped: Sequence[Row], folder: SummaryFolder, jobs: int, overwrite: bool
    ) -> Outcome:
        finished = {} if overwrite else {path: it for path, it in records.items() if folder.is_finished(it)}
        for record in finished.values():
            if changed := [name for name, value in self._settings.items() if record.settings.get(name) != value]:
                raise VqlaError(
                    f"{folder.path}: has {record.name} summarized with another {changed[0]}; "
                    "choose another folder with -o, or add --overwrite"
                )
        sizes = {path: path.stat().st_size if path.is_file() else 0 for path in records if path not in finished}
        workers = max(1, min(len(sizes), jobs))
        self._decoders = decoding_threads(workers)
        pool = ThreadPoolExecutor(workers, "vqla-summarize")
        with tqdm(total=sum(sizes.values()), unit="B", unit_scale=True, leave=False, disable=None) as progress:
            try:
                largest_first = sorted(sizes, key=sizes.__getitem__, reverse=True)
                attempts = [pool.submit(self._attempt, path, records[path], folder, progress) for path in largest_first]
                failed = sum(not attempt.result() for attempt in as_completed(attempts))
            finally:
                self._stopping.set()
                for reader in self._readers.copy():
                    reader.cancel()
                pool.shutdown(cancel_futures=True)
                folder.write_tables(skipped)
        return Outcome(len(sizes) - failed, len(finished), failed)

    def _attempt(self, path: Path, record: Record, folder: SummaryFolder, progress: tqdm) -> bool:
        try:
            with self._sessions.borrow() as session:
                timeline, version = self._scan(path, session, progress)
        except CancelledError:
            return False
        except Exception as error:  # a strange file can fail anywhere in the decoding libraries
            reason = first_line(error).removeprefix(f"{path.absolute()}: ").removeprefix(f"{path}: ")
            tqdm.write(f"{record.name}: {reason}", sys.stderr)
            if path.exists() and not record.version:  # an earlier summary outlives a disk that is not plugged in
                folder.save(record, {"totals": [_fact(record, "failed", reason)]}, None)
            return False

        lanes, length_s = overview(timeline, self._doubtful), float(timeline.edges[-1])
        name = model_name(self._model)
        chart = io.BytesIO()
        try:
            draw_chart(path.name, name, lanes, self._questions, length_s).save(chart, "png", compress_level=3)
        except Exception as error:  # the tables matter more
            tqdm.write(f"{record.name}: its chart cannot be drawn ({first_line(error)})", sys.stderr)
            chart = io.BytesIO()
        facts = [_fact(record, "model", name), _fact(record, "picture", record.chart if chart.tell() else "")]
        tables = {
            "intervals": interval_rows(record.name, lanes),
            "totals": chain(facts, total_rows(record.name, lanes, length_s)),
            "motion": motion_rows(record.name, timeline),
        }
        folder.save(
            replace(record, path=str(path.resolve()), version=version, settings=self._settings),
            tables,
            chart.getvalue(),
        )
        unseen_s = length_s - seen_seconds(lanes, length_s)
        reasons = ", ".join(sorted({label for _, _, label in lanes[-1]}))
        unseen = f"; could not see {unseen_s:.1f} s ({reasons})" if reasons else ""
        tqdm.write(f"{record.name}: {clock(length_s)}{unseen}", sys.stderr)
        return True

    def _scan(self, path: Path, session: Session, progress: tqdm) -> tuple[Timeline, list[int]]:
        pieces, counted, packer = [], 0, Packer(self._questions, self._model.description.workflow)
        with ExitStack() as stack:
            reader = stack.enter_context(open_recording(path, threads=self._decoders, track=self._track))
            video = VideoSession(session, smooth=False, stereo=self._stereo or reader.stated_stereo())
            run = stack.enter_context(closing(scan(reader, video, packer, self._per_second)))
            self._readers.add(reader)
            version = file_version(path)
            for piece in run:
                if self._stopping.is_set():
                    raise CancelledError
                pieces.append(piece)
                done = round(version[0] * min(1, (piece.end_s - reader.start_s) / (reader.duration_s or float("inf"))))
                progress.update(done - counted)
                counted = done
        progress.update(version[0] - counted)
        step_s = sample_step(reader, self._per_second)
        return Timeline.join(pieces, reader.start_s, pieces[-1].end_s, step_s, packer), version


def _fact(record: Record, name: str, detail: str) -> Row:
    return record.name, "recording", name, detail, "", "", ""
