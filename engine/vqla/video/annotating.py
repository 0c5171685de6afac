"""Writes answered frames as video: blanked where a patient could show, with the answers drawn on them."""

from collections.abc import Callable
from contextlib import closing

from vqla.imaging.frames import HostFrame, YuvFrame
from vqla.tracking.handover import Answered
from vqla.tracking.video_session import VideoSession, one_eye
from vqla.video.blanking import Privacy, blank, fill
from vqla.video.overlay import Overlay
from vqla.video.screening import Screened, Screening
from vqla.video.writer import VideoWriter


class Annotator:
    def __init__(
        self,
        open_writer: Callable[[HostFrame], VideoWriter],
        first: Answered,
        video: VideoSession,
        caption: str | None,
        privacy: Privacy,
    ) -> None:
        assert first.image
        self._reader, self._stereo = video.session.reader, video.stereo
        self._overlay = Overlay(self._reader.description, video.session.questions, caption)
        self._screening = None if privacy.keep_all else Screening(self._reader.description, privacy.keep_not_surgery)
        image = one_eye(first.image, self._stereo)
        height, width = image.planes[0].shape[:2]
        self._masks = [mask.within(width + width % 2, height + height % 2) for mask in privacy.masks]
        self._writer = open_writer(image)

    def write(self, answered: Answered) -> None:
        assert answered.image
        image = one_eye(answered.image, self._stereo)
        whole = [Screened(answered, image, answered.result.status, [])]
        for screened in self._screening.push(answered, image) if self._screening else whole:
            self._encode(screened)

    def close(self) -> None:
        with closing(self._writer):
            for screened in self._screening.flush() if self._screening else ():
                self._encode(screened)

    def _encode(self, screened: Screened) -> None:
        result = screened.answered.result if screened.hidden is not None else self._reader.unanswered(screened.status)

        def draw(canvas: YuvFrame) -> None:
            if self._screening:
                blank(canvas, screened)
            for mask in self._masks:
                fill(canvas, mask)
            self._overlay.draw(canvas, result, screened.image.planes[0].shape)

        self._writer.write(screened.image, screened.answered.time_s, draw)
