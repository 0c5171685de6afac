"""Fits the calibration and the thresholds of the list of instruments, on operations that were held out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vqla.model.instruments import BENEFIT_OF_DOUBT, SCORE, InstrumentList
from vqla.model.metadata import FIRST_CLASS_COLUMN, UNKNOWN_TOOL, Description
from vqla_training.data.scenes import Scene
from vqla_training.evaluation.detection import candidates, match
from vqla_training.train.calibration import inverse_temperature, platt_scaling

QUADRANT_SCALES = np.geomspace(5, 200, 30).round(1)
LOST_NAMES = 0.01  # of the right names, which may become `unknown`
LOST_FRAMES = 0.005  # of the model's own kind, which may be taken for other surgery


def fit_detector(
    description: Description, detections: Sequence[np.ndarray], scenes: Sequence[Scene], weights: np.ndarray
) -> dict[str, Any]:
    """The config's fields, from uncalibrated `detections`. Each step builds on those before it."""
    return _Fit(description, detections, scenes, weights).all()


class _Fit:
    def __init__(
        self, description: Description, detections: Sequence[np.ndarray], scenes: Sequence[Scene], weights: np.ndarray
    ) -> None:
        assert description.detector
        self._description, self._detector = description, description.detector
        labelled = [index for index, scene in enumerate(scenes) if "tool" in scene.coverage.roles]
        self._rows, self._scenes = np.array(detections, float)[labelled], [scenes[index] for index in labelled]
        self._weights = weights[labelled] / weights[labelled].mean()

    def all(self) -> dict[str, Any]:
        fitted = self._scores() | self._names() | self._visibility() | self._quadrants()
        rule = self._rule()
        shares = [other / (every + BENEFIT_OF_DOUBT) for other, every in map(rule.surgery_evidence, self._rows)]
        return fitted | {
            "other_surgery_threshold": round(float(np.quantile(shares, 1 - LOST_FRAMES).clip(0.5, 0.8)), 2)
        }

    def _rule(self, **changes: Any) -> InstrumentList:
        self._detector = replace(self._detector, **changes)
        return InstrumentList(replace(self._description, detector=self._detector))

    def _matches(self) -> list[tuple[list[float], str | None, float]]:
        """Each detection's row, the name of the instrument that it found, and its frame's weight."""
        rule = self._rule()
        return [
            (instrument.row, None if label is None else scene.instances[label].name, weight)
            for rows, scene, weight in zip(self._rows, self._scenes, self._weights, strict=True)
            for instrument, label in match(candidates(rule, rows), scene)
        ]

    def _scores(self) -> dict[str, Any]:
        scores, right, weights = np.transpose([(row[SCORE], name is not None, it) for row, name, it in self._matches()])
        scale, shift = platt_scaling(_logit(scores), right, weights)
        self._rows[..., SCORE] = _sigmoid(_logit(self._rows[..., SCORE]) * scale + shift) * (self._rows[..., SCORE] > 0)
        order, labelled = np.argsort(-scores), self._weights @ [len(it.indices("tool")) for it in self._scenes]
        f1 = (2 * (right * weights)[order].cumsum() / (labelled + weights[order].cumsum())).max()
        threshold = max(0.1, round(float(f1) / 2, 2))  # with true probabilities, F1 is best at half of itself
        self._rule(threshold=threshold)
        return {"score_scale": scale, "score_shift": shift, "least_chance": threshold}

    def _names(self) -> dict[str, Any]:
        classes = self._detector.classes
        columns = slice(FIRST_CLASS_COLUMN, FIRST_CLASS_COLUMN + len(classes))
        found = [
            it
            for it in self._matches()
            if it[0][SCORE] >= self._detector.threshold and it[1] not in (None, UNKNOWN_TOOL)
        ]
        if not found:
            return {}
        logs = np.log(np.array([row[columns] for row, _, _ in found]) + 1e-30)
        pairs = [(own, [it == name for it in classes]) for own, (_, name, _) in zip(logs, found, strict=True)]
        sharpness = inverse_temperature(pairs, [weight for _, _, weight in found])
        self._rows[..., columns] = _tempered(self._rows[..., columns], sharpness)
        right = [_tempered(np.exp(own), sharpness).max() for own, is_right in pairs if is_right[own.argmax()]]
        threshold = round(min(0.5, float(np.quantile(right or [0], LOST_NAMES))), 2)
        self._rule(naming_threshold=threshold)
        return {"sharpness": {"name": sharpness}, "naming_threshold": threshold}

    def _visibility(self) -> dict[str, Any]:
        rule, samples = self._rule(), []
        for rows, scene, weight in zip(self._rows, self._scenes, self._weights, strict=True):
            rule.name(listed := rule.listed(rows))
            present, reported = ({it.name for it in group} for group in (scene.instances, listed))
            samples += [
                (share, name in present, weight, name in reported)
                for name, share in rule.visibility(rows).items()
                if name in present or scene.would_label(name, is_anatomy=False)
            ]
        shares, right, weights, is_reported = np.transpose(samples)
        # Most tools are plainly absent, which must not outweigh those that are reported.
        scale, shift = platt_scaling(_logit(shares), right, weights * np.where(is_reported, 1, is_reported.mean()))
        self._rule(visible_scale=scale, visible_shift=shift)
        return {"visible_scale": scale, "visible_shift": shift}

    def _quadrants(self) -> dict[str, Any]:
        errors = []
        for scale in QUADRANT_SCALES.tolist():
            rule, error = self._rule(quadrant_scale=scale), 0.0
            for rows, scene, weight in zip(self._rows, self._scenes, self._weights, strict=True):
                rule.name(listed := rule.listed(rows))
                for question in (it for it in self._description.questions if it.from_box):
                    instrument = next((it for it in listed if it.name == question.subject), None)
                    if instrument and (facts := scene.facts(question, True)):
                        answer, confidence, *_ = rule.answer_about(question, instrument, 1)
                        error += weight * (confidence - any(answer == fact.answer for fact in facts)) ** 2
            errors.append(error)
        return {"quadrant_scale": float(QUADRANT_SCALES[np.argmin(errors)])}


def _logit(probabilities: np.ndarray) -> np.ndarray:
    clipped = probabilities.clip(1e-6, 1 - 1e-6)
    return np.log(clipped / (1 - clipped))


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits))


def _tempered(probabilities: np.ndarray, power: float) -> np.ndarray:
    return probabilities**power / np.sum(probabilities**power, axis=-1, keepdims=True)
