"""Keeps a live source going: notices when it stalls, freezes or goes away, says so, and reconnects."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing
from fractions import Fraction

import av
import numpy as np

from vqla._util.threads import Channel
from vqla.errors import VqlaError
from vqla.imaging.frames import HostFrame, Stereo, TimedFrame, YuvFrame
from vqla.video.live.feeds import OPEN_S, Feed
from vqla.video.live.freezing import FreezeWatch

TROUBLE_S = 1.25  # without a new frame; a source of one frame a second is still healthy
BLACK_EVERY_S = 0.25
RETRY_S = 0.25
FROZEN_RETRY_S = (5, 60)  # the wait grows with the freeze, since each reconnection costs a wait for a key frame
CLOSING_S = 0.2  # FFmpeg cannot be woken from a silent connection; its thread then ends at the time-out

logger = logging.getLogger("vqla")


class LiveSource(AbstractContextManager["LiveSource"]):
    """Frames as they arrive, with times that only go forward. Iterate it once; `close` from any thread ends that.

    While there is no live picture, `trouble` says why and the frames are black, so that no answer outlasts it.
    """

    def __init__(self, feed: Feed) -> None:
        self.name, self._feed = feed.name, feed
        self.trouble: str | None = None
        self._arrivals: Channel[tuple[TimedFrame, bool, bool]] = Channel(2)  # frame, first of a connection, frozen
        self._lost: str | None = None
        self._thread: threading.Thread | None = None

    @property
    def rate(self) -> Fraction:
        return self._feed.rate

    @property
    def lossless(self) -> bool:
        """Whether it has proved to be a recording sent through a pipe, whose frames can all be waited for."""
        return self._feed.lossless

    @property
    def skipped(self) -> int:
        """Frames that were not decoded, since decoding had fallen behind."""
        return self._feed.skipped

    def stated_stereo(self) -> Stereo | None:
        return self._feed.stereo

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._feed.close()
        self._arrivals.close()
        if self._thread:
            self._thread.join(CLOSING_S)

    def __iter__(self) -> Iterator[TimedFrame]:
        self._thread = self._arrivals.start_producer("receive", self._keep_connected)
        last: TimedFrame | None = None
        last_at = offset_s = 0.0
        while True:
            patience_s = TROUBLE_S if last or self._feed.listens else OPEN_S + 1  # a refusal is an error instead
            try:
                arrival = self._arrivals.get(BLACK_EVERY_S if self.trouble else patience_s)
            except TimeoutError:
                self._report((self._lost or "has stalled") if last else "has sent no picture yet")
                if last and not self.lossless:
                    now = time.monotonic()
                    last, last_at = TimedFrame(_black(last.frame), round(last.time_s + now - last_at, 6)), now
                    yield last
                continue
            if arrival is None:
                return
            (frame, time_s), reconnected, frozen = arrival
            now = time.monotonic()
            if last and (reconnected or time_s + offset_s <= last.time_s):
                offset_s = last.time_s + max(now - last_at, 0.001) - time_s
            self._report("is frozen on one picture" if frozen else None)
            last, last_at = TimedFrame(_black(frame) if frozen else frame, round(time_s + offset_s, 6)), now
            yield last

    def _report(self, trouble: str | None) -> None:
        if trouble and not self.trouble:
            logger.warning("%s: %s; %s.", self.name, trouble, "still trying" if self._feed.reconnects else "waiting")
        elif self.trouble and not trouble:
            logger.info("%s: is live.", self.name)
        self.trouble = trouble

    def _keep_connected(self) -> None:
        feed = self._feed
        self._watch, self._retry_at, self._ever_live = FreezeWatch(TROUBLE_S), 0.0, False
        while True:
            try:
                self._pass_frames()
                cause, fatal = "it ended", not (self._ever_live or (feed.listens and feed.reconnects))
            except (av.FFmpegError, VqlaError) as error:
                if isinstance(error, VqlaError) and not (self._ever_live and feed.reconnects):
                    raise
                cause = _cause(error)
                waits = feed.listens and not isinstance(error, OSError)  # such as a port that is taken
                fatal = not (feed.reconnects and (self._ever_live or waits))
            if fatal and not feed.stop.is_set():
                raise VqlaError(f"{self.name}: gives no video ({cause}); {feed.hint}")
            self._lost = f"has gone away ({cause})" if self._ever_live else None
            if not feed.reconnects or feed.stop.wait(RETRY_S):
                return

    def _pass_frames(self) -> None:
        """Those of one connection."""
        with closing(self._feed.frames()) as frames:
            for number, timed in enumerate(frames):
                now, self._ever_live, self._lost = time.monotonic(), True, None
                frozen = not self.lossless and self._watch.is_frozen(timed.frame, now)
                if not self._arrivals.put((timed, number == 0, frozen)):
                    return
                if frozen and self._feed.reconnects and now >= self._retry_at:
                    self._retry_at = now + float(np.clip(now - self._watch.since, *FROZEN_RETRY_S))
                    return


def _cause(error: Exception) -> str:
    if isinstance(error, av.ExitError | av.EOFError):
        return "no answer"
    return str(error.strerror if isinstance(error, av.FFmpegError) else error)  # its whole text holds the address


def _black(like: HostFrame) -> YuvFrame:
    shape = like.planes[0].shape[:2]
    planes = tuple(np.broadcast_to(np.uint8(level), shape) for level in (16, 128, 128))
    return YuvFrame(planes, like.matrix if isinstance(like, YuvFrame) else "bt709", full_range=False)
