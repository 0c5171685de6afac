"""The colours and words that the timeline chart and the replay page share."""

from collections import Counter
from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

from vqla.model.metadata import STAGE_KINDS, Question
from vqla.model.model_file import ModelFile
from vqla.timeline.samples import vocabulary

# Light enough for dark text, and apart from each other on a dark ground and on a white one.
PALETTE = (
    "#5fb3f0",
    "#f5a54a",
    "#62cf8e",
    "#ee7f96",
    "#b39af2",
    "#e8d15a",
    "#4fd0cf",
    "#d59a78",
    "#b1d466",
    "#ef9be0",
    "#8d9ff5",
    "#f47f62",
)
IN_VIEW = "#93a7bd"  # with no known action


class Unseen(NamedTuple):
    colour: str
    title: str
    text: str


UNSEEN = {
    "no-signal": Unseen("#79828f", "No signal", "The picture is blank or a test pattern."),
    "not-surgery": Unseen(
        "#c99a2e", "Not surgery", "The model does not take this picture for the surgery that it knows."
    ),
    "other-surgery": Unseen("#b5673a", "Other surgery", "These instruments are of another kind of surgery."),
    "damaged": Unseen("#e0524d", "Damaged", "This part of the recording cannot be decoded."),
    "no-frames": Unseen("#8f7bc4", "No frames", "There are no frames for this time."),
    "not-scanned": Unseen("#3a424e", "Not scanned yet", "The timeline has not got here yet."),
}


def answer_colours(questions: Sequence[Question]) -> dict[str, dict[str, str]]:
    """By kind of question, then by answer, so that an action has one colour for every tool."""
    uses: dict[str, Counter[str]] = {}
    for question in questions:
        uses.setdefault(question.kind, Counter()).update(vocabulary(question)[1:])
    return {
        kind: {
            text: _paler(colour) if kind in STAGE_KINDS else colour
            for (text, _), colour in zip(counts.most_common(), cycle(PALETTE))
        }
        for kind, counts in uses.items()
    }


def deeper(colour: str) -> str:
    """So that on the page an action is not taken for a tool, whose colours are light."""
    return "#" + bytes(part * 11 // 20 for part in bytes.fromhex(colour[1:])).hex()


def _paler(colour: str) -> str:
    """So that a phase is not taken for an action."""
    return "#" + bytes((part + 255) // 2 for part in bytes.fromhex(colour[1:])).hex()


def model_name(model: ModelFile) -> str:
    """Every training run calls its file `model`, so that goes by its folder."""
    name = model.path.stem.removesuffix(f".{model.precision}")
    return (name == "model" and model.path.resolve().parent.name) or name


def clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes}:{second:02}"
