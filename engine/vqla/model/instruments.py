"""The list of instruments, and the one rule by which every answer about a tool is read from it."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from vqla.model.metadata import (
    FIRST_CLASS_COLUMN,
    NO_TOOLS,
    QUADRANTS,
    UNKNOWN_TOOL,
    YES,
    Description,
    Question,
)

SCORE = FIRST_CLASS_COLUMN - 1
NOT_IN_USE = 0.01  # the prior odds of a tool that is said not to be in use; a sure one is `unknown`, not misnamed
BENEFIT_OF_DOUBT = 0.05  # of an instrument of the model's own kind, so that faded evidence decides nothing
LEAD = 0.2  # the share by which an answer must beat the one that is shown, on video


class RawAnswer(NamedTuple):
    answer: str
    confidence: float
    box: Sequence[float] | None  # in 0..1 of the ROI


@dataclass
class Instrument:
    row: list[float]  # of `detections`
    track: int | None = None
    shown: dict[object, int] = field(default_factory=dict)  # its earlier choices, which a track keeps
    name: str = UNKNOWN_TOOL
    confidence: float = 0.0
    tip: Sequence[float] = ()


class InstrumentList:
    """`in_use` limits the names that are given."""

    def __init__(self, description: Description, in_use: Collection[str] | None = None) -> None:
        assert description.detector
        self.detector = detector = description.detector
        self._names = [name for name in detector.tools if in_use is None or name in in_use]
        self._classes = slice(FIRST_CLASS_COLUMN, FIRST_CLASS_COLUMN + len(detector.classes))
        self._columns = [detector.classes.index(name) for name in self._names]
        self._prior = np.array([1 if in_use is None or name in in_use else NOT_IN_USE for name in detector.classes])
        self._is_other = np.array([name in detector.other_surgery for name in detector.classes], float)
        self._attributes, start = {}, self._classes.stop
        for question in filter(detector.is_attribute, description.questions):
            self._attributes[question.text] = slice(start, start := start + len(question.present_answers))

    def covers(self, question: Question) -> bool:
        return question.kind == "tools" or question.subject in self.detector.classes

    def listed(self, rows: np.ndarray) -> list[Instrument]:
        """Those of one frame on its own, the surest first."""
        return [Instrument(row) for row in rows.tolist() if row[SCORE] >= self.detector.threshold]

    def surgery_evidence(self, rows: np.ndarray) -> np.ndarray:
        """How many instruments of another kind of surgery are in view, and how many in all."""
        scores = rows[:, SCORE] * (rows[:, SCORE] >= self.detector.threshold)
        return np.array([scores @ rows[:, self._classes] @ self._is_other, scores.sum()])

    def is_other_surgery(self, evidence: np.ndarray) -> bool:
        return bool(evidence[0] > self.detector.other_surgery_threshold * (evidence[1] + BENEFIT_OF_DOUBT))

    def class_probabilities(self, rows: np.ndarray) -> np.ndarray:
        """[N, names]. What they lack of 1 belongs to tools that are not in use."""
        weighted = rows[:, self._classes] * self._prior
        return (weighted / np.maximum(weighted.sum(axis=1, keepdims=True), 1e-12))[:, self._columns]

    def name(self, instruments: Sequence[Instrument]) -> None:
        """Give each its one name, its confidence and its tip."""
        if not instruments:
            return
        rows = self.class_probabilities(np.array([instrument.row for instrument in instruments])).tolist()
        for instrument, probabilities in zip(instruments, rows, strict=True):
            row, best = instrument.row, _steady_choice(probabilities, instrument.shown, "name")
            is_named = probabilities[best] >= self.detector.naming_threshold
            instrument.name = self._names[best] if is_named else UNKNOWN_TOOL
            instrument.confidence = row[SCORE] * (probabilities[best] if is_named else 1)
            has_tip = self._names[best] in self.detector.tip_classes
            tip = row[4:6] if has_tip else [(row[0] + row[2]) / 2, (row[1] + row[3]) / 2]
            instrument.tip = [min(max(tip[axis], row[axis]), row[axis + 2]) for axis in range(2)]

    def visibility(self, rows: np.ndarray) -> dict[str, float]:
        """The probability that each tool is in view. Detections under the threshold count too."""
        missing = (1 - rows[:, SCORE, None] * self.class_probabilities(rows)).prod(axis=0).clip(1e-6, 1 - 1e-6)
        odds = ((1 - missing) / missing) ** self.detector.visible_scale * math.exp(self.detector.visible_shift)
        return dict(zip(self._names, (odds / (1 + odds)).tolist(), strict=True))

    def answer(self, question: Question, instruments: Sequence[Instrument], visibility: dict[str, float]) -> RawAnswer:
        """With several of a tool in view, it is about the first."""
        if question.kind == "tools":
            names = {instrument.name for instrument in instruments}
            confidence = math.prod(share if name in names else 1 - share for name, share in visibility.items())
            return RawAnswer(", ".join(sorted(names)) or NO_TOOLS, confidence, None)
        visible = visibility.get(str(question.subject), 0.0)
        for instrument in instruments:
            if instrument.name == question.subject:
                return self.answer_about(question, instrument, visible)
        return RawAnswer(question.absent, 1 - visible, None)

    def answer_about(self, question: Question, instrument: Instrument, visible: float) -> RawAnswer:
        box = instrument.row[:4]
        if question.kind == "presence":
            return RawAnswer(YES, visible, box)
        if question.from_box:
            across, down = ((box[axis] + box[axis + 2] - 1) / 2 for axis in range(2))
            sure = [1 / (1 + math.exp(-self.detector.quadrant_scale * abs(offset))) for offset in (across, down)]
            return RawAnswer(QUADRANTS[(across >= 0) + 2 * (down >= 0)], visible * sure[0] * sure[1], box)
        probabilities = instrument.row[self._attributes[question.text]]
        best = _steady_choice(probabilities, instrument.shown, question.text)
        return RawAnswer(question.present_answers[best], visible * probabilities[best], box)


def _steady_choice(probabilities: list[float], shown: dict[object, int], key: object) -> int:
    best = probabilities.index(max(probabilities))
    if key not in shown or probabilities[shown[key]] < (1 - LEAD) * probabilities[best]:
        shown[key] = best
    return shown[key]
