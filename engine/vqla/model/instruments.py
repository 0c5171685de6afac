"""The list of instruments, and the one rule by which every answer about a tool is read from it."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from vqla.model.metadata import (
    FIRST_CLASS_COLUMN,
    NO_TOOLS,
    UNKNOWN_TOOL,
    YES,
    Description,
    Question,
)
from vqla.model.queries import Query, quadrant

SCORE = FIRST_CLASS_COLUMN - 1
NOT_IN_USE = 0.01  # the prior odds of a tool that is said not to be in use; a sure one is `unknown`, not misnamed
BENEFIT_OF_DOUBT = 0.05  # of an instrument of the model's own kind, so that faded evidence decides nothing
LEAD = 0.2  # the share by which an answer must beat the one that is shown, on video


class RawAnswer(NamedTuple):
    answer: str
    confidence: float
    box: Sequence[float] | None  # in 0..1 of the ROI
    shares: Mapping[str, float] = {}  # of all stages, for a question about one of them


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
        self._attributes: dict[tuple[str | None, str], tuple[tuple[str, ...], slice]] = {}
        start = self._classes.stop
        for question in filter(detector.is_attribute, description.questions):
            columns = slice(start, start := start + len(question.present_answers))
            self._attributes[question.subject, question.kind] = question.present_answers, columns

    def covers(self, question: Question) -> bool:
        if isinstance(question, Query):
            return not question.stage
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
        return dict(zip(self._names, self.calibrated(1 - missing).tolist(), strict=True))

    def calibrated(self, share: Any) -> Any:
        """From the probability of being boxed rightly to that of being there at all."""
        odds = (share / (1 - share + 1e-12)) ** self.detector.visible_scale * math.exp(self.detector.visible_shift)
        return odds / (1 + odds)

    def name_probabilities(self, instrument: Instrument) -> dict[str, float]:
        return dict(zip(self._names, self.class_probabilities(np.array([instrument.row]))[0].tolist(), strict=True))

    def attribute_probabilities(self, instrument: Instrument, kind: str, name: str | None = None) -> dict[str, float]:
        """Of its states or its targets. Empty if its tool has none."""
        answers, columns = self._attributes.get((name or instrument.name, kind), ((), slice(0, 0)))
        return dict(zip(answers, instrument.row[columns.start : columns.stop], strict=True))

    def attribute(self, instrument: Instrument, kind: str, name: str | None = None) -> str | None:
        shares = self.attribute_probabilities(instrument, kind, name)
        key = name or instrument.name, kind
        return list(shares)[_steady_choice(list(shares.values()), instrument.shown, key)] if shares else None

    def on_that_side(self, offset: float) -> float:
        return (1 + math.tanh(self.detector.quadrant_scale * offset / 2)) / 2

    def in_its_quadrant(self, box: Sequence[float]) -> float:
        return math.prod(self.on_that_side(abs(box[axis] + box[axis + 2] - 1) / 2) for axis in range(2))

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
            return RawAnswer(quadrant(box), visible * self.in_its_quadrant(box), box)
        best = str(self.attribute(instrument, question.kind, question.subject))
        return RawAnswer(
            best, visible * self.attribute_probabilities(instrument, question.kind, question.subject)[best], box
        )


def _steady_choice(probabilities: list[float], shown: dict[object, int], key: object) -> int:
    best = probabilities.index(max(probabilities))
    if key not in shown or probabilities[shown[key]] < (1 - LEAD) * probabilities[best]:
        shown[key] = best
    return shown[key]
