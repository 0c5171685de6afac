"""Answers questions about whole recordings, with one scan of each, and cuts out the stretches that they name."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from vqla._util.files import atomic_path
from vqla.apps.stream import Destinations, StreamPipeline
from vqla.apps.summarize.identity import fingerprint
from vqla.apps.summarize.scanner import Scanner, ScanOptions
from vqla.engine import Engine
from vqla.errors import QuestionError, VqlaError
from vqla.imaging.frames import Stereo
from vqla.model.matching import match_question
from vqla.model.metadata import check_format_version
from vqla.model.queries import TIME_KINDS, Query, query
from vqla.timeline.lanes import Lane, overview, tools_of
from vqla.timeline.over_time import Span
from vqla.timeline.scan import decoding_threads
from vqla.tracking.video_session import VideoSession
from vqla.video.recorded.files import open_recording

FORMAT_VERSION = 1  # of a kept timeline


def questions_over_time(texts: Sequence[str], engine: Engine) -> list[Query]:
    asked = []
    for text in texts:
        question = match_question(text, engine.model.description, over_time=True)
        question = query("used") if question.kind == "tools" else question
        if not (isinstance(question, Query) and question.kind in TIME_KINDS):
            raise QuestionError(f"{text!r} is about one frame; use `vqla stream`, or ask when, how long or how often")
        if not question.stage and not tools_of(engine.questions):
            raise QuestionError("this model cannot tell when a tool is absent; use `vqla stream`")
        asked.append(question)
    return asked


class Asking:
    def __init__(self, engine: Engine, tools: Sequence[str] | None, stereo: Stereo | None, track: int | None) -> None:
        self._engine, self._stereo, self._track = engine, stereo, track
        self._scanner = Scanner(engine, ScanOptions(stereo=stereo, tools=tuple(tools) if tools else None, track=track))
        self._session = self._scanner.session

    def lanes(self, recording: Path, kept: Path | None) -> list[Lane]:
        """`kept` is a file that holds them, or is to."""
        if not kept:
            return self._scanned(recording)
        content = fingerprint(recording, recording.stat().st_size)
        made_for = [
            content,
            self._engine.model.weights_sha256,
            list(self._session.tools or ()),
            self._stereo,
            self._track,
        ]
        if kept.exists():
            return _read(kept, made_for)
        with atomic_path(kept) as scratch:
            lanes = self._scanned(recording)
            stored = {"format_version": FORMAT_VERSION, "made_for": made_for, "lanes": list(map(asdict, lanes))}
            scratch.write_text(json.dumps(stored, default=np.ndarray.tolist))
        return lanes

    def write_stretches(self, recording: Path, spans: Sequence[Span], to: Destinations) -> None:
        """They are in order, and may not overlap."""
        with open_recording(recording, track=self._track) as reader:
            own = [(reader.start_s + start, reader.start_s + end) for start, end in spans]
            session = self._engine.session(tools=self._session.tools)
            stream = StreamPipeline(VideoSession(session, stereo=self._stereo or reader.stated_stereo()), to)
            stream.cuts = [start for start, _ in own]
            count = round(sum(end - start for start, end in own) * reader.rate)
            stream.frames(chain.from_iterable(reader.frames(*span) for span in own), reader.rate, count)

    def _scanned(self, recording: Path) -> list[Lane]:
        with tqdm(total=1.0, bar_format="{l_bar}{bar}| {remaining}", leave=False, disable=None) as progress:
            timeline = self._scanner.timeline(
                recording, decoding_threads(1), lambda share: progress.update(min(share, 1 - progress.n))
            )
        return overview(timeline, doubtful=True)


def _read(path: Path, made_for: list[Any]) -> list[Lane]:
    try:
        stored = json.loads(path.read_bytes())
        check_format_version(path, stored["format_version"], FORMAT_VERSION)
        if stored["made_for"] != made_for:
            raise VqlaError(f"{path}: is the timeline of another recording, model or options; name another file")
        arrays = ("starts", "ends", "values", "confidences")
        return [
            Lane(**it | {key: None if it[key] is None else np.array(it[key]) for key in arrays})
            for it in stored["lanes"]
        ]
    except (ValueError, KeyError, TypeError):
        raise VqlaError(f"{path}: is not a timeline that `vqla ask` wrote; name another file") from None
