"""Answers questions about a whole recording from its lanes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from vqla.model.metadata import NO_TOOLS, STAGE_KINDS
from vqla.model.queries import Query
from vqla.timeline.lanes import Lane
from vqla.timeline.legend import clock

type Span = tuple[float, float]

MOST_SPELLED = 8  # intervals in an answer's text


@dataclass(frozen=True)
class TimeAnswer:
    question: str
    answer: str
    confidence: float | None  # the mean over its intervals
    intervals_s: list[Span]
    unseen_s: list[Span]  # about which it says nothing


def answer_over_time(asked: Query, lanes: Sequence[Lane]) -> TimeAnswer:
    """`lanes` are an `overview` with its doubtful actions and stages."""
    stages = [piece for lane in lanes if lane.kind in STAGE_KINDS for piece in _pieces(lane, asked.stage)]
    by_tool = {
        lane.name: _within(_pieces(lane, asked.action), stages) if asked.stage else _pieces(lane, asked.action)
        for lane in lanes
        if lane.kind == "tool" and asked.subject in (None, lane.name)
    }
    is_about_tools = asked.subject or asked.action or asked.kind == "used"
    pieces = [piece for own in by_tool.values() for piece in own] if is_about_tools else stages
    spans, unseen = joined(piece[:2] for piece in pieces), joined(piece[:2] for piece in lanes[-1])
    if asked.kind in ("start", "end"):
        spans = spans[:1] if asked.kind == "start" else spans[-1:]
    if asked.kind == "used":
        text = ", ".join(sorted(name for name, own in by_tool.items() if own)) or NO_TOOLS
    elif asked.kind == "times":  # a tool may well have stayed through time that could not be seen
        text = str(len(spans) - len({(before[1], after[0]) for before, after in pairwise(spans)} & set(unseen)))
    elif asked.kind == "duration":
        text = clock(_length(spans))
    elif not spans:
        text = "not seen"
    elif asked.kind == "when":
        text = ", ".join(f"{clock(start)} to {clock(end)}" for start, end in spans[:MOST_SPELLED])
        text += f", and {len(spans) - MOST_SPELLED} more" if spans[MOST_SPELLED:] else ""
    else:
        text = clock(spans[0][asked.kind == "end"])
    if unseen:
        text += f" ({_length(unseen):.1f} s could not be seen)"
    weight = _length(piece[:2] for piece in pieces)
    confidence = round(sum((end - start) * share for start, end, share in pieces) / weight, 4) if weight else None
    return TimeAnswer(asked.text, text, confidence, spans, unseen)


def _pieces(lane: Lane, label: str | None) -> list[tuple[float, float, float]]:
    assert lane.confidences is not None
    pairs = zip(lane, lane.confidences.tolist(), strict=True)
    return [(start, end, share) for (start, end, own), share in pairs if label in (None, own)]


def _within(
    pieces: Iterable[tuple[float, float, float]], others: Sequence[tuple[float, float, float]]
) -> list[tuple[float, float, float]]:
    cut = ((max(start, since), min(end, until), share) for start, end, share in pieces for since, until, _ in others)
    return [piece for piece in cut if piece[0] < piece[1]]


def joined(spans: Iterable[Span]) -> list[Span]:
    union: list[Span] = []
    for start, end in sorted((round(start, 6), round(end, 6)) for start, end in spans):
        if union and start <= union[-1][1]:
            union[-1] = union[-1][0], max(end, union[-1][1])
        else:
            union.append((start, end))
    return union


def _length(spans: Iterable[Span]) -> float:
    return sum(end - start for start, end in spans)
