"""vqla-rt: each place on a stride-16 map says whether a tool is there, and which; a question reads its tool's."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from vqla.description import Question
from vqla.picture import PictureSpec
from vqla_training.data.batches import Targets
from vqla_training.data.questions import tools_in_answer
from vqla_training.models.contract import PAD_TOKEN, Model, Prediction, Syllabus
from vqla_training.models.rt_loss import place_loss
from vqla_training.models.rt_places import Places, around_best
from vqla_training.models.rt_trunk import CUES, STRIDE, Config, Maps, Trunk

POSITION_FREQUENCIES = (3.0, 8.0, 20.0)
IMPOSSIBLE = -1e4
JUST_OVER_EVEN = 0.02  # as a logit
ADJUSTMENT = 0.01  # of the picture, for each unit that a question's filter gives

PRESETS = {
    "full": Config(),
    "compact": Config(),
    "tiny": Config(
        "test_efficientnet", False, 0, height=96, width=128, channels=48, depth=1, dropout=0.0, weight_noise=0.0
    ),
}


class Asked(NamedTuple):
    """The parts of the encoded questions. T is the number of things that can be found."""

    side_filters: Tensor  # [Q, 4 * C]: its box may not be the tool's own
    meaning: Tensor  # [Q, C]
    thing: Tensor  # [Q, T]: one-hot, or zeros for a question about the whole scene
    absent: Tensor  # [Q, A]: one-hot for its answer when the tool is not there
    lists_tools: Tensor  # [Q, 1]
    sharpness: Tensor  # [Q, 1]


class VqlaRt(Model):
    pretrained_modules = ("trunk.stem", "trunk.stages")
    heavy_modules = ("trunk",)
    fitted_last = ("trunk.cues", "is_surgery")

    def __init__(self, config: Config, syllabus: Syllabus, pretrained: bool) -> None:
        super().__init__()
        self.config, self.picture = config, PictureSpec(config.height, config.width, "linear")
        channels, answers = config.channels, len(syllabus.answers)
        things = self._tabulate(syllabus)
        self._parts = [4 * channels, channels, things, answers, 1, 1]
        self.trunk = Trunk(config, pretrained)
        self.words = nn.EmbeddingBag(syllabus.words, 5 * channels, mode="sum", padding_idx=PAD_TOKEN)
        nn.init.normal_(self.words.weight, std=0.02)
        self.places = Places(channels, things, config.height // STRIDE, config.width // STRIDE)
        self.read_features = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(2 * channels, channels))
        self.read_position = nn.Linear(2 * len(POSITION_FREQUENCIES), channels)
        self.read_company = nn.Linear(things, channels)
        self.classifier = nn.Sequential(
            nn.ReLU(), nn.Linear(channels, channels), nn.ReLU(), nn.Linear(channels, answers)
        )
        self.is_surgery = nn.Linear(CUES, 1).requires_grad_(False)  # says yes to all until it is fitted
        nn.init.zeros_(self.is_surgery.weight)
        nn.init.constant_(self.is_surgery.bias, 10)
        self.frequencies = nn.Buffer(torch.tensor(POSITION_FREQUENCIES), persistent=False)

    def _tabulate(self, syllabus: Syllabus) -> int:
        """Note what each question is about, and return the number of things to find."""
        questions, answers = syllabus.questions, syllabus.answers
        things = self._things = _things(questions)
        facts = [
            [
                *(_about(question) == thing for thing in things),
                *(answer == question.absent and answer in question.answers for answer in answers),
                question.kind == "tools",
                self.config.sharpness.get(question.kind, 1.0),
            ]
            for question in questions
        ]
        members = [[thing in tools_in_answer(answer) for answer in answers] for thing in things]
        self.taught = nn.Buffer(torch.tensor(syllabus.tokens), persistent=False)
        self.facts = nn.Buffer(torch.tensor(facts).float(), persistent=False)
        self.members = nn.Buffer(torch.tensor(members).float(), persistent=False)  # [T, A]
        self.only_presence = nn.Buffer(torch.tensor([[q.kind == "presence"] for q in questions]), persistent=False)
        return len(things)

    def adapted(self, weights: dict[str, Tensor], questions: Sequence[Question]) -> dict[str, Tensor]:
        """It goes on finding tools, and naming those that both models know."""
        theirs, carried = _things(questions), {}
        for name, own in self.places.read.state_dict(prefix="places.read.").items():
            if name in weights and weights[name].shape[1:] == own.shape[1:]:
                general = len(own) - len(self._things)
                rows = dict(zip(self._things, own[general:], strict=True))
                rows |= dict(zip(theirs, weights[name][general:], strict=True))
                carried[name] = torch.stack([*weights[name][:general], *(rows[thing] for thing in self._things)])
        return weights | carried

    def encode_questions(self, tokens: Tensor) -> Tensor:
        rows = (tokens[:, None] == self.taught).all(-1).int().argmax(-1)
        return torch.cat([self.words(tokens), self.facts[rows]], dim=1)

    def levels(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        """Take out exposure, haze and contrast, which differ between sites, and keep the hue."""
        colour = samples.mean((2, 3), keepdim=True)
        gain = 0.9 / (1.25 * (samples - colour).abs().mean((1, 2, 3), keepdim=True) + 0.05)
        return gain, 0.7 * (colour - colour.mean(1, keepdim=True)) - colour * gain

    def see(self, frames: Tensor) -> Maps:
        return self.trunk(frames)

    def answer(self, seen: Maps, encoded: Tensor, allowed: Tensor) -> Prediction:
        with torch.autocast(allowed.device.type, enabled=False):  # boxes need more than 8 bits
            asked = Asked(*encoded.split(self._parts, dim=1))
            features = seen.fine.permute(0, 2, 3, 1).flatten(1, 2).float()
            scene, evidence = seen.coarse.float().mean((2, 3)), self.places(features)
            weights = around_best(asked.thing @ evidence.fit.detach(), evidence.boxes)
            local = weights @ features
            # Most of a box is the same whichever question asks, so questions only adjust it.
            own = (asked.side_filters.unflatten(1, (4, -1)) * local[:, :, None]).sum(-1)
            boxes = (weights @ evidence.boxes + ADJUSTMENT * own).clamp(0, 1)
            logits = self._read_answer(local, scene, boxes.detach(), evidence.presence.detach(), asked.meaning)
            presence = evidence.presence
            if not self.training:
                logits, presence = logits * asked.sharpness, self._calibrated(presence)
            logits = self._with_presence(logits + allowed, presence, asked, allowed)
            return Prediction(logits, boxes, evidence, self.is_surgery(seen.cues.float().mean((2, 3)))[:, 0])

    def loss(self, prediction: Prediction, targets: Targets) -> Tensor:
        thing, absent, lists_tools, _ = self.facts.split(self._parts[2:], dim=1)
        derived = (absent + lists_tools + self.only_presence) > 0
        return place_loss(prediction, targets, self.places.centres, thing, derived)

    def _calibrated(self, presence: Tensor) -> Tensor:
        presence, least = presence * self.config.presence_scale + self.config.presence_shift, self.config.least_chance
        if least == 0.5:
            return presence
        return torch.where(presence > math.log(least / (1 - least)), presence.clamp(min=JUST_OVER_EVEN), presence)

    def _read_answer(self, local: Tensor, scene: Tensor, boxes: Tensor, presence: Tensor, meaning: Tensor) -> Tensor:
        seen = self.read_features(torch.cat([local, scene[:, None].expand_as(local)], dim=-1))
        offset = (boxes[..., :2] + boxes[..., 2:]) / 2 - 0.5
        position = self.read_position(torch.tanh(offset[..., None] * self.frequencies).flatten(2))
        company = self.read_company(presence.sigmoid())[:, None]  # the tools in view say much about the phase
        return self.classifier(seen + 2 * position + 4 * company + 4 * meaning)

    def _with_presence(self, logits: Tensor, presence: Tensor, asked: Asked, allowed: Tensor) -> Tensor:
        """All answers about whether a tool is there come from one number, so they never contradict each other."""
        answers = (logits + IMPOSSIBLE * asked.absent).log_softmax(-1)
        answers = torch.where(asked.absent > 0, -(presence @ asked.thing.T)[..., None], answers)
        return torch.where(asked.lists_tools > 0, (presence @ self.members)[:, None] + allowed, answers)


def _about(question: Question) -> str | None:
    return question.subject or (question.kind if question.has_box else None)


def _things(questions: Sequence[Question]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(_about, questions)))) or ["nothing"]
