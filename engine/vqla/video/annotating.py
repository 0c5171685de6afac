"""Writes answered frames as video: blanked where a patient could show, with the answers drawn on them."""

from collections.abc import Callable

from vqla.imaging.frames import HostFrame, YuvFrame
from vqla.tracking.handover import Answered
from vqla.tracking.video_session import VideoSession, one_eye
from vqla.video.blanking import Blanking, Mask
from vqla.video.overlay import Overlay
from vqla.video.writer import VideoWriter


class Annotator:
    def __init__(
        self,
        open_writer: Callable[[HostFrame], VideoWriter],
        first: Answered,
        video: VideoSession,
        caption: str | None,
        masks: tuple[Mask, ...],
        keep_not_surgery: bool,
    ) -> None:
        assert first.image
        self._stereo, self._overlay = (
            video.stereo,
            Overlay(video.session.reader.description, video.session.questions, caption),
        )
        image = one_eye(first.image, self._stereo)
        height, width = image.planes[0].shape[:2]
        self._blanking = Blanking(width + width % 2, height + height % 2, masks, keep_not_surgery)
        self._writer = open_writer(image)
        self.close = self._writer.close

    def write(self, answered: Answered) -> None:
        assert answered.image
        image = one_eye(answered.image, self._stereo)

        def draw(canvas: YuvFrame) -> None:
            self._blanking.apply(canvas, answered.result.status, answered.roi, image.planes[0].shape)
            self._overlay.draw(canvas, answered.result, image.planes[0].shape)

        self._writer.write(image, answered.time_s, draw)
