"""vqla-rt: a question picks out places on a stride-16 map, and the box and the answer are read there."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vqla.description import NOT_VISIBLE
from vqla.picture import PictureSpec
from vqla_training.data.batches import Targets
from vqla_training.geometry import iou
from vqla_training.models.contract import PAD_TOKEN, Model, Prediction, Syllabus
from vqla_training.models.rt_loss import Places, place_loss
from vqla_training.models.rt_trunk import STRIDE, Config, Trunk

FILTERS = 5  # a question's filters: one for how well a place fits, and four for the sides of its box
POSITION_FREQUENCIES = (3.0, 8.0, 20.0)


class Features(NamedTuple):
    places: Tensor  # [B, P, C]
    scene: Tensor  # [B, C]


PRESETS = {
    "full": Config(),
    "compact": Config(),
    "tiny": Config(
        "test_efficientnet", False, height=96, width=128, channels=48, depth=1, dropout=0.0, weight_noise=0.0
    ),
}


class VqlaRt(Model):
    pretrained_modules = ("trunk.stem", "trunk.stages")
    heavy_modules = ("trunk",)

    def __init__(self, config: Config, syllabus: Syllabus, pretrained: bool) -> None:
        super().__init__()
        self.config = config
        self.not_visible = syllabus.answers.index(NOT_VISIBLE) if NOT_VISIBLE in syllabus.answers else None
        self.picture = PictureSpec(config.height, config.width, "linear")
        channels = config.channels
        self.trunk = Trunk(config, pretrained)
        # Summing over words makes the questions about one tool look in the same places.
        self.words = nn.EmbeddingBag(syllabus.words, (FILTERS + 1) * channels, mode="sum", padding_idx=PAD_TOKEN)
        nn.init.normal_(self.words.weight, std=0.02)
        self.side_filters = nn.Linear(channels, 4)
        nn.init.normal_(self.side_filters.weight, std=0.01)
        nn.init.constant_(self.side_filters.bias, -1.5)
        self.fit_bias = nn.Parameter(torch.tensor(-4.0))
        self.presence = nn.Parameter(torch.tensor([2.0, 1.0]))  # scale and shift of the best fit
        self.read_features = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(2 * channels, channels))
        self.read_position = nn.Linear(2 * len(POSITION_FREQUENCIES), channels)
        self.classifier = nn.Sequential(
            nn.ReLU(), nn.Linear(channels, channels), nn.ReLU(), nn.Linear(channels, len(syllabus.answers))
        )
        rows, columns = config.height // STRIDE, config.width // STRIDE
        centres = torch.cartesian_prod((torch.arange(rows) + 0.5) / rows, (torch.arange(columns) + 0.5) / columns)
        self.centres = nn.Buffer(centres.flip(1), persistent=False)  # [P, 2], x then y
        self.frequencies = nn.Buffer(torch.tensor(POSITION_FREQUENCIES), persistent=False)

    def encode_questions(self, tokens: Tensor) -> Tensor:
        return self.words(tokens)

    def see(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        return self.trunk(frames)

    def answer(self, seen: tuple[Tensor, Tensor], encoded: Tensor, allowed: Tensor) -> Prediction:
        fine, coarse = seen
        with torch.autocast(fine.device.type, enabled=False):  # boxes need more than 8 bits
            features = Features(fine.flatten(2).transpose(1, 2).float(), coarse.float().mean((2, 3)))
            filters, meaning = encoded.split([FILTERS * self.config.channels, self.config.channels], dim=1)
            places = self._search(features, filters)
            weights = self._around_best(places)  # [B, Q, P]
            boxes = (weights[:, :, None] @ places.boxes)[:, :, 0].clamp(0, 1)
            logits = self._answer(features, weights.detach(), boxes.detach(), meaning) + allowed
            presence = places.fit.amax(-1) * self.presence[0] + self.presence[1]
            return Prediction(self._with_not_visible(logits, presence, allowed), boxes, (places, presence))

    def loss(self, prediction: Prediction, targets: Targets) -> Tensor:
        return place_loss(prediction, targets, self.centres, self.not_visible)

    def _search(self, features: Features, filters: Tensor) -> Places:
        responses = filters.reshape(-1, self.config.channels) @ features.places.transpose(1, 2)
        responses = responses.unflatten(1, (-1, FILTERS))  # [B, Q, FILTERS, P]
        # Most of a box is the same whichever question asks, so questions only adjust it.
        sides = self.side_filters(features.places)[:, None] + 0.1 * responses[:, :, 1:].transpose(2, 3)
        before, after = F.softplus(sides).chunk(2, dim=-1)
        boxes = torch.cat([self.centres - before, self.centres + after], dim=-1)
        return Places(responses[:, :, 0] + self.fit_bias, boxes)

    def _around_best(self, places: Places) -> Tensor:
        """Weights of the places that see the same thing as the best one, so two tools are never blended."""
        best = places.fit.argmax(-1)[..., None, None].expand(-1, -1, 1, 4)
        agreement = (iou(places.boxes, places.boxes.gather(2, best)) - 0.4).clamp(1e-6, 0.3)
        return (2 * places.fit + agreement.log()).softmax(-1)

    def _answer(self, features: Features, weights: Tensor, boxes: Tensor, meaning: Tensor) -> Tensor:
        local = weights @ features.places
        seen = torch.cat([local, features.scene[:, None].expand_as(local)], dim=-1)
        offset = (boxes[..., :2] + boxes[..., 2:]) / 2 - 0.5
        position = torch.tanh(offset[..., None] * self.frequencies).flatten(2)
        return self.classifier(self.read_features(seen) + 2 * self.read_position(position) + 4 * meaning)

    def _with_not_visible(self, logits: Tensor, presence: Tensor, allowed: Tensor) -> Tensor:
        """Logits whose softmax gives not-visible the chance of absence, and shares the rest out."""
        if self.not_visible is None:
            return logits
        slot = torch.arange(logits.shape[-1], device=logits.device) == self.not_visible
        answers = logits.masked_fill(slot, -1e4).log_softmax(-1)
        return torch.where(slot, allowed - presence[..., None], answers)
