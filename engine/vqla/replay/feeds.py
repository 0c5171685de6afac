"""Sends frames to one page, each only when the page has asked for it."""

import asyncio
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from vqla.errors import VqlaError
from vqla.replay.live import Live
from vqla.replay.pictures import frame_message
from vqla.replay.recording import Recording, frames_from
from vqla.video.stored import Reader
from vqla.video_session import VideoSession

Send = Callable[[bytes], Awaitable[None]]


class Playback:
    """One page's own reader of a recording. All that touches the reader runs, in turn, on one thread."""

    def __init__(self, recording: Recording, video: VideoSession) -> None:
        self.recording, self._video = recording, video
        self._thread = ThreadPoolExecutor(1, "vqla-play")
        self._reader: Reader | None = None
        recording.watch()

    async def play(
        self, send: Send, wanted: asyncio.Semaphore, epoch: int, time_s: float, every_s: float | None
    ) -> None:
        """`time_s` counts from the recording's beginning, as all of the page's times do."""
        messages = self._messages(epoch, time_s, every_s)
        try:
            while await wanted.acquire():
                if not (message := await asyncio.wrap_future(self._thread.submit(next, messages, b""))):
                    return
                await send(message)
        finally:
            self._thread.submit(messages.close)

    def close(self) -> None:
        self.recording.leave()
        self._thread.submit(self._close_reader)
        self._thread.shutdown(wait=False)

    def _messages(self, epoch: int, time_s: float, every_s: float | None) -> Generator[bytes, None, None]:
        recording, start_s = self.recording, self.recording.journal.start_s
        self._reader = self._reader or recording.open_reader()
        self._video.reset()
        try:
            for frame, frame_s in frames_from(self._reader, start_s + time_s, every_s):
                recording.playhead_s = frame_s
                result = self._video.answer(frame, frame_s)
                yield frame_message(frame, result, epoch=epoch, time_s=round(frame_s - start_s, 6))
        except Exception:
            self._close_reader()  # the next seek starts afresh
            raise

    def _close_reader(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader = None


async def relay(live: Live, send: Send, wanted: asyncio.Semaphore) -> None:
    """The newest frame wins, so a slow page falls no further behind."""
    news = asyncio.Event()
    listener = partial(asyncio.get_running_loop().call_soon_threadsafe, news.set)
    live.listeners.add(listener)
    try:
        while not live.error:
            await news.wait()
            await wanted.acquire()
            news.clear()
            if (latest := live.latest) and latest.image and not live.error:
                fields = {"time_s": latest.time_s - live.journal.start_s, "trouble": live.source.trouble}
                await send(await asyncio.to_thread(frame_message, latest.image, latest.result, **fields))
        raise VqlaError(live.error)
    finally:
        live.listeners.discard(listener)
