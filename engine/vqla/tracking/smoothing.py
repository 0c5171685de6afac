"""Steadies direct answers from frame to frame. It looks only back, and counts in seconds, not frames."""

import math
from collections.abc import Sequence

import numpy as np

from vqla.imaging.boxes import iou
from vqla.model.metadata import Question
from vqla.model.results import Outputs

ANSWER_S = 0.08  # the time constant of probabilities
STILL_BOX_S = 0.1  # and of a box at rest; a moving box follows more closely
HALVING_SPEED = 0.12  # ROIs a second, at which a box's time constant is halved
SPEED_S = 0.1  # the time constant of that speed
LEAD = 0.2  # of probability, that an answer needs over the one that is shown
SAME_TOOL_IOU = 0.5
HOLD_S = 0.15  # how long a tool is kept while the model points at another of its kind


def box_share(speeds: np.ndarray, step_s: float) -> np.ndarray:
    """How far a box moves towards its new place: further when it is fast, as in the One Euro filter."""
    return -np.expm1(-step_s / STILL_BOX_S * (1 + np.abs(speeds).mean(axis=-1) / HALVING_SPEED))


class Smoother:
    """Follows one tool for each question. When the model points elsewhere, the box stays or jumps; it never blends."""

    def __init__(self, questions: Sequence[Question], answers: Sequence[str]) -> None:
        self._is_absent = np.array([[answer == question.absent for answer in answers] for question in questions])
        self._absent = self._is_absent.argmax(axis=1)
        self._has_box = np.array([question.has_box for question in questions])
        self._rows = np.arange(len(questions))
        self.reset()

    def reset(self) -> None:
        self._time_s: float | None = None

    def __call__(self, outputs: Outputs, time_s: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each question: the number of its answer, that answer's probability, and its box. Time must advance."""
        absence = (outputs.probabilities * self._is_absent).sum(axis=1)
        # What the answer is if the tool is there. Presence is kept apart, as it is the same for two of a kind.
        present = outputs.probabilities * ~self._is_absent
        present /= np.maximum(present.sum(axis=1, keepdims=True), 1e-12)
        if self._time_s is None:
            self._start(absence, present, outputs.boxes, time_s)
        else:
            self._advance(absence, present, outputs.boxes, time_s, time_s - self._time_s)
        self._time_s = time_s
        confidences = np.where(self._gone, self._absence, (1 - self._absence) * self._present[self._rows, self._best])
        return np.where(self._gone, self._absent, self._best), confidences, self._boxes

    def _start(self, absence: np.ndarray, present: np.ndarray, boxes: np.ndarray, time_s: float) -> None:
        self._absence, self._gone = absence, absence > 0.5
        self._present, self._best = present, present.argmax(axis=1)
        self._boxes, self._speeds = boxes, np.zeros_like(boxes)
        self._raw = self._former = boxes  # the model's last box for this tool, and for the one followed before
        self._seen_s = np.where(self._gone, -np.inf, time_s)
        self._settled = ~self._gone

    def _advance(
        self, absence: np.ndarray, present: np.ndarray, boxes: np.ndarray, time_s: float, step_s: float
    ) -> None:
        seen = absence <= 0.5  # otherwise the box means nothing
        alike = (iou(boxes, self._raw) >= SAME_TOOL_IOU) | ~self._has_box
        same = seen & alike & (~self._gone | (self._seen_s == self._time_s))
        # A tool that moves too fast to overlap itself never settles, and is followed without delay.
        new = seen & ~same & (self._gone | ~self._settled | (time_s - self._seen_s > HOLD_S))

        share = -math.expm1(-step_s / ANSWER_S)
        self._absence = self._absence + share * (absence - self._absence)
        self._gone = self._absence > np.where(self._gone, 0.5, 0.5 + LEAD / 2)
        self._present = self._present + (share * same + new)[:, None] * (present - self._present)
        best = self._present.argmax(axis=1)
        lead = self._present[self._rows, best] - self._present[self._rows, self._best]
        self._best = np.where(new | (lead > LEAD * self._present[self._rows, best]), best, self._best)

        speeds = self._speeds - math.expm1(-step_s / SPEED_S) * ((boxes - self._raw) / step_s - self._speeds)
        self._speeds = np.where(same[:, None], speeds, self._speeds * ~new[:, None])
        self._boxes = self._boxes + (box_share(self._speeds, step_s) * same + new)[:, None] * (boxes - self._boxes)

        if new.any():
            self._settled = np.where(new, iou(boxes, self._former) >= SAME_TOOL_IOU, self._settled)
            self._former = np.where(new[:, None], self._raw, self._former)
        self._settled = self._settled | same
        self._raw = np.where((same | new)[:, None], boxes, self._raw)
        self._seen_s = np.where(same | new, time_s, self._seen_s)
