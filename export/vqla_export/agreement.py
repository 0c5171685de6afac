"""Compares a model file with the checkpoint that it came from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vqla.imaging.boxes import iou
from vqla.model.instruments import InstrumentList
from vqla.model.metadata import Description
from vqla.model.reading import ResultReader
from vqla.model.results import Outputs
from vqla_training.evaluation.scoring import replies_of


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
    """The worse of the direct outputs and of what is read from the list of instruments."""
    gaps = [
        np.abs(one.probabilities - other.probabilities).max(-1) for one, other in zip(expected, actual, strict=True)
    ]
    twins = [_listed_twice(it, description) for it in expected]
    readings = [
        _compare_replies(expected, actual, description, [set()] * len(expected)),
        _compare_replies(expected, actual, replace(description, detector=None), twins),
    ]
    same, overlap = np.min(readings, axis=0).tolist()
    return Agreement(same, overlap, float(np.mean(gaps)))


def _listed_twice(outputs: Outputs, description: Description) -> set[str]:
    """The direct box of such a tool is that of either one, so two right files may differ in it."""
    if not description.detector or outputs.detections is None:
        return set()
    rule = InstrumentList(description)
    rule.name(listed := rule.listed(outputs.detections))
    return {name for name, count in Counter(it.name for it in listed).items() if count > 1}


def _compare_replies(
    expected: Sequence[Outputs], actual: Sequence[Outputs], description: Description, twins: Sequence[set[str]]
) -> list[float]:
    reader, same = ResultReader(description, description.questions), []
    overlaps, unseen = list[np.ndarray](), list[np.ndarray]()
    for one, other, ambiguous in zip(expected, actual, twins, strict=True):
        # Signal is left out, so that a frame which is not taken for surgery still tests the rest.
        first, second = (replies_of(it._replace(signal=np.ones(1)), description, reader) for it in (one, other))
        for question, reply, again in zip(description.questions, first, second, strict=True):
            same.append(reply.delivered == again.delivered and one.status == other.status)
            if question.has_box and question.subject not in ambiguous:
                (unseen if reply.delivered in (question.absent, None) else overlaps).append(iou(reply.box, again.box))
    overlaps = overlaps or ([] if description.detector else unseen)
    return [float(np.mean(same)), float(np.mean(overlaps)) if overlaps else 1.0]
