"""Compares a model file with the checkpoint that it came from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vqla.imaging.boxes import iou
from vqla.model.metadata import Description
from vqla.model.results import Outputs, choose_answers


@dataclass(frozen=True)
class Agreement:
    same_answers: float  # the share of all answers
    box_iou: float  # the mean, over the boxes that the checkpoint gives
    probability_error: float  # the mean, over answers, of the largest difference

    def meets(self, limit: "Agreement") -> bool:
        return (
            self.same_answers >= limit.same_answers
            and self.box_iou >= limit.box_iou
            and self.probability_error <= limit.probability_error
        )

    def __str__(self) -> str:
        return (
            f"{self.same_answers:.1%} same answers, box IoU {self.box_iou:.3f}, "
            f"probabilities {self.probability_error:.4f} apart"
        )


LIMITS = {"fp32": Agreement(0.99, 0.99, 0.001), "fp16": Agreement(0.98, 0.97, 0.01), "int8": Agreement(0.9, 0.85, 0.06)}


def compare(expected: Sequence[Outputs], actual: Sequence[Outputs], description: Description) -> Agreement:
    first, second = (Outputs(*map(np.stack, zip(*outputs, strict=True))) for outputs in (expected, actual))
    given, other = (choose_answers(outputs.probabilities, description.answers)[1] for outputs in (first, second))
    same = (given == other) & np.array([[one.status == two.status] for one, two in zip(expected, actual, strict=True)])
    has_box = np.broadcast_to([question.has_box for question in description.questions], given.shape)
    boxed = has_box & (np.array(description.answers)[given] != [question.absent for question in description.questions])
    overlaps = iou(first.boxes, second.boxes)[boxed if boxed.any() else has_box]
    return Agreement(
        float(same.mean()),
        float(overlaps.mean()) if overlaps.size else 1.0,
        float(np.abs(first.probabilities - second.probabilities).max(-1).mean()),
    )
