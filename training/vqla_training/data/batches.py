"""Turns scenes into the tensors that a loss takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vqla.model.metadata import UNKNOWN_TOOL, Description
from vqla_training.data.augment import Augmenter
from vqla_training.data.labels import Topic, plain_name
from vqla_training.data.questions import classes_of, subject_of
from vqla_training.data.scenes import Scene

UNKNOWN = -100  # what PyTorch's cross-entropy ignores
MASK_STEP = 4

type Key = tuple[int, ...]  # the epoch, the place in it, and last the sample's number


class ObjectTargets(NamedTuple):
    """Up to N objects in each of B images, for a detection head with T classes: instruments, then anatomy."""

    boxes: Tensor  # [B, N, 4]
    tips: Tensor  # [B, N, 2]; NaN where unknown
    classes: Tensor  # bool [B, N, T]: those that it may be. Padding has none.
    unboxed: Tensor  # bool [B, N]: only its mask is known
    masks: Tensor  # uint8 [B, h / MASK_STEP, w / MASK_STEP]: 1 + the object there, or 0
    fully_masked: Tensor  # bool [B]
    labelled: Tensor  # bool [B, T]: an object of this class would be among them
    overlay: Tensor  # as `masks`: 1 on panels, insets and text
    is_surgery: Tensor  # bool [B]


class Targets(NamedTuple):
    """The truth for B images and Q questions, with up to K right replies to each."""

    answers: Tensor  # int64 [B, Q, K], or UNKNOWN
    boxes: Tensor  # [B, Q, K, 4]
    has_box: Tensor  # bool [B, Q, K]
    present: Tensor  # bool [B, Q]: what it asks about is in view
    absent: Tensor  # bool [B, Q]; the answer is then the question's `absent` one, if it has that one
    objects: ObjectTargets


class Batch(NamedTuple):
    images: Tensor | None  # uint8 [B, h, w, 3]
    features: Tensor | None  # their frozen features, in their place
    rows: Tensor | None  # [B, 1]: each image's own question; None asks all of them
    targets: Targets


class Sample(NamedTuple):
    scene: Scene
    index: int  # type: ignore[assignment]
    row: int | None


@dataclass(frozen=True)
class TrainingScenes(torch.utils.data.Dataset):
    """Frames, or (frame, question) pairs. Keys seed the augmentation, so a resumed run draws the very same ones."""

    scenes: Sequence[Scene]
    description: Description
    locations_follow_boxes: bool
    augmenter: Augmenter | None = None
    seed: int = 0
    in_pairs: bool = False
    features: np.ndarray | None = None  # each scene's frozen features
    weights: np.ndarray | None = None  # how often each scene is drawn, if not evenly

    @cached_property
    def samples(self) -> list[tuple[int, int | None]]:
        if not self.in_pairs:
            return [(index, None) for index in range(len(self.scenes))]
        return [
            (index, row)
            for index, scene in enumerate(self.scenes)
            for row, question in enumerate(self.description.questions)
            if any(fact.answer for fact in scene.facts(question, self.locations_follow_boxes) or ())
        ]

    def __getitem__(self, key: Key) -> Sample:
        index, row = self.samples[key[-1]]
        scene = self.scenes[index]
        if self.augmenter:
            scene = self.augmenter(scene, np.random.default_rng([self.seed, *key]))
        return Sample(scene, index, row)

    def epoch_keys(self, epoch: int, count: int) -> list[Key]:
        """`count` shuffled keys, going round again if there are too few samples."""
        rng = np.random.default_rng([self.seed, epoch])
        order = rng.permutation(len(self.samples))
        if self.weights is not None:  # systematic sampling gives each sample its share to within one draw
            weights = self.weights[[self.samples[number][0] for number in order]]
            order = rng.permutation(
                order[
                    np.searchsorted(weights.cumsum(), (np.arange(count) + rng.random()) * weights.sum() / count).clip(
                        max=len(order) - 1
                    )
                ]
            )
        return [(epoch, draw, int(number)) for draw, number in enumerate(np.resize(order, count))]

    def collate(self, samples: list[Sample]) -> Batch:
        scenes, indices, rows = zip(*samples, strict=True)
        return Batch(
            torch.from_numpy(np.stack([scene.image for scene in scenes])) if self.features is None else None,
            None if self.features is None else torch.from_numpy(self.features[list(indices)]),
            torch.tensor(rows)[:, None] if self.in_pairs else None,
            self._targets(samples),
        )

    @cached_property
    def _numbers(self) -> dict[str, int]:
        answers = self.description.answers
        return {name: number for number, answer in enumerate(answers) for name in (plain_name(answer), answer)}

    def _targets(self, samples: list[Sample]) -> Targets:
        questions = self.description.questions
        asked = [questions if sample.row is None else [questions[sample.row]] for sample in samples]
        facts = [
            [sample.scene.facts(question, self.locations_follow_boxes) for question in own]
            for sample, own in zip(samples, asked, strict=True)
        ]
        shape = (len(samples), len(asked[0]), max(1, *(len(replies or ()) for row in facts for replies in row)))
        answers, boxes = np.full(shape, UNKNOWN), np.zeros((*shape, 4), np.float32)
        has_box, present, absent = np.zeros(shape, bool), np.zeros(shape[:2], bool), np.zeros(shape[:2], bool)
        for row, column in np.ndindex(shape[:2]):
            question, replies = asked[row][column], facts[row][column]
            present[row, column], absent[row, column] = bool(replies), replies == []
            if replies == [] and question.absent in question.answers:
                answers[row, column, 0] = self._numbers[question.absent]
            for slot, (answer, box) in enumerate(replies or ()):
                if answer is not None:
                    answers[row, column, slot] = self._numbers.get(plain_name(answer), UNKNOWN)
                if box is not None:
                    boxes[row, column, slot], has_box[row, column, slot] = box, True
        objects = self._objects([sample.scene for sample in samples])
        return Targets(*map(torch.from_numpy, (answers, boxes, has_box, present, absent)), objects)  # type: ignore[call-arg, arg-type]

    @cached_property
    def _classes(self) -> tuple[list[str], list[str]]:
        return classes_of(self.description.questions, self.description.detector)

    @cached_property
    def _class_topics(self) -> dict[Topic, str | None]:
        """A class's own box is that of the first question about it."""
        firsts = {subject_of(it): Topic(it.kind, it.subject) for it in reversed(self.description.questions)}
        return {
            topic: name for name, topic in ({it: Topic("location", it) for it in self._classes[0]} | firsts).items()
        }

    def _objects(self, scenes: list[Scene]) -> ObjectTargets:
        instruments, anatomy = self._classes
        names, shape = instruments + anatomy, (len(scenes), max(1, *(len(scene.instances) for scene in scenes)))
        boxes, tips = np.zeros((*shape, 4), np.float32), np.full((*shape, 2), np.nan, np.float32)
        classes, unboxed = np.zeros((*shape, len(names)), bool), np.zeros(shape, bool)
        for row, scene in enumerate(scenes):
            boxes[row, : len(scene.boxes)], tips[row, : len(scene.boxes)] = scene.boxes, scene.tips
            for column, instance in enumerate(scene.instances):
                own = {self._class_topics.get(topic) for topic in instance.answers}
                if instance.name == UNKNOWN_TOOL:
                    own = {*(instance.candidates or instruments)}
                classes[row, column], unboxed[row, column] = [name in own for name in names], instance.role == "unboxed"
        labelled = [
            [name not in it.coverage.unlabelled and "tool" in it.coverage.roles for name in instruments]
            + [it.would_label(name, is_anatomy=True) for name in anatomy]
            for it in scenes
        ]
        every = np.s_[MASK_STEP // 2 :: MASK_STEP, MASK_STEP // 2 :: MASK_STEP]
        masks = np.stack([scene.instance_mask[every] for scene in scenes])
        overlay = np.stack([0 * masks[0] if scene.overlay is None else scene.overlay[every] for scene in scenes])
        fully_masked, is_surgery = np.transpose([(scene.fully_masked, scene.is_surgery) for scene in scenes])
        parts = (boxes, tips, classes, unboxed, masks, fully_masked, np.array(labelled), overlay, is_surgery)
        return ObjectTargets(*map(torch.from_numpy, parts))
