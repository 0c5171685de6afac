"""What is fitted to a model once its epochs are over: calibration, thresholds, the workflow, and what to trust."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from vqla.model.metadata import Description, Question, Workflow
from vqla.model.results import Outputs
from vqla_training.checkpoint import Checkpoint
from vqla_training.data.labels import Dataset
from vqla_training.data.questions import trainable_questions
from vqla_training.data.scenes import load_scenes
from vqla_training.data.workflows import read_workflow
from vqla_training.evaluation.phase import filtered, phase_sequences
from vqla_training.evaluation.scoring import run_inference, score_blind, score_outputs, truth_of
from vqla_training.models.wrappers import InferenceWrapper
from vqla_training.train.calibration import FEWEST_PAIRS, fit_calibration
from vqla_training.train.detector_calibration import fit_detector

CLEAR_LEAD = 0.1  # of mIoU over the blind baseline, that anatomy needs
FEWEST_BOXES = 15  # of a structure, to judge it
EVIDENCE_WEIGHTS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.5)
INDEPENDENT_S = (2.0, 5.0, 10.0, 20.0, 40.0)


def for_surgery(checkpoint: Checkpoint, dataset: Dataset, surgery: str) -> Checkpoint:
    """With the questions of one kind of surgery. It still knows the instruments of the others, as foreign."""
    detector = checkpoint.description.detector
    questions = trainable_questions(dataset.of_surgery(surgery).with_val_in_train())
    known = {question.text: question for question in checkpoint.description.questions}
    kept = [
        replace(it, answers=tuple(filter(known[it.text].answers.__contains__, it.answers)))
        for it in questions
        if it.text in known
    ]
    if detector:
        kinds = {name: it.surgery for it in {frame.coverage for frame in dataset.frames} for name in it.surgery_tools}
        own = {question.subject for question in kept}
        detector = replace(detector, other_surgery={name: kinds[name] for name in detector.classes if name not in own})
    return checkpoint.with_questions(kept, detector)


def with_workflow(checkpoint: Checkpoint, dataset: Dataset) -> Checkpoint:
    description = checkpoint.description
    phases = next((question.answers for question in description.questions if question.kind == "phase"), None)
    if not (phases and dataset.workflows):
        return checkpoint
    workflow = read_workflow(dataset.workflows, phases, description.detector.tools if description.detector else ())
    return replace(checkpoint, description=replace(description, workflow=workflow))


def calibrated(final: Checkpoint, held_out: Checkpoint, dataset: Dataset) -> Checkpoint:
    """`final`, with all that is fitted on `val` by the weights that have not seen it."""
    frames = dataset.split("val")
    scenes = load_scenes(frames, held_out.description.input_spec)
    truth = truth_of(scenes, held_out.description.questions, dataset)

    def outputs_with(config: dict[str, Any]) -> tuple[Description, list[Outputs]]:
        changed = held_out.with_config(config)
        inference = InferenceWrapper(changed.training_wrapper())
        return changed.description, list(run_inference(inference, (scene.image for scene in scenes)))

    description, outputs = outputs_with(held_out.model.config.uncalibrated().model_dump())
    fitted = fit_calibration(description, outputs, truth)
    if description.detector and any(scene.indices("tool") for scene in scenes):
        sizes = Counter(frame.video for frame in frames)
        weights = np.array([sizes[frame.video] ** -0.5 for frame in frames])  # one long video must not decide it
        of_list = fit_detector(
            description, [it.detections for it in outputs if it.detections is not None], scenes, weights
        )
        fitted |= of_list | {"sharpness": fitted["sharpness"] | of_list.get("sharpness", {})}
    print(f"Calibrated on `val`: {fitted}")

    description, outputs = outputs_with(fitted)
    report, blind = (
        score_outputs(description, outputs, scenes, truth),
        score_blind(description, scenes, dataset, dataset),
    )
    questions = tuple(replace(it, reliable=_beats_blind(it, report, blind)) for it in description.questions)
    if doubtful := dict.fromkeys(it.subject if it.is_anatomy else it.kind for it in questions if not it.reliable):
        print(f"Not clearly better than the blind baseline on `val`: {', '.join(map(str, doubtful))}")
    final, workflow = final.with_config(fitted), final.description.workflow
    if workflow and (sequences := phase_sequences(description, outputs, frames)):
        workflow = _weighted(workflow, sequences)
    return replace(final, description=replace(final.description, questions=questions, workflow=workflow))


def _beats_blind(question: Question, report: dict[str, Any], blind: dict[str, Any]) -> bool:
    """True where `val` is too small to say."""
    if question.is_anatomy:
        ours, theirs = (scores["location"]["tools"][question.subject] for scores in (report, blind))
        return ours["count"] < FEWEST_BOXES or ours["forced"]["miou"] >= theirs["forced"]["miou"] + CLEAR_LEAD
    ours, theirs = report[question.kind], blind[question.kind]
    if question.kind in ("location", "presence", "tools") or ours["count"] < FEWEST_PAIRS:
        return True
    return ours["forced"]["accuracy"] > theirs["forced"]["accuracy"]


def _weighted(workflow: Workflow, sequences: Sequence[Any]) -> Workflow:
    def brier_score(candidate: Workflow) -> float:
        beliefs, truths = filtered(candidate, sequences)
        return float(np.square(beliefs - truths).sum())

    spans = INDEPENDENT_S if any(len(samples) > 1 for samples in sequences) else (workflow.independent_s,)
    candidates = (
        replace(workflow, image_weight=image, tool_weight=tools, independent_s=span)
        for image, tools, span in product(EVIDENCE_WEIGHTS[1:], EVIDENCE_WEIGHTS, spans)
    )
    return min(candidates, key=brier_score)
