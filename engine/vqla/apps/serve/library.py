"""What the server was given: a model, and the sources that pages may show."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from vqla.apps.serve.live import Live
from vqla.apps.serve.questions import QuestionTable
from vqla.apps.serve.recording import Recording
from vqla.engine import Engine
from vqla.errors import VqlaError
from vqla.imaging.colours import NEUTRAL, tool_colours
from vqla.imaging.frames import Stereo
from vqla.model.captions import CONFIDENT
from vqla.model.matching import match_tools
from vqla.model.metadata import STAGE_KINDS
from vqla.model.queries import TIME_KINDS, Query
from vqla.timeline import legend
from vqla.timeline.lanes import tools_of
from vqla.tracking.video_session import VideoSession
from vqla.video import FolderReader, LiveSource, open_source
from vqla.video.recorded.base import Reader
from vqla.video.recorded.files import contents_of, open_recording
from vqla.video.sources import is_stored, source_path


class Library:
    def __init__(
        self,
        engine: Engine,
        asked: Sequence[str],
        smooth: bool,
        stereo: Stereo | None,
        tools: Sequence[str] | None = None,
        track: int | None = None,
    ) -> None:
        self.track = track
        self._tools = tools and match_tools(tools, engine.model.description)
        self.engine, self._smooth, self._stereo = engine, smooth, stereo
        self.questions = QuestionTable(engine.model.description, self._tools or None)
        self._asked = [self.questions.add(text) for text in asked]
        self._entries: list[tuple[str, str]] = []  # a name to show, and what to open
        self._opened: dict[int, Recording | Live] = {}
        self._lock, self._closing = threading.Lock(), ExitStack()
        self.published: WeakValueDictionary[int, Recording | Live] = WeakValueDictionary()  # for downloads
        self._ids = count()

    def add(self, text: str, realtime: bool) -> None:
        """A source that is named is opened now, so that a mistake is told at the command line and the page is quick."""
        if Path(text).is_dir() and (found := contents_of(Path(text)).recordings):
            self._entries += [(str(path.relative_to(text)), str(path.absolute())) for path in found]
            return
        # A recording that is sent through a pipe is paced too.
        source = open_source(text, realtime=realtime or not is_stored(text), track=self.track)
        if isinstance(source, LiveSource):
            name = Path(text).name if source_path(text) and text != "-" else source.name
            self._opened[len(self._entries)] = live = Live(source, self.new_video(stereo=source.stated_stereo()), name)
            self._closing.callback(live.close)
            self._entries.append((name, ""))
        else:
            source.close()
            name = Path(text).resolve().name
            self._entries.append((text if name in dict(self._entries) else name, str(source_path(text))))
            self.source(len(self._entries) - 1)

    def close(self) -> None:
        self._closing.close()

    def source(self, number: int) -> Recording | Live:
        """Pages name a source by its number, and so can reach no other file."""
        if not 0 <= number < len(self._entries):
            raise VqlaError("the server was given no such recording; reload the page")
        with self._lock:
            if number not in self._opened:
                name, path = self._entries[number]
                self._opened[number] = Recording(name, partial(_open_stored, Path(path), self.track), self.new_video)
            return self._opened[number]

    def publish(self, source: Recording | Live) -> int:
        self.published[key := next(self._ids)] = source
        return key

    def new_video(self, smooth: bool = True, stereo: Stereo | None = None) -> VideoSession:
        """Every question is answered, so that the timeline of one that is typed later is there at once."""
        return VideoSession(
            self.engine.session(tools=self._tools), smooth=smooth and self._smooth, stereo=self._stereo or stereo
        )

    def described_questions(self) -> list[dict[str, Any]]:
        questions = self.questions.all
        colours = tool_colours(it.subject for it in questions if it.subject and not it.is_anatomy)
        return [
            vars(it)
            | {
                "colour": f"rgb{colours.get(str(it.subject), NEUTRAL)}",
                "typed": isinstance(it, Query),
                "over_time": it.kind in TIME_KINDS,
            }
            for it in questions
        ]

    def describe(self) -> dict[str, Any]:
        """What a page needs to know at its start."""
        questions = self.engine.questions
        lanes = legend.answer_colours(questions)
        actions = {action: legend.deeper(colour) for action, colour in lanes.get("state", {}).items()}
        unseen = {state: it._asdict() for state, it in legend.UNSEEN.items()}
        if detector := self.engine.model.description.detector:
            unseen["other-surgery"]["text"] = f"{detector.other_surgery_hint.capitalize()}."
        return {
            "name": legend.model_name(self.engine.model),
            "questions": self.described_questions(),
            "tools": [tool._asdict() for tool in tools_of(questions)],
            "colours": {kind: lanes[kind] for kind in STAGE_KINDS if kind in lanes} | {"state": actions},
            "unseen": unseen,
            "confident": CONFIDENT,
            "asked": self._asked,
            "sources": [name for name, _ in self._entries],
        }


def _open_stored(path: Path, track: int | None, threads: int | None = None) -> Reader:
    return FolderReader(path) if path.is_dir() else open_recording(path, threads=threads, track=track)
