"""The phase as video gets it: over each operation's labelled frames, in order of time."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vqla.model.instruments import InstrumentList
from vqla.model.metadata import Description, Workflow
from vqla.model.results import Outputs
from vqla.tracking.phase import PhaseFilter
from vqla_training.data.labels import LabelledFrame, Topic


class PhaseSample(NamedTuple):
    time_s: float
    probabilities: np.ndarray
    visibility: dict[str, float]
    truth: int  # -1 for a phase that the model lacks


def phase_sequences(
    description: Description, outputs: Sequence[Outputs], frames: Sequence[LabelledFrame]
) -> list[list[PhaseSample]]:
    """A frame with no time is a sequence of its own."""
    row, question = next((row, it) for row, it in enumerate(description.questions) if it.kind == "phase")
    columns, rule = (
        list(map(description.answers.index, question.answers)),
        description.detector and InstrumentList(description),
    )
    sequences = defaultdict(list)
    for each, frame in zip(outputs, frames, strict=True):
        if phase := frame.scene.get(Topic("phase", None)):
            visibility = rule.visibility(each.detections) if rule and each.detections is not None else {}
            truth = question.answers.index(phase) if phase in question.answers else -1
            sample = PhaseSample(frame.time_s or 0, each.probabilities[row, columns], visibility, truth)
            sequences[frame.image if frame.time_s is None else frame.video].append(sample)
    return [sorted(samples, key=lambda sample: sample.time_s) for samples in sequences.values()]


def filtered(workflow: Workflow, sequences: Sequence[Sequence[PhaseSample]]) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's belief, looking only back, and its true phase as one-hot."""
    phase, beliefs = PhaseFilter(workflow), []
    for samples in sequences:
        phase.reset()
        beliefs += [phase(phase.evidence(it.probabilities, it.visibility), it.time_s) for it in samples]
    truths = np.array([sample.truth for samples in sequences for sample in samples])
    return np.array(beliefs), truths[:, None] == np.arange(len(workflow.shares))
