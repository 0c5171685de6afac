import numpy as np
import pytest

from vqla.model.metadata import Workflow
from vqla.tracking.phase import PhaseFilter

ONWARD = [[0, 1 / 200, 1e-5], [1e-5, 0, 1 / 200], [1e-5, 1e-5, 0]]
WORKFLOW = Workflow([0.4, 0.4, 0.2], ONWARD, {"clipper": [0.01, 0.8, 0.01]}, 1, 1, 5)


def noisy_evidence(phases):
    """Each frame is right about six times in ten."""
    rng, rule = np.random.default_rng(0), PhaseFilter(WORKFLOW)
    guesses = np.where(rng.random(len(phases)) < 0.4, phases, rng.integers(3, size=len(phases)))
    return np.array([rule.evidence(0.15 + 0.55 * np.eye(3)[guess], {}) for guess in guesses])


def online(evidence, rate):
    rule = PhaseFilter(WORKFLOW)
    return np.array([rule(each, number / rate) for number, each in enumerate(evidence)]).argmax(axis=1)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("rate", [1, 10])
def test_a_flickering_phase_is_steadied_wherever_the_clip_starts(first, rate):
    phases = np.arange(first, 3).repeat(200 * rate)
    found = online(noisy_evidence(phases), rate)
    assert (found == phases).mean() > 0.8
    assert np.count_nonzero(np.diff(found[30 * rate :])) <= 6


def test_looking_both_ways_takes_the_delay_out():
    phases, rule = np.arange(3).repeat(200), PhaseFilter(WORKFLOW)
    evidence = noisy_evidence(phases)
    both = rule.both_ways(evidence * rule.weight(1), 1).argmax(axis=1)
    assert (both == phases).mean() > max(0.95, (online(evidence, 1) == phases).mean())


def test_a_tool_speaks_for_its_phase():
    rule = PhaseFilter(WORKFLOW)
    assert rule(rule.evidence(np.array([0.5, 0.3, 0.2]), {"clipper": 0.95}), 0).argmax() == 1
