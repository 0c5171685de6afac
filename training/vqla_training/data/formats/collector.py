"""Gathers frames and their tools' boxes into a data set, and generates its questions."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from vqla.errors import VqlaError
from vqla_training.data.formats.text import NO_VALUE, parse_number
from vqla_training.data.image_checks import check_stated_size, displayed_size
from vqla_training.data.labels import Box, Coverage, Dataset, LabelledFrame, LabelledObject, Role, Topic, plain_name
from vqla_training.data.synonyms import GROUPS

UNSET = {*NO_VALUE, "none", "__undefined__"}  # of an attribute
TEMPLATES = {
    "location": "Where is the {} located?",
    "state": "What is the state of the {}?",
    "target": "What is the {} acting on?",
    "phase": "What is the surgical phase?",
    "step": "What is the surgical step?",
}


class Collector:
    def __init__(self, root: Path) -> None:
        self._root, self._origin = root, str(root)
        self._frames: dict[Path, LabelledFrame] = {}
        self._spellings = {re.sub("[ -]", "", name): name for group in reversed(GROUPS) for name in reversed(group)}

    @contextmanager
    def at(self, origin: object) -> Iterator[None]:
        """Within this block a ValueError is the fault of the labels at `origin`: a file, and a place in it."""
        self._origin = str(origin)
        try:
            yield
        except ValueError as error:
            raise VqlaError(f"{origin}: {error}; correct or remove it") from None

    def frame(self, image: Path, split: str, video: str | None, size: tuple[int, int] | None = None) -> LabelledFrame:
        frame = self._frames.setdefault(image, LabelledFrame(image, split, video, size=size, origin=self._origin))
        if frame.split != split:
            raise ValueError(f"{image.name} is in both {frame.split} and {split}")
        return frame

    def add_object(
        self,
        frame: LabelledFrame,
        name: str,
        box: Box,
        action: str = "",
        target: str = "",
        role: Role = "tool",
        tip: tuple[float, float] | None = None,
    ) -> None:
        if frame.size and (box[0] >= frame.size[0] or box[1] >= frame.size[1] or min(box[2:]) <= 0):
            if frame.image.is_file():  # the fault may be the stated size's
                check_stated_size(frame, displayed_size(frame.image))
            raise ValueError(f"the box lies outside {frame.image.name}")
        if frame.size and max(box) <= 1 < min(frame.size):
            raise ValueError("the box is in fractions of the image, not in pixels")
        tool = self._tool(name)
        known = {"location": None, "state": plain_name(action) or None, "target": plain_name(target) or None}
        item = LabelledObject(box, {Topic(kind, tool): answer for kind, answer in known.items()}, role, tip)
        if item not in frame.objects:  # a repeated label is not a second tool
            frame.objects.append(item)

    def add_shape(self, frame: LabelledFrame, name: str, box: Box, attributes: Mapping[str, Any]) -> None:
        """A box with CVAT's attributes. Its `rotation` is in degrees, about its centre."""
        given = {key.lower(): "" if str(it).strip().lower() in UNSET else str(it) for key, it in attributes.items()}
        if angle := np.radians(parse_number(given.get("rotation") or "0")):
            centre, sides = np.add(box[:2], box[2:]) / 2, np.subtract(box[2:], box[:2])
            reach = np.abs([[np.cos(angle), np.sin(angle)], [np.sin(angle), np.cos(angle)]]) @ sides / 2
            box = tuple(np.hstack([centre - reach, centre + reach]).round(2).tolist())
        self.add_object(frame, name, box, given.get("action") or given.get("state", ""), given.get("target", ""))
        for kind in ("phase", "step"):
            self.add_scene_answer(frame, kind, given.get(kind, ""))

    def add_scene_answer(self, frame: LabelledFrame, kind: str, name: str) -> None:
        answer = plain_name(name)
        if answer and (other := frame.scene.setdefault(Topic(kind, None), answer)) != answer:
            raise ValueError(f"{frame.image.name} has two {kind}s, {other!r} and {answer!r}")

    def dataset(self, name: str | None = None, gives_boxes: bool = True) -> Dataset:
        frames = list(self._frames.values())
        if not frames:
            raise VqlaError(f"{self._origin}: labels no frames; see docs/data.md")
        roles = frozenset(item.role for frame in frames for item in frame.objects)
        for frame in frames if "anatomy" in roles else ():
            frame.coverage = Coverage(roles)
        topics = {topic for frame in frames for known in frame.labels for topic in known}
        wording = {topic: TEMPLATES[topic.kind].format(topic.subject) for topic in topics}
        return Dataset(self._root, name or self._root.resolve().name, frames, wording, True, gives_boxes)

    def _tool(self, name: str) -> str:
        """One spelling for `SpecimenBag`, `specimen_bag` and `SPECIMENBAG`."""
        words = plain_name(re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name))
        if not words:
            raise ValueError("the box has no tool")
        return self._spellings.setdefault(words.replace(" ", ""), words)
