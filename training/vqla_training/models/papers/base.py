"""What all of the papers' models share: the embeddings, the heads and the loss."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from vqla.imaging.boxes import generalized_iou
from vqla.imaging.preprocessing import InputSpec
from vqla_training.data.batches import UNKNOWN, Targets
from vqla_training.models.contract import QUESTION_TOKENS, Model, Prediction, TaskSpec
from vqla_training.models.papers.config import PaperConfig
from vqla_training.models.papers.image_encoders import IMAGE_ENCODERS, Freezable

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

    def image(self, features: Tensor) -> Tensor:
        return self.projection(features)[:, None]


class PaperModel(Model, Freezable):
    """A subclass says what it keeps of a question, and how it pools that and the image into one vector."""

    pretrained_modules = ("image_encoder", "encoder")
    takes_pairs = True

    def __init__(self, config: PaperConfig, task: TaskSpec, pretrained: bool) -> None:
        super().__init__()
        self.config, self.input_spec = config, InputSpec(config.height, config.width, "antialias")
        image_encoder: Any = IMAGE_ENCODERS[config.features](config, pretrained)
        self.image_encoder = image_encoder
        if config.features == "regions":
            self.why_not_exportable = "a model on Faster R-CNN regions only trains and is scored"
        width = config.channels
        self.embeddings = Embeddings(len(task.vocabulary), image_encoder.features, width)
        self.classifier = nn.Linear(width, len(task.answers))
        self.box_features = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.box = nn.Linear(width, 4)

    @classmethod
    def named_axes(cls, task: TaskSpec) -> dict[str, tuple[int, Sequence[object]]]:
        answers = dict.fromkeys(["classifier.weight", "classifier.bias"], (0, task.answers))
        return {"embeddings.words.weight": (0, task.vocabulary), **answers}

    @abstractmethod
    def encode(self, tokens: Tensor) -> list[Tensor]:
        """All that depends on the question alone, in parts of any shape [Q, ...]."""

    @abstractmethod
    def pool(self, features: Tensor, parts: list[Tensor], allowed: Tensor) -> Tensor:
        """Image tokens [B, 25, F] and those parts, as [1 or B, Q, ...], to [B, Q, W]."""

    def encode_questions(self, tokens: Tensor) -> Tensor:
        parts = self.encode(tokens)
        self._shapes = [tuple(part.shape[1:]) for part in parts]
        return torch.cat([part.flatten(1).float() for part in parts], dim=1)

    def encode_image(self, frames: Tensor) -> Tensor:
        return self.image_encoder(frames)

    def frozen_image_encoder(self) -> nn.Module | None:
        return self.image_encoder if self.image_encoder.frozen else None

    def answer(self, features: Tensor, encoded: Tensor, allowed: Tensor) -> Prediction:
        flat = (encoded if encoded.ndim == 3 else encoded[None]).split(list(map(math.prod, self._shapes)), dim=-1)
        parts = [part.unflatten(-1, shape) for part, shape in zip(flat, self._shapes, strict=True)]
        pooled = self.pool(features, parts, allowed)
        with torch.autocast(features.device.type, enabled=False):  # boxes need more than 8 bits
            centres, sizes = self.box(self.box_features(pooled.float())).sigmoid().chunk(2, dim=-1)
            boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)
            return Prediction(self.classifier(pooled.float()) + allowed, boxes)

    def loss(self, prediction: Prediction, targets: Targets) -> Tensor:
        """Cross-entropy + L1 + GIoU, against the nearest of the right replies where there are several."""
        boxes, labelled = prediction.boxes[:, :, None], targets.answers != UNKNOWN
        errors = (_centre_and_size(boxes) - _centre_and_size(targets.boxes)).abs().sum(-1)
        if self.config.giou:
            errors = errors + 1 - generalized_iou(boxes, targets.boxes)
        nll = -prediction.logits.log_softmax(-1).gather(-1, targets.answers.clamp(min=0))
        distance = torch.where(targets.has_box, errors, nll.masked_fill(~labelled, torch.inf))
        nearest = torch.zeros_like(labelled).scatter(-1, distance.argmin(-1, keepdim=True), True)
        return _mean(nll, nearest & labelled) + _mean(errors, nearest & targets.has_box)


def _mean(values: Tensor, chosen: Tensor) -> Tensor:
    return values[chosen].sum() / chosen.sum().clamp(min=1)


def _centre_and_size(boxes: Tensor) -> Tensor:
    low, high = boxes.chunk(2, dim=-1)
    return torch.cat([(low + high) / 2, high - low], dim=-1)
