"""A live source on show: its newest answered frame, and a timeline that grows."""

import logging
import threading
from collections.abc import Callable

from vqla.errors import first_line, without_secrets
from vqla.handover import Answered, Handover
from vqla.replay.journal import Journal
from vqla.timeline.scan import SAMPLES_PER_SECOND
from vqla.video import LiveSource
from vqla.video_session import VideoSession

PIECE_S = 1.0
KEPT_S = 12 * 3600

logger = logging.getLogger("vqla")


class Live:
    """It is answered from the start of the server, whether or not a page shows it."""

    scanned = 1
    rate = None

    def __init__(self, source: LiveSource, video: VideoSession) -> None:
        self.source = source
        self.journal = Journal(source.name, video.session.questions, 0, 0, 1 / SAMPLES_PER_SECOND)
        self.latest: Answered | None = None
        self.error: str | None = None
        self.listeners: set[Callable[[], object]] = set()  # called, on another thread, at each answer and at the end
        self._rows: list[tuple] = []
        self._sample = -1
        self._thread = threading.Thread(target=self._feed, args=(video,), name="vqla-live")
        self._thread.start()

    def close(self) -> None:
        self.source.close()
        self._thread.join()

    def _feed(self, video: VideoSession) -> None:
        try:
            with Handover(video.session, self._note, smooth=video.smooth, stereo=video.stereo) as handover:
                for frame, time_s in self.source:
                    handover.submit_frame(frame, time_s)
            self.error = f"{self.source.name}: has ended"
        except Exception as error:  # whatever it is, the page must hear of it
            self.error = without_secrets(first_line(error))
            logger.error("%s", self.error)
        self._announce()

    def _note(self, answered: Answered) -> None:
        journal, time_s = self.journal, answered.time_s
        if self.latest is None:
            journal.start_s = journal.end_s = time_s
        if time_s - journal.end_s >= PIECE_S:
            if journal.pieces and journal.pieces[0].end_s < time_s - KEPT_S:
                del journal.pieces[0]
            journal.add(journal.packer.piece(journal.end_s, time_s, self._rows))
            self._rows = []
        if (sample := int((time_s - journal.start_s) * SAMPLES_PER_SECOND)) != self._sample:
            self._sample = sample
            self._rows.append(journal.packer.row(time_s, answered.frame, answered.result))
        self.latest = answered
        self._announce()

    def _announce(self) -> None:
        for listener in list(self.listeners):
            listener()
