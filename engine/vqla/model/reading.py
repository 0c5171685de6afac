"""Turns a model's outputs into a result."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from vqla.imaging.boxes import Rectangle
from vqla.model.instruments import Instrument, InstrumentList, RawAnswer
from vqla.model.metadata import Description, Question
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

    def read(self, outputs: Outputs, roi: Rectangle) -> Result:
        """For one frame on its own."""
        if (status := self.status(outputs)) != "ok":
            return self.unanswered(status)
        if not self.instruments or outputs.detections is None:
            return self.result(self.direct_answers(outputs), [], {}, roi)
        listed, visibility = (
            self.instruments.listed(outputs.detections),
            self.instruments.visibility(outputs.detections),
        )
        return self.result(self.direct_answers(outputs), listed, visibility, roi)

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
        return {row: RawAnswer(answers[number], confidence, box) for row, number, confidence, box in rows}

    def result(
        self, direct: dict[int, RawAnswer], listed: Sequence[Instrument], visibility: dict[str, float], roi: Rectangle
    ) -> Result:
        left, top, width, height = roi.left, roi.top, roi.right - roi.left, roi.bottom - roi.top

        def in_pixels(fractions: Sequence[float]) -> Any:
            return tuple(
                round((it * height + top if place % 2 else it * width + left) * 10) / 10
                for place, it in enumerate(fractions)
            )

        tools, answers = None, []
        if self.instruments:
            self.instruments.name(listed)
            tools = [
                Tool(it.name, _rounded(it.confidence), in_pixels(it.row[:4]), in_pixels(it.tip), it.track)
                for it in listed
            ]
        for row, question in enumerate(self.questions):
            raw = (
                self.instruments.answer(question, listed, visibility)
                if self.instruments and row not in direct
                else direct[row]
            )
            box = in_pixels(raw.box) if raw.box and question.has_box and raw.answer != question.absent else None
            answers.append(Answer(question.text, raw.answer, _rounded(raw.confidence), box))
        return Result("ok", answers, tools)


def _rounded(confidence: float) -> float:
    return round(confidence * 10_000) / 10_000
