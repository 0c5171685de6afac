"""The form that every data set is read into."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple, Self

from vqla.errors import VqlaError

SPLITS = ("train", "val", "test")

type Box = tuple[float, float, float, float]
Role = Literal["tool", "anatomy", "unboxed"]  # the last is an instrument that only a mask shows


class Topic(NamedTuple):
    """What a question asks, however it is spelled."""

    kind: str
    subject: str | None


@dataclass(frozen=True)
class LabelledObject:
    """A box, and what is known about the thing in it. An answer of None is unknown."""

    box: Box  # xyxy in pixels of the frame
    answers: dict[Topic, str | None]
    role: Role = "tool"
    tip: tuple[float, float] | None = None

    @property
    def name(self) -> str:
        topic = next(iter(self.answers))
        return topic.subject or topic.kind


@dataclass(frozen=True)
class Coverage:
    """What a frame's set labels. Nothing else is learned from the frame, nor scored on it."""

    roles: frozenset[Role] = frozenset({"tool"})
    unlabelled: frozenset[str] = frozenset()  # names that other sets of its kind of surgery have, and it lacks
    surgery: str = ""
    surgery_tools: frozenset[str] = frozenset()  # what an instrument with no name may be; empty is any


@dataclass
class LabelledFrame:
    image: Path
    split: str
    video: str | None = None
    objects: list[LabelledObject] = field(default_factory=list)
    scene: dict[Topic, str] = field(default_factory=dict)  # answers that have no box
    mask: Path | None = None
    size: tuple[int, int] | None = None  # the width and height that the labels assume
    time_s: float | None = None  # in its operation
    mounted: tuple[str, ...] = ()  # the tools that were in use
    coverage: Coverage = Coverage()
    origin: str = field(default="", compare=False)  # the file and line of its first label

    @property
    def labels(self) -> list[Mapping[Topic, str | None]]:
        return [self.scene, *(item.answers for item in self.objects)]


@dataclass(frozen=True)
class Dataset:
    root: Path
    name: str
    frames: list[LabelledFrame]
    wording: dict[Topic, str]
    # Locations are the quadrants of the boxes' centres, so they can be worked out again once a box moves.
    locations_follow_boxes: bool
    gives_boxes: bool = True  # or else its boxes only say where the tools are, and its answers have none
    workflows: tuple[Path, ...] = ()  # tables of the phases and tools of other operations

    def split(self, name: str) -> list[LabelledFrame]:
        return [frame for frame in self.frames if frame.split == name]

    def of_surgery(self, surgery: str) -> Self:
        return replace(self, frames=[frame for frame in self.frames if frame.coverage.surgery == surgery])

    def with_val_in_train(self) -> Self:
        return replace(
            self, frames=[replace(frame, split="train") for frame in self.split("train") + self.split("val")]
        )

    def required_split(self, name: str) -> list[LabelledFrame]:
        if frames := self.split(name):
            return frames
        present = ", ".join(split for split in SPLITS if self.split(split))
        raise VqlaError(f"{self.root}: has no `{name}` frames, only {present}")


def plain_name(name: str) -> str:
    """One spelling for `Tool-Manipulation`, `Tool_Manipulation` and `tool manipulation`."""
    return re.sub(r"[\s_-]+", " ", name).strip().lower()
