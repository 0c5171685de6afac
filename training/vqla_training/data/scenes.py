"""A labelled frame as a model sees it: the prepared image, with boxes in 0..1 of it."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from vqla.errors import VqlaError
from vqla.imaging.borders import find_roi
from vqla.imaging.boxes import Rectangle, iou
from vqla.imaging.frames import PackedFrame, frame_from_array
from vqla.imaging.images import read_image
from vqla.imaging.preprocessing import InputSpec, preprocess
from vqla.model.metadata import Question
from vqla_training.data.labels import LabelledFrame, Topic, quadrant
from vqla_training.data.questions import YES, tool_list


class Fact(NamedTuple):
    """One right reply to a question."""

    answer: str | None  # None: the tool is there, but this answer is not labelled
    box: np.ndarray | None


@dataclass(frozen=True)
class Scene:
    image: np.ndarray  # uint8 [h, w, 3]
    boxes: np.ndarray  # [N, 4], one per object
    answers: list[dict[Topic, str | None]]  # one per object
    scene_answers: dict[Topic, str]
    instance_mask: np.ndarray | None = None  # uint8 [h, w]: 1 + the index of the object at each pixel, or 0

    @property
    def tools(self) -> list[str | None]:
        """The tool that each object is."""
        return [next(iter(known)).subject for known in self.answers]

    def facts(self, question: Question, locations_follow_boxes: bool) -> list[Fact] | None:
        """The right replies: none if the tool is absent, and None if the labels do not say."""
        if question.kind == "tools":
            return [Fact(tool_list(self.tools), None)]
        if question.kind == "presence":
            located = self.facts(replace(question, kind="location"), False)
            return located and [Fact(YES, fact.box) for fact in located]
        topic = Topic(question.kind, question.subject)
        if topic in self.scene_answers:
            return [Fact(self.scene_answers[topic], None)]
        from_box = topic.kind == "location" and locations_follow_boxes
        facts = [
            Fact(quadrant(box) if from_box else known[topic], box if question.has_box else None)
            for box, known in zip(self.boxes, self.answers, strict=True)
            if topic in known
        ]
        if facts:
            return facts
        return [] if topic.subject and topic.subject not in self.tools else None


def read_frame(labels: LabelledFrame) -> PackedFrame:
    frame = read_image(labels.image)
    height, width = frame.planes[0].shape[:2]
    if labels.size not in (None, (width, height)):
        raise VqlaError(
            f"{labels.image}: is {width}x{height}, but its labels are for {labels.size}; use the labelled frames"
        )
    return frame


def make_scene(labels: LabelledFrame, image: np.ndarray, roi: Rectangle) -> Scene:
    boxes = roi.to_fractions(np.reshape([item.box for item in labels.objects], (-1, 4))).clip(0, 1)
    if (boxes[:, 2:] <= boxes[:, :2]).any():
        raise VqlaError(f"{labels.origin}: {labels.image} has a box outside its image; correct or remove it")
    return Scene(image, boxes, [item.answers for item in labels.objects], labels.scene)


def load_scenes(
    frames: Sequence[LabelledFrame], spec: InputSpec, change: Callable[[np.ndarray], np.ndarray] | None = None
) -> list[Scene]:
    """Prepare every frame once. The images live in a scratch file, so a set may be larger than memory.

    `change` alters a frame's pixels first, at its own size and inside its borders.
    """
    if not frames:
        return []
    with tempfile.TemporaryFile() as file:
        images = np.memmap(file, np.uint8, "w+", shape=(len(frames), spec.height, spec.width, 3))
    scenes = []
    for labels, image in zip(frames, np.asarray(images), strict=True):
        frame = read_frame(labels)
        roi = find_roi(frame)
        if change:
            changed = change(frame.planes[0][roi.top : roi.bottom, roi.left : roi.right])
            image[:], _ = preprocess(frame_from_array(changed, "rgb"), spec, Rectangle(0, 0, *changed.shape[1::-1]))
        else:
            image[:], _ = preprocess(frame, spec, roi)
        scene = make_scene(labels, image, roi)
        scenes.append(replace(scene, instance_mask=_instance_mask(labels, frame, scene, roi)))
    return scenes


def _instance_mask(labels: LabelledFrame, frame: PackedFrame, scene: Scene, roi: Rectangle) -> np.ndarray | None:
    """Give each box the pixels of the mask value whose extent fits it best. None if a box has none."""
    if labels.mask is None:
        return None
    with Image.open(labels.mask) as image:
        mask = np.asarray(image if image.mode == "P" else image.convert("L"))
    if mask.shape != frame.planes[0].shape[:2]:
        raise VqlaError(f"{labels.mask}: is not the size of {labels.image}; correct or remove the mask")
    height, width = scene.image.shape[:2]
    mask = mask[roi.top : roi.bottom, roi.left : roi.right]
    mask = cv2.resize(mask, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)

    instance_mask = np.zeros_like(mask)
    # Large boxes go first, so that a small one inside them keeps its own pixels.
    for index in np.argsort(-np.prod(scene.boxes[:, 2:] - scene.boxes[:, :2], axis=1)):
        left, top, right, bottom = (scene.boxes[index] * ((width, height) * 2)).round().astype(int)
        window = np.s_[top : bottom + 1, left : right + 1]
        candidates = [mask[window] == value for value in np.unique(mask[window]) if value]
        if not candidates:
            return None
        fits = [iou(extent(pixels), np.array([0.0, 0, 1, 1])) for pixels in candidates]
        instance_mask[window][candidates[int(np.argmax(fits))]] = index + 1
    return instance_mask


def extent(pixels: np.ndarray) -> np.ndarray:
    """The box in 0..1 around the true pixels."""
    left, top, width, height = cv2.boundingRect(pixels.view(np.uint8))
    return np.array([left, top, left + width, top + height]) / (pixels.shape[::-1] * 2)
