"""The conversation with one page. `static/link.js` is its other end."""

import asyncio
import time
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from aiohttp import WSCloseCode, WSMsgType, web

from vqla._util.text import first_line
from vqla.apps.serve.feeds import Playback, relay
from vqla.apps.serve.library import Library
from vqla.apps.serve.live import Live
from vqla.apps.serve.picked_file import PickedFile
from vqla.apps.serve.questions import QuestionTable
from vqla.apps.serve.recording import Recording
from vqla.errors import QuestionError

type Message = dict[str, Any]

MOST_FRAMES_ASKED = 64
MOST_COLUMNS = 8192
TIMELINE_EVERY_S = 0.25
TIMELINE_REST = 15  # times as long as an update took, so that a long timeline takes little from its own scan


@dataclass(frozen=True)
class View:
    range: tuple[float, float] | None  # None is all of it
    columns: int
    questions: Sequence[int]


class Viewer:
    def __init__(self, socket: web.WebSocketResponse, library: Library) -> None:
        self._socket, self._library = socket, library
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._opening = 0  # the page's number for the source that it shows
        self._playback: Playback | None = None
        self._picked: PickedFile | None = None
        self._wanted = asyncio.Semaphore(0)  # frames that the page has room for
        self._view, self._view_changed = View(None, 1, []), asyncio.Event()

    async def run(self) -> None:
        handlers = {"open": self._open, "seek": self._seek, "more": self._more, "ask": self._ask, "view": self._look}
        try:
            await self._send("hello", **self._library.describe())
            async for received in self._socket:
                if received.type == WSMsgType.TEXT:
                    message = received.json()
                    await handlers[message["type"]](message)
                elif received.type == WSMsgType.BINARY and self._picked:
                    self._picked.receive(received.data)
        except (KeyError, TypeError, ValueError, OverflowError):
            await self._socket.close(code=WSCloseCode.UNSUPPORTED_DATA)
        finally:
            await self._leave()

    async def _open(self, message: Message) -> None:
        await self._leave()
        self._opening = int(message["opening"])
        if "size" in message:
            loop = asyncio.get_running_loop()
            self._picked = PickedFile(
                str(message["name"]),
                int(message["size"]),
                lambda fields: asyncio.run_coroutine_threadsafe(self._send("read", **fields), loop),
            )
        self._start("source", self._show(self._picked or int(message["source"])))

    async def _seek(self, message: Message) -> None:
        time_s, per_second = float(message["time_s"]), float(message["per_second"] or 0)
        if self._playback:
            journal = self._playback.recording.journal
            time_s = max(0, min(time_s, journal.end_s - journal.start_s))
            self._wanted = asyncio.Semaphore(0)
            every_s = 1 / per_second if per_second > 0 else None
            self._start("frames", self._play(self._playback, int(message["epoch"]), time_s, every_s))

    async def _more(self, message: Message) -> None:
        for _ in range(min(int(message["count"]), MOST_FRAMES_ASKED)):
            self._wanted.release()

    async def _ask(self, message: Message) -> None:
        try:
            number = self._library.questions.add(message["text"])
            await self._send("asked", question=number, questions=self._library.described_questions())
        except QuestionError as error:
            await self._send("refused", message=str(error))

    async def _look(self, message: Message) -> None:
        span = message["range"] and (float(message["range"][0]), float(message["range"][1]))
        columns = min(int(message["columns"]), MOST_COLUMNS)
        self._view = View(span, columns, self._library.questions.numbers(message["questions"]))
        self._view_changed.set()

    async def _show(self, what: PickedFile | int) -> None:
        library = self._library
        if isinstance(what, int):
            source = await asyncio.to_thread(library.source, what)
        else:
            source = await asyncio.to_thread(
                Recording, what.name, partial(what.open_reader, track=library.track), library.new_video
            )
        if isinstance(source, Recording):
            self._playback = Playback(
                source, await asyncio.to_thread(library.new_video, stereo=source.stereo), library.questions
            )
        length_s = source.journal.end_s - source.journal.start_s
        key, live = library.publish(source), isinstance(source, Live)
        await self._send("opened", id=key, live=live, rate=source.rate, length_s=length_s)
        if isinstance(source, Live):
            self._wanted = asyncio.Semaphore(2)
            self._start("frames", relay(source, library.questions, self._socket.send_bytes, self._wanted))
        await self._follow(source)

    async def _play(self, playback: Playback, epoch: int, time_s: float, every_s: float | None) -> None:
        await playback.play(self._socket.send_bytes, self._wanted, epoch, time_s, every_s)
        await self._send("ended", epoch=epoch)

    async def _follow(self, source: Recording | Live) -> None:
        """Send the timeline whenever the page's view of it changes, and now and then as it fills."""
        await self._view_changed.wait()
        sent, rest_s = -1, TIMELINE_EVERY_S
        while True:
            if self._view_changed.is_set() or sent != source.journal.version:
                self._view_changed.clear()
                sent, started = source.journal.version, time.monotonic()
                await self._send(
                    "timeline", **await asyncio.to_thread(_timeline, source, self._library.questions, self._view)
                )
                rest_s = max(TIMELINE_EVERY_S, TIMELINE_REST * (time.monotonic() - started))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._view_changed.wait(), rest_s)

    def _start(self, role: str, work: Coroutine[Any, Any, None]) -> None:
        """It takes the place of the task that had that role, and tells the page if it fails."""

        def finished(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                self._tasks[f"{role} failure"] = asyncio.create_task(self._send("failed", message=first_line(error)))

        if role in self._tasks:
            self._tasks[role].cancel()
        self._tasks[role] = asyncio.create_task(work)
        self._tasks[role].add_done_callback(finished)

    async def _leave(self) -> None:
        tasks, self._tasks = self._tasks.values(), {}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for held in (self._playback, self._picked):
            if held:
                held.close()
        self._playback = self._picked = None
        self._view_changed.clear()

    async def _send(self, kind: str, **fields: Any) -> None:
        with suppress(ConnectionError):  # the page has gone, and `run` is about to end
            await self._socket.send_json({"type": kind, "opening": self._opening, **fields})


def _timeline(source: Recording | Live, table: QuestionTable, view: View) -> Message:
    journal, scanned = source.journal, source.scanned
    lanes = journal.lanes(table, view.questions)
    length_s = journal.end_s - journal.start_s
    start_s, end_s = view.range or (0, length_s)
    drawn = []
    for lane in (lane.thinned(start_s, end_s, view.columns) for lane in lanes):
        times = np.round([lane.starts, lane.ends], 6).tolist()
        intervals = list(zip(*times, (lane.labels[value] for value in lane.values.tolist()), strict=True))
        confidences = None if lane.confidences is None else lane.confidences.tolist()
        drawn.append({"kind": lane.kind, "name": lane.name, "intervals": intervals, "confidences": confidences})
    error = source.error if isinstance(source, Recording) else None
    answers = {number: vars(it) for number, it in journal.over_time(table, view.questions).items()}
    return {"lanes": drawn, "answers": answers, "length_s": length_s, "scanned": scanned, "error": error}
