"""What the engine returns, and the rule that turns a model's outputs into it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from vqla.errors import VqlaError
from vqla.imaging.boxes import Rectangle
from vqla.model.metadata import NOT_VISIBLE, Question

Status = Literal["ok", "no-signal", "not-surgery"]


@dataclass(frozen=True)
class Answer:
    question: str
    answer: str
    confidence: float
    box_xyxy: tuple[float, float, float, float] | None  # pixels of the source frame


@dataclass(frozen=True)
class Result:
    status: Status
    answers: list[Answer]

    def to_json(self, frame: int, time_s: float | None) -> str:
        answers = [vars(answer) for answer in self.answers]
        return json.dumps({"frame": frame, "time_s": time_s, "status": self.status, "answers": answers})


class Outputs(NamedTuple):
    """A model file's outputs for Q questions."""

    probabilities: np.ndarray  # [Q, A]
    boxes: np.ndarray  # [Q, 4], xyxy in 0..1 of the region of interest
    signal: np.ndarray  # [1]

    @property
    def status(self) -> Status:
        return "ok" if self.signal[0] >= 0.5 else "not-surgery" if self.signal[0] >= 0.25 else "no-signal"


def choose_answers(probabilities: np.ndarray, answers: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the best answers other than not-visible, and of the answers to give.

    A tool is not-visible only if that is more likely than all other answers together. Otherwise doubt about
    what a tool is doing would make it vanish from one question while another still finds it.
    """
    if NOT_VISIBLE not in answers:
        best = probabilities.argmax(-1)
        return best, best
    not_visible = answers.index(NOT_VISIBLE)
    others = probabilities.copy()
    others[..., not_visible] = -1
    best = others.argmax(-1)
    return best, np.where(probabilities[..., not_visible] > 0.5, not_visible, best)


def make_result(outputs: Outputs, roi: Rectangle, questions: Sequence[Question], answers: Sequence[str]) -> Result:
    if outputs.status != "ok":
        return Result(outputs.status, [])
    _, given = choose_answers(outputs.probabilities, answers)
    confidences = outputs.probabilities[np.arange(len(given)), given].tolist()
    boxes = roi.to_pixels(outputs.boxes).round(1).tolist()
    return Result(
        "ok",
        [
            Answer(
                question.text,
                answers[number],
                round(confidence, 4),
                tuple(box) if question.has_box and answers[number] != question.absent else None,
            )
            for question, number, confidence, box in zip(questions, given.tolist(), confidences, boxes, strict=True)
        ],
    )


def check_finite(outputs: Outputs, model: object) -> None:
    if not np.isfinite(outputs.probabilities.sum() + outputs.boxes.sum() + outputs.signal[0]):
        raise VqlaError(f"{model}: the model gave a NaN; export it again, or train it again if that fails")
