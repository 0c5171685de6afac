"""Turns a timeline into lanes of intervals: one for each tool, the phases, a question's answers, unseen time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vqla.model.captions import CONFIDENT
from vqla.model.metadata import STAGE_KINDS, Question
from vqla.timeline.samples import OK, STATES, Timeline, vocabulary
from vqla.tracking.phase import PhaseFilter

WINDOW_S = 1.5  # an answer that lasts under half of its window is flicker
STAGE_WINDOW_S = 10.0
PHASE_STEP_S = 2.0


class ToolQuestions(NamedTuple):
    """A tool, and the numbers of the questions that tell whether it is in view, what it does and where it is."""

    name: str
    presence: int
    action: int | None
    box: int | None


@dataclass(frozen=True)
class Lane:
    """Intervals in order. Time in none of them is absence, unless it is in the `unseen` lane."""

    kind: str  # tool, phase, step, answer or unseen
    name: str
    labels: tuple[str, ...]
    starts: np.ndarray
    ends: np.ndarray
    values: np.ndarray  # indexes `labels`
    confidences: np.ndarray | None = None  # the mean of each interval's samples that agree with it

    def __iter__(self) -> Iterator[tuple[float, float, str]]:
        labels = (self.labels[value] for value in self.values.tolist())
        return zip(self.starts.tolist(), self.ends.tolist(), labels, strict=True)

    def coverage(self, times: np.ndarray) -> np.ndarray:
        """The share that intervals take of each stretch between two of these times."""
        corners = np.column_stack([self.starts, self.ends]).ravel()
        so_far = np.append(0, np.cumsum(self.ends - self.starts)).repeat(2)[1:-1]
        return np.diff(np.interp(times, np.append(0, corners), np.append(0, so_far))) / np.diff(times)

    def thinned(self, start_s: float, end_s: float, columns: int) -> "Lane":
        """The part to draw in that many columns. Intervals within one column become one, as long as all together."""
        if self.kind in STAGE_KINDS:  # they are few, and the page's cards read them
            return self
        shown = (self.ends > start_s) & (self.starts < end_s)
        starts, ends, values = self.starts[shown], self.ends[shown], self.values[shown]
        if len(starts) > columns:
            first, last = ((times - start_s) * columns // (end_s - start_s) for times in (starts, ends))
            opens = np.append(True, first[:-1] != last[1:])
            groups, heads, lengths = opens.cumsum(), np.flatnonzero(opens), ends - starts
            values = values[np.lexsort((-lengths, groups))[heads]]
            starts, ends = starts[heads], starts[heads] + np.add.reduceat(lengths, heads)
        return Lane(self.kind, self.name, self.labels, starts, ends, values)


def tools_of(questions: Sequence[Question]) -> list[ToolQuestions]:
    """The tools whose absence the model can tell."""
    tools = []
    for name in dict.fromkeys(
        question.subject for question in questions if question.subject and not question.is_anatomy
    ):
        own = {question.kind: number for number, question in enumerate(questions) if question.subject == name}
        ranked = [own[kind] for kind in dict.fromkeys(["presence", "location", *own]) if kind in own]
        presence = next((number for number in ranked if questions[number].absent in questions[number].answers), None)
        if presence is not None:
            box = next((number for number in ranked if questions[number].has_box), None)
            tools.append(ToolQuestions(name, presence, own.get("state"), box))
    return tools


def overview_questions(questions: Sequence[Question]) -> list[Question]:
    """The ones that `overview` reads."""
    numbers = {number for tool in tools_of(questions) for number in (tool.presence, tool.action)}
    return [question for number, question in enumerate(questions) if number in numbers or question.kind in STAGE_KINDS]


def overview(timeline: Timeline, doubtful: bool = False, all_stages: bool = False) -> list[Lane]:
    """The phases and steps, each tool with its action, and last the time that could not be seen.

    Phases, steps and actions that did not beat the blind baseline, or are not confident, need `doubtful`.
    """
    questions = timeline.packer.questions
    stages = [
        _lane(timeline, it.kind, it.kind, vocabulary(it), *_stages(timeline, number, doubtful or all_stages))
        for number, it in enumerate(questions)
        if it.kind in STAGE_KINDS and (doubtful or all_stages or it.reliable)
    ]
    tools = [_tool_lane(timeline, tool, doubtful) for tool in tools_of(questions)]
    unseen = _lane(
        timeline, "unseen", "unseen", STATES, np.where(timeline.states == OK, -1, timeline.states.astype(int))
    )
    return [*stages, *tools, unseen]


def answer_lane(timeline: Timeline, number: int) -> Lane:
    values = np.where(_in_view(timeline, number, WINDOW_S), _best_present(timeline, number, WINDOW_S), -1)
    text, labels = timeline.packer.questions[number].text, timeline.packer.labels(number)
    return _lane(timeline, "answer", text, labels, values, _confidences(timeline, number, values))


def _tool_lane(timeline: Timeline, tool: ToolQuestions, doubtful: bool) -> Lane:
    labels: tuple[str, ...] = ("",)  # in view, with no known action
    actions = np.zeros(len(timeline.states), int)
    if tool.action is not None:
        labels += timeline.packer.labels(tool.action)[1:]
        actions = _best_present(timeline, tool.action, WINDOW_S, doubtful)
    in_view = _in_view(timeline, tool.presence, WINDOW_S)
    confidences = np.where(
        timeline.rows["answers"][:, tool.presence] > 0, timeline.rows["confidences"][:, tool.presence], np.nan
    )
    return _lane(timeline, "tool", tool.name, labels, np.where(in_view, actions, -1), confidences)


def _confidences(timeline: Timeline, number: int, values: np.ndarray) -> np.ndarray:
    return np.where(timeline.rows["answers"][:, number] == values, timeline.rows["confidences"][:, number], np.nan)


def _stages(timeline: Timeline, number: int, doubtful: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each entry's stage, and its confidence."""
    workflow, seen = timeline.packer.workflow, timeline.states == OK
    if not (workflow and timeline.packer.questions[number].kind == "phase" and seen.any()):
        best = _best_present(timeline, number, STAGE_WINDOW_S, doubtful)
        return np.where(seen & (best > 0), best, -1), _confidences(timeline, number, best)
    # The evidence is summed over even steps, which keeps hours quick.
    steps, lengths = (timeline.edges[:-1] // PHASE_STEP_S).astype(int), np.diff(timeline.edges)
    evidence = np.zeros((steps[-1] + 1, len(workflow.shares)))
    np.add.at(
        evidence, steps, timeline.rows["phase_evidence"] * np.minimum(1, lengths / workflow.independent_s)[:, None]
    )
    beliefs = PhaseFilter(workflow).both_ways(evidence, PHASE_STEP_S)[steps]
    confidences = beliefs.max(axis=1)
    return np.where(seen & (doubtful | (confidences >= CONFIDENT)), 1 + beliefs.argmax(axis=1), -1), confidences


def _in_view(timeline: Timeline, number: int, window_s: float) -> np.ndarray:
    """Decided apart from the answer, so that doubt about what a tool does cannot make it vanish."""
    seen, answers = timeline.states == OK, timeline.rows["answers"][:, number]
    mostly = seen & (_majority(timeline.edges, (answers > 0).astype(int), seen, window_s) > 0)
    # An interval begins and ends with a frame that shows the tool.
    places, stops = np.arange(len(mostly)), ~mostly | (answers > 0)
    before = np.maximum.accumulate(np.where(stops, places, 0))
    after = np.minimum.accumulate(np.where(stops, places, len(places) - 1)[::-1])[::-1]
    shown = mostly & (answers > 0)
    return shown[before] & shown[after]


def _best_present(timeline: Timeline, number: int, window_s: float, doubtful: bool = True) -> np.ndarray:
    """0 where no answer can be given."""
    answers, question = timeline.rows["answers"][:, number], timeline.packer.questions[number]
    trusted = doubtful | (question.reliable & (timeline.rows["confidences"][:, number] >= CONFIDENT))
    return _majority(timeline.edges, answers * trusted, (timeline.states == OK) & (answers > 0), window_s)


def _majority(edges: np.ndarray, values: np.ndarray, votes: np.ndarray, window_s: float) -> np.ndarray:
    """For each entry, the voting value that holds longest in a window centred on it; 0 if there is none.

    A centred window moves no clean change, where smoothing as the frames come would make it late.
    """
    middles, lengths = (edges[:-1] + edges[1:]) / 2, np.diff(edges)
    best, longest = np.zeros(len(values), int), np.full(len(values), 1e-7)
    for value in np.unique(values[votes]):
        holds = votes & (values == value)
        so_far = np.append(0, np.cumsum(lengths * holds))
        held = np.interp(middles + window_s / 2, edges, so_far) - np.interp(middles - window_s / 2, edges, so_far)
        held += 1e-6 * holds  # a tie leaves an entry as it is
        best[held > longest] = value
        longest = np.maximum(longest, held)
    return best


def _lane(
    timeline: Timeline,
    kind: str,
    name: str,
    labels: tuple[str, ...],
    values: np.ndarray,
    confidences: np.ndarray | None = None,
) -> Lane:
    """The runs of equal `values`, without the negative ones."""
    changes = np.flatnonzero(np.diff(values.astype(int), prepend=-2, append=-2))
    kept = values[changes[:-1]] >= 0
    firsts, stops = changes[:-1][kept], changes[1:][kept]
    means = None
    if confidences is not None:
        weights = np.diff(timeline.edges) * ~np.isnan(confidences)
        total, weight = (np.append(0, it.cumsum()) for it in (np.nan_to_num(confidences) * weights, weights))
        means = ((total[stops] - total[firsts]) / np.maximum(weight[stops] - weight[firsts], 1e-9)).round(4)
    return Lane(kind, name, labels, timeline.edges[firsts], timeline.edges[stops], values[firsts], means)
