"""Turns a timeline into lanes of intervals: one for each tool, the phases, a question's answers, unseen time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vqla.model.metadata import Question
from vqla.timeline.samples import OK, STATES, Timeline, vocabulary

STAGE_KINDS = ("phase", "step")
WINDOW_S = 1.5  # an answer that lasts under half of its window is flicker
STAGE_WINDOW_S = 10.0


class Tool(NamedTuple):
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
        shown = (self.ends > start_s) & (self.starts < end_s)
        starts, ends, values = self.starts[shown], self.ends[shown], self.values[shown]
        if len(starts) > columns:
            first, last = ((times - start_s) * columns // (end_s - start_s) for times in (starts, ends))
            opens = np.append(True, first[:-1] != last[1:])
            groups, heads, lengths = opens.cumsum(), np.flatnonzero(opens), ends - starts
            values = values[np.lexsort((-lengths, groups))[heads]]
            starts, ends = starts[heads], starts[heads] + np.add.reduceat(lengths, heads)
        return Lane(self.kind, self.name, self.labels, starts, ends, values)


def tools_of(questions: Sequence[Question]) -> list[Tool]:
    """The tools whose absence the model can tell."""
    tools = []
    for name in dict.fromkeys(question.subject for question in questions if question.subject):
        own = {question.kind: number for number, question in enumerate(questions) if question.subject == name}
        ranked = [own[kind] for kind in dict.fromkeys(["presence", "location", *own]) if kind in own]
        presence = next((number for number in ranked if questions[number].absent in questions[number].answers), None)
        if presence is not None:
            box = next((number for number in ranked if questions[number].has_box), None)
            tools.append(Tool(name, presence, own.get("state"), box))
    return tools


def overview_questions(questions: Sequence[Question]) -> list[Question]:
    """The ones that `overview` reads."""
    numbers = {number for tool in tools_of(questions) for number in (tool.presence, tool.action)}
    return [question for number, question in enumerate(questions) if number in numbers or question.kind in STAGE_KINDS]


def overview(timeline: Timeline, questions: Sequence[Question]) -> list[Lane]:
    """The phases and steps, each tool with its action, and last the time that could not be seen."""
    stages = [
        _lane(timeline, question.kind, question.kind, vocabulary(question), _answers(timeline, number, question))
        for number, question in enumerate(questions)
        if question.kind in STAGE_KINDS
    ]
    tools = [_tool_lane(timeline, tool, questions) for tool in tools_of(questions)]
    unseen = _lane(timeline, "unseen", "unseen", STATES, np.where(timeline.states == OK, -1, timeline.states))
    return [*stages, *tools, unseen]


def answer_lane(timeline: Timeline, questions: Sequence[Question], number: int) -> Lane:
    question = questions[number]
    return _lane(timeline, "answer", question.text, vocabulary(question), _answers(timeline, number, question))


def _tool_lane(timeline: Timeline, tool: Tool, questions: Sequence[Question]) -> Lane:
    labels: tuple[str, ...] = ("",)  # in view, with no known action
    actions = np.zeros(len(timeline.states), int)
    if tool.action is not None:
        labels += vocabulary(questions[tool.action])[1:]
        actions = _best_present(timeline, tool.action, WINDOW_S)
    in_view = _in_view(timeline, tool.presence, WINDOW_S)
    return _lane(timeline, "tool", tool.name, labels, np.where(in_view, actions, -1))


def _answers(timeline: Timeline, number: int, question: Question) -> np.ndarray:
    window_s = STAGE_WINDOW_S if question.kind in STAGE_KINDS else WINDOW_S
    return np.where(_in_view(timeline, number, window_s), _best_present(timeline, number, window_s), -1)


def _in_view(timeline: Timeline, number: int, window_s: float) -> np.ndarray:
    """Decided apart from the answer, so that doubt about what a tool does cannot make it vanish."""
    seen = timeline.states == OK
    return seen & (_majority(timeline.edges, (timeline.answers[:, number] > 0).astype(int), seen, window_s) > 0)


def _best_present(timeline: Timeline, number: int, window_s: float) -> np.ndarray:
    answers = timeline.answers[:, number]
    return _majority(timeline.edges, answers, (timeline.states == OK) & (answers > 0), window_s)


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


def _lane(timeline: Timeline, kind: str, name: str, labels: tuple[str, ...], values: np.ndarray) -> Lane:
    """The runs of equal `values`, without the negative ones."""
    changes = np.flatnonzero(np.diff(values.astype(int), prepend=-2, append=-2))
    kept = values[changes[:-1]] >= 0
    firsts, stops = changes[:-1][kept], changes[1:][kept]
    return Lane(kind, name, labels, timeline.edges[firsts], timeline.edges[stops], values[firsts])
