"""A labelled frame as a model sees it: the preprocessed image, with boxes in 0..1 of it."""

import math
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from vqla.errors import VqlaError
from vqla.imaging.borders import find_roi
from vqla.imaging.boxes import Rectangle
from vqla.imaging.frames import PackedFrame, frame_from_array
from vqla.imaging.images import read_image
from vqla.imaging.preprocessing import InputSpec, preprocess
from vqla.model.metadata import UNKNOWN_TOOL, YES, Question
from vqla.model.queries import quadrant
from vqla_training.data.image_checks import check_stated_size
from vqla_training.data.instance_masks import extent, read_instance_mask, tip_of
from vqla_training.data.labels import Coverage, LabelledFrame, Role, Topic
from vqla_training.data.questions import tool_list

UNIT_SQUARE = Rectangle(0, 0, 1, 1)


class Fact(NamedTuple):
    """One right reply to a question."""

    answer: str | None  # None: the tool is there, but this answer is not labelled
    box: np.ndarray | None


class Instance(NamedTuple):
    answers: dict[Topic, str | None]
    role: Role = "tool"
    candidates: frozenset[str] = frozenset()  # what it may be, if it has no name; empty is any tool
    has_tip: bool = False  # in its labels; other tips are worked out from masks

    @property
    def name(self) -> str | None:
        return next(iter(self.answers)).subject


@dataclass(frozen=True)
class Scene:
    image: np.ndarray  # uint8 [h, w, 3]; larger than the mask, if augmentation is yet to shrink it
    instances: list[Instance]
    boxes: np.ndarray  # [N, 4]
    tips: np.ndarray  # [N, 2]; NaN where unknown
    instance_mask: np.ndarray  # uint8, at the model's size: 1 + the index of the instance at each pixel, or 0
    scene_answers: dict[Topic, str]
    fully_masked: bool = False  # no instrument, nor a shaft, lies outside the mask
    coverage: Coverage = field(default_factory=Coverage)
    overlay: np.ndarray | None = None  # uint8, as the mask: 1 where panels, insets or text were drawn
    is_surgery: bool = True
    roi: Rectangle = UNIT_SQUARE  # in its frame

    @classmethod
    def empty(cls, image: np.ndarray, is_surgery: bool = True) -> Self:
        coverage = Coverage() if is_surgery else Coverage(frozenset({"tool", "anatomy"}))
        mask = np.zeros(image.shape[:2], np.uint8)
        return cls(image, [], np.zeros((0, 4)), np.zeros((0, 2)), mask, {}, True, coverage, is_surgery=is_surgery)

    @property
    def size(self) -> tuple[int, int]:
        """The model's width and height."""
        return self.instance_mask.shape[1], self.instance_mask.shape[0]

    @property
    def aspect(self) -> float:
        return (self.roi.right - self.roi.left) / (self.roi.bottom - self.roi.top)

    def indices(self, *roles: Role) -> list[int]:
        return [index for index, instance in enumerate(self.instances) if instance.role in roles]

    def would_label(self, name: str, is_anatomy: bool) -> bool:
        """Whether the lack of a label means that it is not in view."""
        if ("anatomy" if is_anatomy else "tool") not in self.coverage.roles or name in self.coverage.unlabelled:
            return False
        unnamed = (it.candidates for it in self.instances if it.name == UNKNOWN_TOOL)
        return is_anatomy or not any(name in candidates or not candidates for candidates in unnamed)

    def facts(self, question: Question, locations_follow_boxes: bool) -> list[Fact] | None:
        """The right replies: none if the tool is absent, and None if the labels do not say."""
        if question.kind == "tools":
            names = [self.instances[index].name for index in self.indices("tool", "unboxed")]
            return (
                [Fact(tool_list(names), None)] if "tool" in self.coverage.roles and UNKNOWN_TOOL not in names else None
            )
        if question.kind == "presence":
            located = self.facts(replace(question, kind="location"), False)
            return located and [Fact(YES, fact.box) for fact in located]
        topic = Topic(question.kind, question.subject)
        if topic in self.scene_answers:
            return [Fact(self.scene_answers[topic], None)]
        from_box = topic.kind == "location" and locations_follow_boxes
        facts = [
            Fact(quadrant(box) if from_box else instance.answers[topic], box if question.has_box else None)
            for box, instance in zip(self.boxes, self.instances, strict=True)
            if topic in instance.answers
        ]
        if facts or not topic.subject or any(instance.name == topic.subject for instance in self.instances):
            return facts or None
        return [] if self.would_label(topic.subject, question.is_anatomy) else None


def read_frame(labels: LabelledFrame) -> PackedFrame:
    frame = read_image(labels.image)
    height, width = frame.planes[0].shape[:2]
    check_stated_size(labels, (width, height))
    return frame


def load_scenes(
    frames: Sequence[LabelledFrame],
    spec: InputSpec,
    change: Callable[[np.ndarray], np.ndarray] | None = None,
    detail: int = 1,
) -> list[Scene]:
    """Preprocess every frame once. The images live in a scratch file, so a set may be larger than memory.

    `change` alters a frame's pixels first, at its own size and inside its borders. With `detail`, images keep up to
    that many times the model's size, so that augmentation shrinks them in one step, aliasing as the engine does.
    """
    if not frames:
        return []
    scenes, shapes = [], []
    with tempfile.TemporaryFile() as file:
        for labels in frames:
            frame = read_frame(labels)
            roi = find_roi(frame)
            scenes.append(replace(_labelled_scene(labels, frame, roi, spec), roi=roi))
            pixels = frame.planes[0][roi.top : roi.bottom, roi.left : roi.right]
            pixels = change(pixels) if change else pixels
            height, width = np.minimum(pixels.shape[:2], (detail * spec.height, detail * spec.width)).tolist()
            kept = spec if detail == 1 else InputSpec(height, width, spec.filter)
            image, _ = preprocess(frame_from_array(pixels, "rgb"), kept, Rectangle(0, 0, *pixels.shape[1::-1]))
            file.write(image.tobytes())
            shapes.append(image.shape)
        file.flush()
        sizes = list(map(math.prod, shapes))
        images = np.split(np.asarray(np.memmap(file, np.uint8, "r+")), np.cumsum(sizes)[:-1])
    return [replace(it, image=image.reshape(shape)) for it, image, shape in zip(scenes, images, shapes, strict=True)]


def _labelled_scene(labels: LabelledFrame, frame: PackedFrame, roi: Rectangle, spec: InputSpec) -> Scene:
    """All but its image."""
    boxes = roi.to_fractions(np.reshape([item.box for item in labels.objects], (-1, 4))).clip(0, 1)
    if (boxes[:, 2:] <= boxes[:, :2]).any():
        raise VqlaError(f"{labels.origin}: {labels.image} has a box outside its image; correct or remove it")
    corners = np.reshape([(item.tip or (np.nan, np.nan)) * 2 for item in labels.objects], (-1, 4))
    tips, coverage = roi.to_fractions(corners)[:, :2].clip(0, 1), labels.coverage
    instances = [Instance(item.answers, item.role, coverage.surgery_tools, bool(item.tip)) for item in labels.objects]
    size, labels_tools = (spec.width, spec.height), "tool" in coverage.roles
    mask = read_instance_mask(labels.mask, frame, roi, boxes, size) if labels.mask else None
    if mask is None:
        nothing = np.broadcast_to(np.uint8(0), size[::-1])
        return Scene(nothing, instances, boxes, tips, nothing, labels.scene, labels_tools and not instances, coverage)

    for index, instance in enumerate(instances):
        if instance.role == "tool" and np.isnan(tips[index, 0]):
            tips[index] = tip_of(mask == index + 1)
    unboxed = mask > len(instances)
    if labels_tools or not unboxed.any():
        mask[unboxed] = 0
    else:  # a set of anatomy masks its instruments, and gives them no boxes
        instances.append(Instance({Topic("location", UNKNOWN_TOOL): None}, "unboxed", coverage.surgery_tools))
        boxes, tips = np.vstack([boxes, extent(unboxed)]), np.vstack([tips, (np.nan, np.nan)])
    return Scene(mask, instances, boxes, tips, mask, labels.scene, labels_tools or bool(unboxed.any()), coverage)
