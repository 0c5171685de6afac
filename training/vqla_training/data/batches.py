"""Turns scenes into the tensors that a loss takes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vqla.description import Description
from vqla_training.data.augment import Augmentation, augment
from vqla_training.data.labels import plain_name
from vqla_training.data.scenes import Scene

UNKNOWN = -100  # what PyTorch's cross-entropy ignores


class Targets(NamedTuple):
    """The truth for B pictures and all Q questions, with up to K right replies to each."""

    answers: Tensor  # int64 [B, Q, K], or UNKNOWN
    boxes: Tensor  # [B, Q, K, 4]
    has_box: Tensor  # bool [B, Q, K]
    absent: Tensor  # bool [B, Q]: the right answer is not-visible


@dataclass(frozen=True)
class TrainingScenes(torch.utils.data.Dataset):
    """Augmented scenes, keyed by (epoch, index) so that a resumed run draws the very same ones."""

    scenes: Sequence[Scene]
    description: Description
    augmentation: Augmentation
    locations_follow_boxes: bool
    seed: int

    @cached_property
    def _donors(self) -> list[list[Scene]]:
        by_tool = defaultdict(list)
        for scene in self.scenes:
            for tool in dict.fromkeys(topic.subject for known in scene.answers for topic in known):
                by_tool[tool].append(scene)
        return list(by_tool.values())

    def __getitem__(self, key: tuple[int, int]) -> Scene:
        rng = np.random.default_rng([self.seed, *key])
        return augment(self.scenes[key[1]], self._donors, self.augmentation, self.locations_follow_boxes, rng)

    def epoch_keys(self, epoch: int, count: int) -> list[tuple[int, int]]:
        """`count` shuffled keys, going round again if there are too few scenes."""
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.scenes))
        return [(epoch, int(index)) for index in np.resize(order, count)]

    def collate(self, scenes: list[Scene]) -> tuple[Tensor, Targets]:
        questions = self.description.questions
        numbers = {plain_name(answer): number for number, answer in enumerate(self.description.answers)}
        facts = [[scene.facts(question, self.locations_follow_boxes) for question in questions] for scene in scenes]
        shape = (
            len(scenes),
            len(questions),
            max(1, *(len(replies or ()) for row in facts for replies in row)),
        )
        answers, boxes = np.full(shape, UNKNOWN), np.zeros((*shape, 4), np.float32)
        has_box, absent = np.zeros(shape, bool), np.zeros(shape[:2], bool)
        for row, column in np.ndindex(shape[:2]):
            absent[row, column] = facts[row][column] == []
            for slot, (answer, box) in enumerate(facts[row][column] or ()):
                if answer is not None:
                    answers[row, column, slot] = numbers[plain_name(answer)]
                if box is not None:
                    boxes[row, column, slot], has_box[row, column, slot] = box, True
        pictures = torch.from_numpy(np.stack([scene.picture for scene in scenes]))
        return pictures, Targets(*map(torch.from_numpy, (answers, boxes, has_box, absent)))
