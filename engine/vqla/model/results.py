"""What the engine returns, and the model's outputs that it comes from."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from vqla.errors import VqlaError
from vqla.model.metadata import NOT_VISIBLE

Status = Literal["ok", "no-signal", "not-surgery", "other-surgery"]
type Corners = tuple[float, float, float, float]


@dataclass(frozen=True)
class Answer:
    question: str
    answer: str
    confidence: float
    box_xyxy: Corners | None  # pixels of the source frame


@dataclass(frozen=True)
class Tool:
    """An instrument in view."""

    name: str  # one of the model's tools, or `unknown`
    confidence: float
    box_xyxy: Corners
    tip_xy: tuple[float, float]
    track: int | None = None  # stays with it through a video


@dataclass(frozen=True)
class Result:
    status: Status
    answers: list[Answer]
    tools: list[Tool] | None = None  # None from a model that lists no instruments

    def to_json(self, frame: int, time_s: float | None, **more: str) -> str:
        line = {"frame": frame, "time_s": time_s, "status": self.status, "answers": self.answers, "tools": self.tools}
        return json.dumps(line | more, default=vars)


class Outputs(NamedTuple):
    """A model file's outputs for Q questions."""

    probabilities: np.ndarray  # [Q, A]
    boxes: np.ndarray  # [Q, 4], xyxy in 0..1 of the region of interest
    signal: np.ndarray  # [1]
    detections: np.ndarray | None = None  # [DETECTIONS, columns], from a model that lists instruments
    overlay: np.ndarray | None = None  # [h / 16, w / 16]: how much of each cell is a panel or an inset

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


def check_finite(outputs: Outputs, model: object) -> None:
    listed = 0 if outputs.detections is None else outputs.detections.sum()
    if not np.isfinite(outputs.probabilities.sum() + outputs.boxes.sum() + outputs.signal[0] + listed):
        raise VqlaError(f"{model}: the model gave a NaN; export it again, or train it again if that fails")
