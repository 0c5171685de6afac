"""A live source on show: its newest answered frame, and a timeline that grows."""

import logging

from vqla._util.text import first_line, without_secrets
from vqla._util.threads import LatestSlot, start_thread
from vqla.apps.serve.journal import Journal
from vqla.timeline.samples import Packer
from vqla.timeline.scan import SAMPLES_PER_SECOND
from vqla.tracking.handover import Answered, Handover
from vqla.tracking.video_session import VideoSession
from vqla.video import LiveSource

PIECE_S = 1.0
KEPT_S = 12 * 3600

logger = logging.getLogger("vqla")


class Live:
    """It is answered from the start of the server, whether or not a page shows it."""

    scanned = 1
    rate = None

    def __init__(self, source: LiveSource, video: VideoSession, name: str) -> None:
        self.source = source
        self.journal = Journal(name, Packer(video.session.questions), 0, 0, 1 / SAMPLES_PER_SECOND)
        self.error: str | None = None
        self.viewers: set[LatestSlot[Answered]] = set()  # each gets every answer, and is closed at the end
        self._rows: list[tuple] = []
        self._sample, self._last_s = -1, 0.0
        self._thread = start_thread("live", lambda: self._feed(video), daemon=False)

    def close(self) -> None:
        self.source.close()
        self._thread.join()

    def _feed(self, video: VideoSession) -> None:
        try:
            with Handover(video.session, self._note, smooth=video.smooth, stereo=video.stereo) as handover:
                handover.feed(self.source)
                handover.wait()
            if self._sample >= 0:
                self._add_piece(self._last_s + 1 / float(self.source.rate))
            self.error = f"{self.journal.name}: has ended"
        except Exception as error:  # whatever it is, the page must hear of it
            self.error = without_secrets(first_line(error))
            logger.error("%s", self.error)
        for viewer in self.viewers.copy():
            viewer.close()

    def _add_piece(self, end_s: float) -> None:
        journal = self.journal
        if journal.pieces and journal.pieces[0].end_s < end_s - KEPT_S:
            del journal.pieces[0]
        journal.add(journal.packer.piece(journal.end_s, end_s, self._rows))
        self._rows = []

    def _note(self, answered: Answered) -> None:
        journal, time_s = self.journal, answered.time_s
        if self._sample < 0:
            journal.start_s = journal.end_s = time_s
        if time_s - journal.end_s >= PIECE_S:
            self._add_piece(time_s)
        self._last_s = time_s
        if (sample := int((time_s - journal.start_s) * SAMPLES_PER_SECOND)) != self._sample:
            self._sample = sample
            self._rows.append(
                journal.packer.row(time_s, answered.frame, answered.result, answered.roi, listing=answered.listing)
            )
        for viewer in self.viewers.copy():
            viewer.put(answered)
