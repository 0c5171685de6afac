"""Sends frames to one page, each only when the page has asked for it."""

import asyncio
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import ThreadPoolExecutor

from vqla._util.threads import LatestSlot
from vqla.apps.serve.frame_message import fields_of, frame_message
from vqla.apps.serve.live import Live
from vqla.apps.serve.questions import QuestionTable
from vqla.apps.serve.recording import Recording, frames_from
from vqla.errors import VqlaError
from vqla.tracking.handover import Answered
from vqla.tracking.steady_borders import SteadyBorders
from vqla.tracking.video_session import VideoSession, one_eye
from vqla.video.recorded.base import Reader

type Send = Callable[[bytes], Awaitable[None]]


class Playback:
    """One page's own reader of a recording. All that touches the reader runs, in turn, on one thread."""

    def __init__(self, recording: Recording, video: VideoSession, table: QuestionTable) -> None:
        self.recording, self._video, self._table = recording, video, table
        self._thread = ThreadPoolExecutor(1, "vqla-play")
        self._reader: Reader | None = None
        recording.watch()

    async def play(
        self, send: Send, wanted: asyncio.Semaphore, epoch: int, time_s: float, every_s: float | None
    ) -> None:
        """`time_s` counts from the recording's beginning, as all of the page's times do."""
        await _send_when_wanted(self._messages(epoch, time_s, every_s), self._thread, send, wanted)

    def close(self) -> None:
        self.recording.leave()
        self._thread.submit(self._close_reader)
        self._thread.shutdown(wait=False)

    def _messages(self, epoch: int, time_s: float, every_s: float | None) -> Generator[bytes]:
        video, recording, start_s = self._video, self.recording, self.recording.journal.start_s
        self._reader = self._reader or recording.open_reader()
        self._video.reset()
        try:
            for frame, frame_s in frames_from(self._reader, start_s + time_s, every_s):
                recording.playhead_s = frame_s
                # A frame's own answer is the scan's, however it was reached. The steady one is for playing.
                eye, roi = one_eye(frame, video.stereo), recording.journal.roi_at(frame_s)
                height, width = eye.planes[0].shape[:2]
                if roi and roi.right <= width and roi.bottom <= height:
                    inference = video.session.run(eye, roi)
                else:
                    inference = video.session.run(eye, SteadyBorders().after(eye, frame_s, cut=True).roi)
                listing = video.session.reader.listing(inference[0].detections)
                own, steady = fields_of(self._table, video.session.result(*inference), listing, inference[1]), None
                if video.smooth:
                    steady = fields_of(self._table, video.answer(frame, frame_s, inference), video.listing, video.roi)
                yield frame_message(frame, **own, steady=steady, epoch=epoch, time_s=round(frame_s - start_s, 6))
        except Exception:
            self._close_reader()  # the next seek starts afresh
            raise

    def _close_reader(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader = None


async def relay(live: Live, table: QuestionTable, send: Send, wanted: asyncio.Semaphore) -> None:
    """The newest frame wins, so a slow page falls no further behind."""
    answers: LatestSlot[Answered] = LatestSlot()
    messages = (
        frame_message(
            it.image,
            **fields_of(table, it.result, it.listing, it.roi),
            time_s=it.time_s - live.journal.start_s,
            trouble=live.source.trouble,
        )
        for it in answers
        if it.image
    )
    live.viewers.add(answers)
    thread = ThreadPoolExecutor(1, "vqla-relay")
    try:
        if not live.error:
            await _send_when_wanted(messages, thread, send, wanted)
        raise VqlaError(live.error)
    finally:
        live.viewers.discard(answers)
        answers.close()
        thread.shutdown(wait=False)


async def _send_when_wanted(
    messages: Generator[bytes], thread: ThreadPoolExecutor, send: Send, wanted: asyncio.Semaphore
) -> None:
    try:
        while await wanted.acquire() and (message := await asyncio.wrap_future(thread.submit(next, messages, b""))):
            await send(message)
    finally:
        thread.submit(messages.close)
