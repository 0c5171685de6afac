"""Answers the frames of one video in turn, and remembers enough of them to keep the answers steady."""

import logging
import math
from itertools import count
from typing import Any, cast

import cv2
import numpy as np

from vqla.engine import Session
from vqla.errors import VqlaError
from vqla.imaging.boxes import Rectangle
from vqla.imaging.frames import ColourMatrix, DeviceFrame, Frame, HostFrame, Stereo
from vqla.imaging.preprocessing import crop
from vqla.model.instruments import RawAnswer
from vqla.model.query_answers import Listing
from vqla.model.results import Outputs, Result, Status
from vqla.tracking.phase import PhaseFilter
from vqla.tracking.smoothing import Smoother
from vqla.tracking.steady_borders import SteadyBorders
from vqla.tracking.tracker import Tracker

STEREO_LAYOUTS: dict[Stereo, tuple[int, int]] = {"side-by-side": (1, 2), "top-bottom": (2, 1)}  # eyes down and across
type Inference = tuple[Outputs, Rectangle]

SEEK_S = 1.0  # a longer step in time, or any step back, is a seek
CUT_LEVELS = 16  # the mean change of a thumbnail, in grey levels, that marks a cut
OUTSIDE_S = 0.3  # `not-surgery` outlasts its last frame by this, so that a doubtful view does not blink
SURGERY_S = 1.0  # the time constant of the evidence for `other-surgery`, and how long that lasts before it is logged

logger = logging.getLogger("vqla")


class VideoSession:
    """Adds steady borders, tracks, smoothing and a memory of the phase to a session.

    It serves one video, on one thread at a time. With `stereo`, the left or top view is answered, and boxes lie in it.
    """

    def __init__(self, session: Session, *, smooth: bool = True, stereo: Stereo | None = None) -> None:
        if stereo is not None and stereo not in STEREO_LAYOUTS:
            raise VqlaError(f"unknown stereo layout {stereo!r}; use {' or '.join(STEREO_LAYOUTS)}")
        self.session, self.smooth, self.stereo = session, smooth, stereo
        self._reader, description = session.reader, session.reader.description
        direct = [session.questions[row] for row in self._reader.direct]
        self._smoother = Smoother(direct, session.answers) if direct else None
        self._track_numbers, detector = count(1), description.detector
        self._tracker = Tracker(detector, iter(self._next_track, None), smooth) if detector else None
        self._phase_rows = [row for row, question in enumerate(session.questions) if question.kind == "phase"]
        self._phase = PhaseFilter(description.workflow) if description.workflow and self._phase_rows else None
        self._warned = False
        self.reset()

    def asking(self, session: Session) -> "VideoSession":
        """One for other questions about the same video, which reuses none of this one's track numbers."""
        video = VideoSession(session, smooth=self.smooth, stereo=self.stereo)
        video._track_numbers = self._track_numbers
        return video

    def reset(self) -> None:
        """Forget all earlier frames. Cuts and jumps in time are noticed without this."""
        self._borders = SteadyBorders()
        self.roi = self._borders.roi  # the region of interest within the last frame
        self.overlay: np.ndarray | None = None  # and the model's map of the panels and insets in it
        self.listing: Listing | None = None  # from which its answers about tools were read
        self._thumbnail: np.ndarray | None = None
        self._time_s = self._outside_s = -math.inf
        self.phase_evidence: np.ndarray | None = None  # of the last frame, for those who can look both ways
        self._surgery_evidence: np.ndarray | None = None
        self._other_since_s = math.inf
        if self._phase:
            self._phase.reset()

    def __call__(
        self,
        frame: Any,
        *,
        time_s: float,
        pixel_format: str,
        matrix: ColourMatrix | None = None,
        full_range: bool | None = None,
    ) -> Result:
        """As a session's call, with the frame's timestamp."""
        return self.answer(self.session.wrap(frame, pixel_format, matrix, full_range), time_s)

    def speculate(self, session: Session, frame: HostFrame) -> Inference:
        """Speculative inference: run a coming frame on any thread, trusting that the borders will stay."""
        frame, borders = one_eye(frame, self.stereo), self._borders
        return session.run(frame, borders.roi if borders.shape == frame.shape else None)

    def answer(self, frame: Frame, time_s: float, speculated: Inference | None = None) -> Result:
        """Answer about a frame from `vqla.video`. A `speculated` inference saves time, and never changes the result."""
        check_time(time_s)
        frame = one_eye(frame, self.stereo)
        thumbnail = self._thumbnail_of(frame, self.roi)
        cut = _differ(self._thumbnail, thumbnail) or not 0 < time_s - self._time_s <= SEEK_S
        if (borders := self._borders).is_due(frame.shape, time_s, cut):
            borders = borders.after(self.session.sample(frame, Rectangle(0, 0, *frame.shape[::-1])), time_s, cut)
        self._thumbnail = thumbnail if borders.roi == self.roi else self._thumbnail_of(frame, borders.roi)
        if cut or borders.roi != self.roi:
            self._forget_boxes()
        outputs, self.roi = (
            speculated if speculated and speculated[1] == borders.roi else self.session.run(frame, borders.roi)
        )
        self.overlay, self.listing = outputs.overlay, None
        step_s, self._time_s, self.phase_evidence = time_s - self._time_s, time_s, None
        if outputs.status == "ok":  # colour bars and menus say nothing of where the ROI is
            self._borders = borders
        status = self._status(outputs, time_s, step_s)
        return self._result(outputs, time_s) if status == "ok" else self._reader.unanswered(status)

    def _next_track(self) -> int:
        return next(self._track_numbers)

    def _forget_boxes(self) -> None:
        if self._smoother:
            self._smoother.reset()
        if self._tracker:
            self._tracker.reset()

    def _status(self, outputs: Outputs, time_s: float, step_s: float) -> Status:
        if outputs.status != "ok":
            if self._smoother:
                self._smoother.reset()
            self._outside_s = time_s if outputs.status == "not-surgery" and self.smooth else -math.inf
            return outputs.status
        if 0 < time_s - self._outside_s < OUTSIDE_S:
            return "not-surgery"
        if not (instruments := self._reader.instruments) or outputs.detections is None:
            return "ok"
        evidence = instruments.surgery_evidence(outputs.detections)
        if self.smooth and self._surgery_evidence is not None and 0 < step_s <= SEEK_S:
            evidence += (self._surgery_evidence - evidence) * math.exp(-step_s / SURGERY_S)
        self._surgery_evidence, is_other = evidence, instruments.is_other_surgery(evidence)
        self._other_since_s = min(self._other_since_s, time_s) if is_other else math.inf
        if time_s - self._other_since_s >= SURGERY_S and not self._warned:
            self._warned = True
            logger.warning("From %.1f s, %s.", self._other_since_s, instruments.detector.other_surgery_hint)
        return "other-surgery" if is_other else "ok"

    def _result(self, outputs: Outputs, time_s: float) -> Result:
        reader = self._reader
        if self._tracker and outputs.detections is not None:
            self.listing = Listing(*self._tracker(outputs.detections, time_s))
        if self.smooth and self._smoother:
            own = Outputs(outputs.probabilities[reader.direct], outputs.boxes[reader.direct], outputs.signal)
            steady = zip(reader.direct, *(part.tolist() for part in self._smoother(own, time_s)), strict=True)
            direct = {
                row: RawAnswer(
                    self.session.answers[number],
                    share,
                    box,
                    reader.stage_shares(outputs, row) if row in reader.stage_checks else {},
                )
                for row, number, share, box in steady
            }
        else:
            direct = reader.direct_answers(outputs)
        if self._phase:
            phases = self.session.questions[self._phase_rows[0]].answers
            probabilities = outputs.probabilities[self._phase_rows[0], list(map(self.session.answers.index, phases))]
            visibility = reader.instruments.visibility(self.listing.rows) if reader.instruments and self.listing else {}
            self.phase_evidence = self._phase.evidence(probabilities, visibility)
            if self.smooth:
                belief = self._phase(self.phase_evidence, time_s)
                direct |= dict.fromkeys(
                    self._phase_rows,
                    RawAnswer(
                        phases[belief.argmax()],
                        float(belief.max()),
                        None,
                        dict(zip(phases, belief.tolist(), strict=True)),
                    ),
                )
        return reader.result(direct, self.listing, self.roi)

    def _thumbnail_of(self, frame: Frame, roi: Rectangle) -> np.ndarray | None:
        """Of the ROI alone, since borders would hide a cut."""
        if not (roi.top < roi.bottom <= frame.shape[0] and roi.left < roi.right <= frame.shape[1]):
            return None
        small = self.session.sample(
            frame, roi, (max(1, (roi.bottom - roi.top) // 24), max(1, (roi.right - roi.left) // 32))
        )
        return cv2.resize(small.grey(small.planes[0]).astype(np.float32), (8, 6), interpolation=cv2.INTER_AREA)


def _differ(before: np.ndarray | None, after: np.ndarray | None) -> bool:
    return before is None or after is None or cv2.norm(before, after, cv2.NORM_L1) > CUT_LEVELS * before.size


def one_eye[Eye: Frame](frame: Eye, stereo: Stereo | None) -> Eye:
    if stereo is None:
        return frame
    height, width = (-(-side // eyes) for side, eyes in zip(frame.shape, STEREO_LAYOUTS[stereo], strict=True))
    eye = (
        frame.top_left(height, width) if isinstance(frame, DeviceFrame) else crop(frame, Rectangle(0, 0, width, height))
    )
    return cast(Eye, eye)


def check_time(time_s: float) -> None:
    if not math.isfinite(time_s):
        raise VqlaError(f"the frame's time is {time_s}; pass its timestamp in seconds")
