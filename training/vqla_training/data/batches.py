"""Turns scenes into the tensors that a loss takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vqla.model.metadata import Description
from vqla_training.data.augment import Augmenter
from vqla_training.data.labels import plain_name
from vqla_training.data.scenes import Scene

UNKNOWN = -100  # what PyTorch's cross-entropy ignores
MASK_STEP = 4


class Targets(NamedTuple):
    """The truth for B images and Q questions, with up to K right replies to each."""

    answers: Tensor  # int64 [B, Q, K], or UNKNOWN
    boxes: Tensor  # [B, Q, K, 4]
    has_box: Tensor  # bool [B, Q, K]
    present: Tensor  # bool [B, Q]: what it asks about is in view
    absent: Tensor  # bool [B, Q]; the answer is then the question's `absent` one, if it has that one
    masks: Tensor  # int64 [B, h / MASK_STEP, w / MASK_STEP]: 1 + the first question about the tool there, 0 or UNKNOWN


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
    """Frames, or (frame, question) pairs. Keys are (epoch, number), so that a resumed run draws the very same ones."""

    scenes: Sequence[Scene]
    description: Description
    locations_follow_boxes: bool
    augmenter: Augmenter | None = None
    seed: int = 0
    in_pairs: bool = False
    features: np.ndarray | None = None  # each scene's frozen features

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

    def __getitem__(self, key: tuple[int, int]) -> Sample:
        index, row = self.samples[key[1]]
        scene = self.scenes[index]
        if self.augmenter:
            scene = self.augmenter(scene, np.random.default_rng([self.seed, *key]))
        return Sample(scene, index, row)

    def epoch_keys(self, epoch: int, count: int) -> list[tuple[int, int]]:
        """`count` shuffled keys, going round again if there are too few samples."""
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.samples))
        return [(epoch, int(number)) for number in np.resize(order, count)]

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
        masks = np.stack([self._mask(sample.scene) for sample in samples])
        return Targets(*map(torch.from_numpy, (answers, boxes, has_box, present, absent, masks)))

    def _mask(self, scene: Scene) -> np.ndarray:
        every = np.s_[MASK_STEP // 2 :: MASK_STEP, MASK_STEP // 2 :: MASK_STEP]
        if scene.instance_mask is None:
            return np.full(scene.image[every].shape[:2], UNKNOWN)
        subjects = [question.subject for question in self.description.questions]
        return np.array([0, *(1 + subjects.index(tool) for tool in scene.tools)])[scene.instance_mask[every]]
