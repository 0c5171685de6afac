"""The surgical phase over time, as a hidden Markov model in continuous time."""

import math
from collections.abc import Mapping

import numpy as np

from vqla.model.metadata import Workflow

STAGES = 3  # of each phase, so that its duration is Erlang's, which is seldom very short
LEAST_PROBABILITY = 1e-3  # no one frame rules a phase out


class PhaseFilter:
    """It assumes nothing about where a clip starts: each phase is as likely as its share of an operation."""

    def __init__(self, workflow: Workflow) -> None:
        self._workflow, rates = workflow, np.array(workflow.rates)
        onward = np.kron(np.diag(rates.sum(axis=1)), np.eye(STAGES, k=1))
        between = np.kron(rates, np.eye(STAGES, k=1 - STAGES))
        self._generator = STAGES * (onward + between - np.diag(rates.sum(axis=1).repeat(STAGES)))
        self._prior = np.repeat(workflow.shares, STAGES) / STAGES
        self._tools = np.reshape(list(workflow.tools.values()), (-1, len(rates)))
        self.reset()

    def reset(self) -> None:
        self._belief, self._time_s = self._prior, -math.inf

    def evidence(self, probabilities: np.ndarray, visibility: Mapping[str, float]) -> np.ndarray:
        """Each phase's log-likelihood, from what the model makes of a frame and from the tools in it."""
        seen = np.array([visibility.get(name, 0.5) for name in self._workflow.tools])[:, None]
        of_tools = np.log(seen * self._tools + (1 - seen) * (1 - self._tools) + LEAST_PROBABILITY).sum(axis=0)
        of_image = np.log(probabilities + LEAST_PROBABILITY)
        return self._workflow.image_weight * of_image + self._workflow.tool_weight * of_tools

    def __call__(self, evidence: np.ndarray, time_s: float) -> np.ndarray:
        """Each phase's probability, given the frames so far. A step back in time starts afresh."""
        if time_s < self._time_s:
            self.reset()
        step_s, self._time_s = time_s - self._time_s, time_s
        belief = self._belief if math.isinf(step_s) else self._belief @ self._transitions(step_s)
        self._belief = _normalised(belief * _likelihood(evidence * self.weight(step_s)))
        return self._belief.reshape(-1, STAGES).sum(axis=1)

    def weight(self, step_s: float) -> float:
        """Of a frame's evidence, so that the frame rate changes nothing."""
        return min(1, step_s / self._workflow.independent_s)

    def both_ways(self, evidence: np.ndarray, step_s: float) -> np.ndarray:
        """[N, phases], given all of the weighted evidence at even steps (the forward-backward algorithm)."""
        transitions, likelihoods = self._transitions(step_s), _likelihood(evidence)
        beliefs, belief = np.empty_like(likelihoods), self._prior
        for index, likelihood in enumerate(likelihoods):
            beliefs[index] = _normalised(belief * likelihood)
            belief = beliefs[index] @ transitions
        later = np.ones(len(self._prior))
        for index in reversed(range(len(likelihoods))):
            beliefs[index] = _normalised(beliefs[index] * later)
            later = _normalised(transitions @ (later * likelihoods[index]))
        return beliefs.reshape(len(beliefs), -1, STAGES).sum(axis=2)

    def _transitions(self, step_s: float) -> np.ndarray:
        """The generator's exponential, by scaling and squaring."""
        steps = max(1, math.ceil(-10 * self._generator.min() * step_s))
        return np.linalg.matrix_power(np.eye(len(self._prior)) + self._generator * (step_s / steps), steps)


def _likelihood(evidence: np.ndarray) -> np.ndarray:
    return np.exp(evidence - evidence.max(axis=-1, keepdims=True)).repeat(STAGES, axis=-1)


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum()
