"""Answers the frames of one video in turn, and remembers enough of them to keep the answers steady."""

import math
from typing import Any, Literal

import cv2
import numpy as np

from vqla.engine import Session
from vqla.errors import VqlaError
from vqla.imaging.boxes import Rectangle
from vqla.imaging.frames import ColourMatrix, HostFrame, host_frame
from vqla.imaging.preprocessing import crop
from vqla.model.results import Answer, Outputs, Result
from vqla.tracking.smoothing import Smoother
from vqla.tracking.steady_borders import SteadyBorders

Stereo = Literal["side-by-side", "top-bottom"]
STEREO_LAYOUTS: dict[Stereo, tuple[int, int]] = {"side-by-side": (1, 2), "top-bottom": (2, 1)}  # eyes down and across
Inference = tuple[Outputs, Rectangle]

SEEK_S = 1.0  # a longer step in time, or any step back, is a seek
CUT_LEVELS = 16  # the mean change of a thumbnail, in grey levels, that marks a cut
OUTSIDE_S = 0.3  # `not-surgery` outlasts its last frame by this, so that a doubtful view does not blink


class VideoSession:
    """Adds steady borders and smoothing to a session. It serves one video, on one thread at a time.

    With `stereo`, the left or top view is answered, and boxes lie in it.
    """

    def __init__(self, session: Session, *, smooth: bool = True, stereo: Stereo | None = None) -> None:
        if stereo is not None and stereo not in STEREO_LAYOUTS:
            raise VqlaError(f"unknown stereo layout {stereo!r}; use {' or '.join(STEREO_LAYOUTS)}")
        self.session, self.smooth, self.stereo = session, smooth, stereo
        self._smoother = Smoother(session.questions, session.answers)
        self._one_hot = np.eye(len(session.answers), dtype=np.float32)
        self.reset()

    def reset(self) -> None:
        """Forget all earlier frames. Cuts and jumps in time are noticed without this."""
        self._borders = SteadyBorders()
        self.roi = self._borders.roi  # the region of interest within the last frame
        self._thumbnail: np.ndarray | None = None
        self._time_s = self._outside_s = -math.inf

    def __call__(
        self,
        frame: Any,
        *,
        time_s: float,
        pixel_format: str,
        matrix: ColourMatrix | None = None,
        full_range: bool | None = None,
    ) -> Result:
        """As a session's call, for NumPy frames, with the frame's timestamp."""
        return self.answer(host_frame(frame, pixel_format, matrix, full_range), time_s)

    def speculate(self, session: Session, frame: HostFrame) -> Inference:
        """Speculative inference: run a coming frame on any thread, trusting that the borders will stay."""
        frame, borders = one_eye(frame, self.stereo), self._borders
        return session.run(frame, borders.roi if borders.shape == frame.planes[0].shape[:2] else None)

    def answer(self, frame: HostFrame, time_s: float, speculated: Inference | None = None) -> Result:
        """Answer about a frame from `vqla.video`. A `speculated` inference saves time, and never changes the result."""
        check_time(time_s)
        frame = one_eye(frame, self.stereo)
        cut = self._is_cut(frame) or not 0 < time_s - self._time_s <= SEEK_S
        borders = self._borders.after(frame, time_s, cut)
        if cut or borders.roi != self.roi:
            self._smoother.reset()
        outputs, self.roi = (
            speculated if speculated and speculated[1] == borders.roi else self.session.run(frame, borders.roi)
        )
        self._time_s = time_s
        if outputs.status == "ok":  # colour bars and menus say nothing of where the ROI is
            self._borders = borders
        return self._smoothed(outputs, time_s) if self.smooth else self.session.result(outputs, self.roi)

    def _smoothed(self, outputs: Outputs, time_s: float) -> Result:
        if outputs.status != "ok":
            self._smoother.reset()
            self._outside_s = time_s if outputs.status == "not-surgery" else -math.inf
            return Result(outputs.status, [])
        if 0 < time_s - self._outside_s < OUTSIDE_S:
            return Result("not-surgery", [])
        numbers, confidences, boxes = self._smoother(outputs, time_s)
        chosen = self.session.result(Outputs(self._one_hot[numbers], boxes, outputs.signal), self.roi)
        answers = zip(chosen.answers, confidences.tolist(), strict=True)
        return Result("ok", [Answer(it.question, it.answer, round(share, 4), it.box_xyxy) for it, share in answers])

    def _is_cut(self, frame: HostFrame) -> bool:
        plane = frame.planes[0]
        samples = frame.grey(plane[:: max(1, plane.shape[0] // 24), :: max(1, plane.shape[1] // 32)]).astype(np.float32)
        before, self._thumbnail = self._thumbnail, cv2.resize(samples, (8, 6), interpolation=cv2.INTER_AREA)
        return before is None or cv2.norm(before, self._thumbnail, cv2.NORM_L1) > CUT_LEVELS * before.size


def one_eye(frame: HostFrame, stereo: Stereo | None) -> HostFrame:
    if stereo is None:
        return frame
    height, width = (
        -(-side // eyes) for side, eyes in zip(frame.planes[0].shape, STEREO_LAYOUTS[stereo], strict=False)
    )
    return crop(frame, Rectangle(0, 0, width, height))


def check_time(time_s: float) -> None:
    if not math.isfinite(time_s):
        raise VqlaError(f"the frame's time is {time_s}; pass its timestamp in seconds")
