"""Answers one peer's frames, through a hand-over of its own."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import starmap

from vqla.apps.igtl import messages
from vqla.apps.igtl.peer import LAST_WORDS_S, Peer
from vqla.engine import Session
from vqla.errors import VqlaError
from vqla.imaging.frames import Stereo, TimedFrame
from vqla.tracking.handover import Answered, Handover

QUIET_S = 1.0  # an image that has not come for this long has stopped
MAX_REPORTS = 32  # different complaints about one peer that are logged

logger = logging.getLogger("vqla")

type Publish = Callable[[bytes], None]


@dataclass(frozen=True)
class Options:
    device: str | None
    bgr: bool
    smooth: bool
    stereo: Stereo | None


class Answering:
    """`viewers` get the answers in place of the peer. They cannot see that its frames have stopped, and are told."""

    def __init__(self, peer: Peer, session: Session, options: Options, viewers: Publish | None = None) -> None:
        self._peer, self._options, self._viewers = peer, options, viewers
        self._handover = Handover(session, self._publish, smooth=options.smooth, stereo=options.stereo)
        self._no_signal = session.reader.unanswered("no-signal")
        self._device = options.device
        self._last_image = -math.inf
        self._viewers_have_answers = False
        self._reported: set[str] = set()

    def run(self, check_running: Callable[[], None]) -> None:
        """Until the peer leaves, or `check_running` raises."""

        def tick() -> None:
            check_running()
            self._handover.latest()  # raises the model's errors
            if self._is_quiet() and self._handover.wait(0):
                self._clear_viewers()

        try:
            with self._handover:
                self._handover.feed(filter(None, starmap(self._frame_of, self._peer.images(tick))))
                self._handover.wait(LAST_WORDS_S)  # a peer that has finished sending may still be reading
        finally:
            self._clear_viewers()

    def _frame_of(self, header: messages.Header, body: memoryview) -> TimedFrame | None:
        if header.device != self._device and (self._options.device or not self._is_quiet()):
            self._report(f"{header.device!r} is skipped for {self._device!r}; choose the image with --device")
            return None
        try:
            image = messages.read_image(header, body, self._options.bgr)
        except VqlaError as error:
            self._report(text := f"{header.device!r} cannot be answered: {error}")
            if not self._viewers:
                self._peer.post("error", messages.error_message(text, header.stamp))
            return None
        self._device, self._last_image = header.device, time.monotonic()
        self._viewers_have_answers = True
        return TimedFrame(image, header.stamp / messages.TICKS_A_SECOND)

    def _publish(self, answered: Answered) -> None:
        assert isinstance(answered.image, messages.ImageFrame)
        packed = messages.answer_messages(answered.result, answered.frame, answered.image)
        if self._viewers:
            self._viewers(packed)
        else:
            self._peer.post("answers", packed)

    def _is_quiet(self) -> bool:
        return time.monotonic() - self._last_image > QUIET_S

    def _clear_viewers(self) -> None:
        if self._viewers and self._viewers_have_answers:
            self._viewers(messages.no_signal_messages(self._no_signal, self._handover.submitted))
            self._viewers_have_answers = False

    def _report(self, text: str) -> None:
        if text not in self._reported and len(self._reported) < MAX_REPORTS:
            self._reported.add(text)
            logger.warning("%s: %s", self._peer.name, text)
