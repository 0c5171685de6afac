"""Fits the few numbers that make a model's direct answers true on operations that it was not trained on."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from vqla.model.metadata import Description
from vqla.model.results import Outputs
from vqla_training.data.labels import plain_name
from vqla_training.evaluation.metrics import Truth

FACTORS = np.geomspace(0.1, 4, 50).round(2)
SHIFTS = np.linspace(-3, 3, 61).round(1)
FEWEST_PAIRS = 50  # of a kind of question, for it to be calibrated


def fit_calibration(description: Description, outputs: Sequence[Outputs], truth: Truth) -> dict[str, Any]:
    """The config's fields that suit an uncalibrated model's outputs best.

    Errors are squared (the Brier score): by likelihood, a few wrong labels would decide the fit.
    """
    presence, kinds = [], defaultdict(list)
    for each, row in zip(outputs, truth, strict=True):
        logs = np.log(each.probabilities.astype(float) + 1e-30)
        for question, own, facts in zip(description.questions, logs, row, strict=True):
            if facts is None or question.kind == "tools":
                continue
            by_answer = dict(zip(description.answers, own, strict=True))
            trained = [answer for answer in question.answers if answer != question.absent]
            if question.kind == "presence":
                presence.append((by_answer[trained[0]] - by_answer[question.absent], bool(facts)))
            elif by_answer.get(question.absent, -np.inf) > np.log(0.5):
                continue  # nobody would see its answer, which is often about another tool
            elif right := {plain_name(fact.answer) for fact in facts if fact.answer}:
                kinds[question.kind].append(
                    (np.array([by_answer[a] for a in trained]), [plain_name(a) in right for a in trained])
                )
    fitted = {kind: inverse_temperature(pairs) for kind, pairs in kinds.items() if len(pairs) >= FEWEST_PAIRS}
    return dict(
        zip(
            ("presence_scale", "presence_shift"),
            platt_scaling(*np.transpose(presence)) if presence else (1.0, 0.0),
            strict=True,
        )
    ) | {"sharpness": fitted}


def platt_scaling(logits: np.ndarray, right: np.ndarray, weights: np.ndarray | float = 1.0) -> tuple[float, float]:
    """A scale and a shift for the logits."""

    def error(pair: tuple[float, float]) -> float:
        change = np.log(pair[0]) ** 2 + pair[1] ** 2  # with few mistakes to learn from, little should change
        return np.sum(weights * np.square(1 / (1 + np.exp(-(logits * pair[0] + pair[1]))) - right)) + change / 4

    scale, shift = min(product(FACTORS, SHIFTS), key=error)
    return float(scale), float(shift)


def inverse_temperature(pairs: list[tuple[np.ndarray, list[bool]]], weights: Sequence[float] = ()) -> float:
    """Judged by whether the given answer is right, since the truth may be one that was never trained on."""
    errors = np.log(FACTORS) ** 2 / 2
    for (logs, right), weight in zip(pairs, weights or [1] * len(pairs), strict=True):
        errors += weight * np.square(1 / np.exp(np.outer(FACTORS, logs - logs.max())).sum(1) - right[logs.argmax()])
    return float(FACTORS[errors.argmin()])
