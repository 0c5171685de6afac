"""Scores the questions that are read from the list of instruments, against what follows from the labels."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from vqla.model.metadata import STAGE_KINDS, UNKNOWN_TOOL, Description
from vqla.model.queries import Query, Sighting, find, query
from vqla.model.reading import ResultReader
from vqla.model.results import Outputs
from vqla_training.data.labels import Topic
from vqla_training.data.scenes import Scene
from vqla_training.evaluation.metrics import calibration_error


def score_queries(
    description: Description, outputs: Sequence[Outputs], scenes: Sequence[Scene], trained_on: Sequence[Scene]
) -> dict[str, Any]:
    """By kind. The blind baseline gives each query its commonest answer in `trained_on`."""
    kinds = dict(_queries(description))
    usual = {
        asked: Counter(filter(None, (_truth(asked, scene) for scene in trained_on))).most_common(1) for asked in kinds
    }
    reader, rows = ResultReader(description, list(kinds), None), defaultdict(list)
    stages = {question.kind: row for row, question in enumerate(description.questions)}
    order = [stages[asked.kind] if asked.stage else 0 for asked in kinds]
    for each, scene in zip(outputs, scenes, strict=True):
        answers = reader.read(
            each._replace(probabilities=each.probabilities[order], boxes=each.boxes[order]), scene.roi
        ).answers
        for place, (asked, kind) in enumerate(kinds.items()):
            if truth := _truth(asked, scene):
                said = answers[place] if answers else None
                is_right, is_usual = (
                    bool(said and said.answer == truth),
                    bool(usual[asked]) and usual[asked][0][0] == truth,
                )
                rows[kind].append((is_right, is_usual, said.confidence if said else np.nan))
    report = {}
    for kind, own in rows.items():
        right, blind, confidences = np.transpose(own)
        answered = ~np.isnan(confidences)
        report[kind] = {
            "count": len(own),
            "accuracy": float(right.mean()),
            "blind": float(blind.mean()) if trained_on else None,
            "calibration_error": calibration_error(confidences[answered].tolist(), right[answered].tolist()),
        }
    return report


def _queries(description: Description) -> Iterator[tuple[Query, str]]:
    assert description.detector
    yield query("count"), "how many tools"
    for down, across in product(("top", "bottom"), ("left", "right")):
        yield query("name", across=across, down=down), "which tool is there"
    for tool in description.detector.tools:
        yield query("count", tool), "how many of a tool"
        yield query("location", tool, of_all=True), "where are they"
        yield query("location", tool, across="left"), "where is the left one"
        yield query("tip", tool), "where is its tip"
    for question in description.questions:
        for answer in question.present_answers:
            if question.kind == "state":
                yield query("name", action=answer), "which tool does that"
                yield query("check", question.subject, action=answer), "is it doing that"
                if any((it.kind, it.subject) == ("target", question.subject) for it in description.questions):
                    yield query("target", action=answer), "what is that done to"
            elif question.kind == "target":
                yield query("check", question.subject, target=answer), "is it on that"
            elif question.kind in STAGE_KINDS:
                yield query(question.kind, stage=answer), "is it that stage"


def _truth(asked: Query, scene: Scene) -> str | None:
    """None where the labels do not say. A question about a tool counts only where that tool is in view."""
    if asked.stage:
        stage = scene.scene_answers.get(Topic(asked.kind, None))
        return stage and ("yes" if stage == asked.stage else "no")
    sightings = [
        Sighting(
            str((own := scene.instances[index]).name),
            scene.boxes[index].tolist(),
            scene.tips[index].tolist() if own.has_tip else (),
            *(own.answers.get(Topic(kind, own.name)) for kind in ("state", "target")),
        )
        for index in scene.indices("tool")
    ]
    about = [it for it in sightings if asked.subject in (None, it.name)]
    needs_names = asked.subject or asked.kind != "count"
    if (
        "tool" not in scene.coverage.roles
        or (needs_names and any(it.name == UNKNOWN_TOOL for it in sightings))
        or ((asked.subject or asked.action) and not about)
        or (asked.action and not all(it.action for it in about))
        or ((asked.target or asked.kind == "target") and not all(it.target for it in about))
        or (asked.kind == "tip" and (about[1:] or not about[0].tip))
    ):
        return None
    return find(asked, sightings).answer
