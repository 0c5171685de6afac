"""Questions that need no training, since their answers follow from the list of instruments or from the phase."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vqla.model.metadata import NO, NO_TOOLS, NOT_VISIBLE, QUADRANTS, STAGE_KINDS, YES, Question
from vqla.model.parsing import inflections

NOTHING = "nothing"
TIME_KINDS = ("when", "start", "end", "duration", "times", "used")
TIP_BOX = 0.015  # of the ROI, to each side


@dataclass(frozen=True)
class Query(Question):
    """It picks instruments by `subject`, place, action and target; `kind` is what it asks of them.

    With a `stage` and the kind phase or step, it asks whether that is the one.
    """

    across: str | None = None
    down: str | None = None
    action: str | None = None
    target: str | None = None
    stage: str | None = None
    of_all: bool = False  # and not only of the first


class Sighting(NamedTuple):
    """An instrument, as a model sees it or as its labels say."""

    name: str
    box: Sequence[float]  # in 0..1, as is the tip
    tip: Sequence[float]
    action: str | None
    target: str | None


class Finding(NamedTuple):
    answer: str
    chosen: list[int]  # the sightings that it is about
    box: Sequence[float] | None


def query(kind: str, subject: str | None = None, of_all: bool = False, **filters: str | None) -> Query:
    """With its text, which is matched to it again."""
    across, down, action, target, stage = map(filters.get, ("across", "down", "action", "target", "stage"))
    place, name = " ".join(filter(None, (down, across))), subject or "tool"
    plural = name if name.endswith("s") else f"{name}s"
    one = " ".join(filter(None, ("the", place, name)))
    doing = " ".join(filter(None, (action and inflections(action)[0], target and f"on the {target}")))
    there = " ".join(filter(None, (doing, place and f"at the {place}")))
    during = f" in the {stage} phase" if stage else ""
    timed = (
        f"{f'the {subject}' if subject else 'a tool'} {doing or 'in view'}{during}"
        if subject or action
        else f"the {stage} phase"
    )
    text = {
        "location": f"Where are the {plural} {there}".rstrip() if of_all else f"Where is {one} {doing}".rstrip(),
        "tip": f"Where is the tip of {one}",
        "count": f"How many {plural} are {there or 'visible'}",
        "state": f"What is the state of {one}",
        "target": f"What is {one} {doing or 'acting on'}"
        if subject or not action
        else f"What is being {inflections(action)[-1]}",
        "name": f"Which tool is {there or 'that'}",
        "check": f"Is {f'the {subject}' if subject else 'any tool'} {there or 'visible'}",
        **dict.fromkeys(STAGE_KINDS, f"Is the {kind} {stage}"),
        "when": f"When is {timed}",
        "start": f"When is {timed} first" if subject or action else f"When does {timed} start",
        "end": f"When is {timed} last" if subject or action else f"When does {timed} end",
        "duration": f"How long is {timed}",
        "times": f"How many times is {timed}",
        "used": f"Which tools were used{during}",
    }[kind]
    absent = {"count": "0", "name": NO_TOOLS, "check": NO, "target": NOT_VISIBLE if subject else NOTHING}.get(
        kind, NOT_VISIBLE
    )
    has_box = kind not in ("count", *STAGE_KINDS, *TIME_KINDS)
    return Query(f"{text}?", kind, subject, has_box=has_box, absent=absent, of_all=of_all, **filters)  # type: ignore[arg-type]


def find(asked: Query, sightings: Sequence[Sighting]) -> Finding:
    """The rule for answers and for the truth alike."""
    named = [index for index, it in enumerate(sightings) if asked.subject in (None, it.name)]
    placed = [index for index in named if min(side_offsets(asked, sightings[index].box), default=0) >= 0]
    if (
        named[1:]
        and not asked.of_all
        and asked.kind in ("location", "tip", "state", "target")
        and (asked.across or asked.down)
    ):
        # Of two, "the left one" is the one further left, wherever they are.
        placed = [max(named, key=lambda index: sum(side_offsets(asked, sightings[index].box)))]
    chosen = [
        index
        for index in placed
        if asked.action in (None, sightings[index].action) and asked.target in (None, sightings[index].target)
    ]
    if asked.kind == "count":
        return Finding(str(len(chosen)), chosen, None)
    if not chosen:
        is_there = bool(placed if asked.kind == "target" else named)
        of_subject = {"check": NO, "target": NOTHING}.get(asked.kind, asked.absent) if is_there else NOT_VISIBLE
        return Finding(of_subject if asked.subject else asked.absent, [], None)
    is_filtered = asked.across or asked.down or asked.action or asked.target
    if not (asked.of_all or asked.kind == "check" or (asked.kind == "name" and is_filtered)):
        chosen = chosen[:1]
    own = [sightings[index] for index in chosen]
    if asked.kind == "tip":
        x, y = own[0].tip
        box = [min(1, max(0, it)) for it in (x - TIP_BOX, y - TIP_BOX, x + TIP_BOX, y + TIP_BOX)]
        return Finding(quadrant((x, y, x, y)), chosen, box)
    answers: dict[str, Sequence[str | None]] = {
        "location": sorted(quadrant(it.box) for it in own),
        "name": sorted({it.name for it in own}),
        "state": [own[0].action],
        "target": [own[0].target],
        "check": [YES],
    }
    return Finding(", ".join(answer or "unknown" for answer in answers[asked.kind]), chosen, own[0].box)


def side_offsets(asked: Query, box: Sequence[float]) -> list[float]:
    """How far the box's centre lies on each side that is asked for."""
    signs = {"left": -1, "top": -1, "right": 1, "bottom": 1}
    sides = enumerate((asked.across, asked.down))
    return [signs[side] * (box[axis] + box[axis + 2] - 1) / 2 for axis, side in sides if side]


def quadrant(box: Sequence[float] | np.ndarray) -> str:
    """The quadrant of the centre of a box in 0..1."""
    return QUADRANTS[int(box[0] + box[2] >= 1) + 2 * int(box[1] + box[3] >= 1)]
