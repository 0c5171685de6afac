"""What all of the papers' models share: the embeddings, the heads and the loss."""

import math
from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from vqla.picture import PictureSpec
from vqla_training.data.batches import UNKNOWN, Targets
from vqla_training.geometry import generalized_iou
from vqla_training.models.contract import QUESTION_TOKENS, Model, Prediction, Syllabus
from vqla_training.models.papers.config import Config
from vqla_training.models.papers.sight import SIGHTS, Freezable

BERT_EPS = 1e-12


class Embeddings(nn.Module):
    """VisualBERT's. The authors give all image tokens one position, which is the same as the projection's bias."""

    def __init__(self, words: int, features: int, width: int) -> None:
        super().__init__()
        self.words = nn.Embedding(words, width)
        self.positions = nn.Parameter(0.1 * torch.randn(QUESTION_TOKENS, width))
        self.projection = nn.Linear(features, width)

    def text(self, tokens: Tensor) -> Tensor:
        return self.words(tokens) + self.positions

    def image(self, seen: Tensor) -> Tensor:
        return self.projection(seen)[:, None]


class PaperModel(Model, Freezable):
    """A subclass says what it keeps of a question, and how it pools that and the image into one vector."""

    pretrained_modules = ("sight", "encoder")
    takes_pairs = True

    def __init__(self, config: Config, syllabus: Syllabus, pretrained: bool) -> None:
        super().__init__()
        self.config, self.picture = config, PictureSpec(config.height, config.width, "antialias")
        sight: Any = SIGHTS[config.features](config, pretrained)
        self.sight = sight
        if config.features == "regions":
            self.why_not_exportable = "a model on Faster R-CNN regions only trains and is scored"
        width = config.channels
        self.embeddings = Embeddings(syllabus.words, sight.features, width)
        self.classifier = nn.Linear(width, len(syllabus.answers))
        self.box_features = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.box = nn.Linear(width, 4)

    @abstractmethod
    def encode(self, tokens: Tensor) -> list[Tensor]:
        """All that depends on the question alone, in parts of any shape [Q, ...]."""

    @abstractmethod
    def pool(self, seen: Tensor, parts: list[Tensor], allowed: Tensor) -> Tensor:
        """Image tokens [B, 25, F] and those parts, as [1 or B, Q, ...], to [B, Q, W]."""

    def encode_questions(self, tokens: Tensor) -> Tensor:
        parts = self.encode(tokens)
        self._shapes = [tuple(part.shape[1:]) for part in parts]
        return torch.cat([part.flatten(1).float() for part in parts], dim=1)

    def see(self, frames: Tensor) -> Tensor:
        return self.sight(frames)

    def frozen_sight(self) -> nn.Module | None:
        return self.sight if self.sight.frozen else None

    def answer(self, seen: Tensor, encoded: Tensor, allowed: Tensor) -> Prediction:
        flat = (encoded if encoded.ndim == 3 else encoded[None]).split(list(map(math.prod, self._shapes)), dim=-1)
        parts = [part.unflatten(-1, shape) for part, shape in zip(flat, self._shapes, strict=True)]
        pooled = self.pool(seen, parts, allowed)
        with torch.autocast(seen.device.type, enabled=False):  # boxes need more than 8 bits
            centres, sizes = self.box(self.box_features(pooled.float())).sigmoid().chunk(2, dim=-1)
            boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)
            return Prediction(self.classifier(pooled.float()) + allowed, boxes)

    def loss(self, prediction: Prediction, targets: Targets) -> Tensor:
        """Cross-entropy + L1 + GIoU, against the nearest of the right replies where there are several."""
        boxes, labelled = prediction.boxes[:, :, None], targets.answers != UNKNOWN
        errors = (_centre_and_size(boxes) - _centre_and_size(targets.boxes)).abs().sum(-1)
        if self.config.giou:
            errors = errors + 1 - generalized_iou(boxes, targets.boxes)
        surprise = -prediction.logits.log_softmax(-1).gather(-1, targets.answers.clamp(min=0))
        distance = torch.where(targets.has_box, errors, surprise.masked_fill(~labelled, torch.inf))
        nearest = torch.zeros_like(labelled).scatter(-1, distance.argmin(-1, keepdim=True), True)
        return _mean(surprise, nearest & labelled) + _mean(errors, nearest & targets.has_box)


def _mean(values: Tensor, chosen: Tensor) -> Tensor:
    return values[chosen].sum() / chosen.sum().clamp(min=1)


def _centre_and_size(boxes: Tensor) -> Tensor:
    low, high = boxes.chunk(2, dim=-1)
    return torch.cat([(low + high) / 2, high - low], dim=-1)
