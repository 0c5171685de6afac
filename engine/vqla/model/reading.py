"""Turns a model's outputs into a result."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from vqla.imaging.boxes import Rectangle
from vqla.model.instruments import InstrumentList, RawAnswer
from vqla.model.metadata import NO, YES, Description, Question
from vqla.model.queries import Query
from vqla.model.query_answers import Listing, QueryAnswers
from vqla.model.results import Answer, Outputs, Result, Status, Tool, choose_answers


class ResultReader:
    """Answers about tools come from the list of instruments, if the model has one. The rest are direct."""

    def __init__(
        self, description: Description, questions: Sequence[Question], in_use: Collection[str] | None = None
    ) -> None:
        self.description, self.questions = description, questions
        self.instruments = InstrumentList(description, in_use) if description.detector else None
        self.direct = [
            row for row, it in enumerate(questions) if not (self.instruments and self.instruments.covers(it))
        ]
        queries = {row: it for row, it in enumerate(questions) if isinstance(it, Query)}
        self.stage_checks = {row: it.stage for row, it in queries.items() if it.stage}
        self._has_queries = len(queries) > len(self.stage_checks)

    def read(self, outputs: Outputs, roi: Rectangle) -> Result:
        """For one frame on its own."""
        if (status := self.status(outputs)) != "ok":
            return self.unanswered(status)
        return self.result(self.direct_answers(outputs), self.listing(outputs.detections), roi)

    def listing(self, detections: np.ndarray | None) -> Listing | None:
        if self.instruments is None or detections is None:
            return None
        return Listing(self.instruments.listed(detections), detections)

    def status(self, outputs: Outputs) -> Status:
        if outputs.status == "ok" and self.instruments and outputs.detections is not None:
            evidence = self.instruments.surgery_evidence(outputs.detections)
            return "other-surgery" if self.instruments.is_other_surgery(evidence) else "ok"
        return outputs.status

    def unanswered(self, status: Status) -> Result:
        return Result(status, [], [] if self.instruments else None)

    def direct_answers(self, outputs: Outputs) -> dict[int, RawAnswer]:
        """By the question's place."""
        if not self.direct:
            return {}
        probabilities, answers = outputs.probabilities[self.direct], self.description.answers
        _, given = choose_answers(probabilities, answers)
        confidences = probabilities[np.arange(len(given)), given].tolist()
        rows = zip(self.direct, given.tolist(), confidences, outputs.boxes[self.direct].tolist(), strict=True)
        return {
            row: RawAnswer(
                answers[number], confidence, box, self.stage_shares(outputs, row) if row in self.stage_checks else {}
            )
            for row, number, confidence, box in rows
        }

    def stage_shares(self, outputs: Outputs, row: int) -> dict[str, float]:
        return dict(zip(self.description.answers, outputs.probabilities[row].tolist(), strict=True))

    def result(self, direct: dict[int, RawAnswer], listing: Listing | None, roi: Rectangle) -> Result:
        left, top, width, height = roi.left, roi.top, roi.right - roi.left, roi.bottom - roi.top

        def in_pixels(fractions: Sequence[float]) -> Any:
            return tuple(
                round((it * height + top if place % 2 else it * width + left) * 10) / 10
                for place, it in enumerate(fractions)
            )

        tools, answers, raws = None, [], dict(direct)
        if (rule := self.instruments) and listing:
            rule.name(listed := listing.instruments)
            tools = [
                Tool(it.name, _rounded(it.confidence), in_pixels(it.row[:4]), in_pixels(it.tip), it.track)
                for it in listed
            ]
            visibility, queried = (
                rule.visibility(listing.rows),
                QueryAnswers(rule, listing) if self._has_queries else None,
            )
            for row, it in enumerate(self.questions):
                if row not in direct:
                    raws[row] = (
                        queried(it) if queried and isinstance(it, Query) else rule.answer(it, listed, visibility)
                    )
        for row, question in enumerate(self.questions):
            raw = _is_it(self.stage_checks[row], raws[row]) if row in self.stage_checks else raws[row]
            box = in_pixels(raw.box) if raw.box and question.has_box and raw.answer != question.absent else None
            answers.append(Answer(question.text, raw.answer, _rounded(raw.confidence), box))
        return Result("ok", answers, tools)


def _is_it(stage: str, best: RawAnswer) -> RawAnswer:
    if best.answer == stage:
        return RawAnswer(YES, best.confidence, None)
    return RawAnswer(NO, max(best.confidence, 1 - best.shares.get(stage, 1)), None)


def _rounded(confidence: float) -> float:
    return round(confidence * 10_000) / 10_000
