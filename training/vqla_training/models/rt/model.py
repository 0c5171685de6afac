"""vqla-rt: a heatmap for each class on a stride-16 grid, and questions that read the peak of their tool's."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from vqla.imaging.preprocessing import InputSpec
from vqla.model.metadata import Question
from vqla_training.data.batches import Targets
from vqla_training.data.questions import tools_in_answer
from vqla_training.models.contract import OOD_CHANNELS, PAD_TOKEN, Model, Prediction, TaskSpec
from vqla_training.models.rt.config import STRIDE, RtConfig
from vqla_training.models.rt.encoder import FeatureMaps, ImageEncoder
from vqla_training.models.rt.head import DetectionHead, instance_weights
from vqla_training.models.rt.loss import detection_loss

POSITION_FREQUENCIES = (3.0, 8.0, 20.0)
IMPOSSIBLE = -1e4
JUST_OVER_EVEN = 0.02  # as a logit
ADJUSTMENT = 0.01  # of the image, for each unit that a question's filter gives


class EncodedQuestions(NamedTuple):
    """The parts of the encoded questions. T is the number of classes."""

    side_filters: Tensor  # [Q, 4 * C]: its box may not be the tool's own
    meaning: Tensor  # [Q, C]
    subject_class: Tensor  # [Q, T]: one-hot, or zeros for a question about the whole scene
    absent: Tensor  # [Q, A]: one-hot for its answer when the tool is not there
    lists_tools: Tensor  # [Q, 1]
    inverse_temperature: Tensor  # [Q, 1]


class VqlaRt(Model):
    pretrained_modules = ("encoder.stem", "encoder.stages")
    heavy_modules = ("encoder",)
    post_fit_modules = ("encoder.ood_hidden", "ood_output")

    def __init__(self, config: RtConfig, task: TaskSpec, pretrained: bool) -> None:
        super().__init__()
        self.config, self.input_spec = config, InputSpec(config.height, config.width, "linear")
        channels, answers = config.channels, len(task.answers)
        classes = self._tabulate(task)
        self._parts = [4 * channels, channels, classes, answers, 1, 1]
        self.encoder = ImageEncoder(config, pretrained)
        self.words = nn.EmbeddingBag(task.words, 5 * channels, mode="sum", padding_idx=PAD_TOKEN)
        nn.init.normal_(self.words.weight, std=0.02)
        self.head = DetectionHead(channels, classes, config.height // STRIDE, config.width // STRIDE)
        self.read_features = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(2 * channels, channels))
        self.read_position = nn.Linear(2 * len(POSITION_FREQUENCIES), channels)
        self.read_cooccurrence = nn.Linear(classes, channels)
        self.classifier = nn.Sequential(
            nn.ReLU(), nn.Linear(channels, channels), nn.ReLU(), nn.Linear(channels, answers)
        )
        self.ood_output = nn.Linear(OOD_CHANNELS, 1).requires_grad_(False)  # says yes to all until it is fitted
        nn.init.zeros_(self.ood_output.weight)
        nn.init.constant_(self.ood_output.bias, 10)
        self.frequencies = nn.Buffer(torch.tensor(POSITION_FREQUENCIES), persistent=False)

    def _tabulate(self, task: TaskSpec) -> int:
        """Note what each question is about, and return the number of classes."""
        questions, answers = task.questions, task.answers
        classes = self._classes = _classes(questions)
        facts = [
            [
                *(_about(question) == subject_class for subject_class in classes),
                *(answer == question.absent and answer in question.answers for answer in answers),
                question.kind == "tools",
                self.config.inverse_temperature.get(question.kind, 1.0),
            ]
            for question in questions
        ]
        members = [[subject_class in tools_in_answer(answer) for answer in answers] for subject_class in classes]
        self.trained_tokens = nn.Buffer(torch.tensor(task.tokens), persistent=False)
        self.facts = nn.Buffer(torch.tensor(facts).float(), persistent=False)
        self.members = nn.Buffer(torch.tensor(members).float(), persistent=False)  # [T, A]
        self.only_presence = nn.Buffer(torch.tensor([[q.kind == "presence"] for q in questions]), persistent=False)
        return len(classes)

    def remap_classes(self, weights: dict[str, Tensor], questions: Sequence[Question]) -> dict[str, Tensor]:
        """It goes on finding tools, and naming those that both models know."""
        theirs, carried = _classes(questions), {}
        for name, own in self.head.read.state_dict(prefix="head.read.").items():
            if name in weights and weights[name].shape[1:] == own.shape[1:]:
                c5 = len(own) - len(self._classes)
                rows = dict(zip(self._classes, own[c5:], strict=True))
                rows |= dict(zip(theirs, weights[name][c5:], strict=True))
                carried[name] = torch.stack(
                    [*weights[name][:c5], *(rows[subject_class] for subject_class in self._classes)]
                )
        return weights | carried

    def encode_questions(self, tokens: Tensor) -> Tensor:
        rows = (tokens[:, None] == self.trained_tokens).all(-1).int().argmax(-1)
        return torch.cat([self.words(tokens), self.facts[rows]], dim=1)

    def photometric_normalisation(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        """Take out exposure, haze and contrast, which differ between sites, and keep the hue."""
        colour = samples.mean((2, 3), keepdim=True)
        gain = 0.9 / (1.25 * (samples - colour).abs().mean((1, 2, 3), keepdim=True) + 0.05)
        return gain, 0.7 * (colour - colour.mean(1, keepdim=True)) - colour * gain

    def encode_image(self, frames: Tensor) -> FeatureMaps:
        return self.encoder(frames)

    def ood_features(self, features: FeatureMaps) -> Tensor:
        return features.c5.flatten(2).transpose(1, 2)

    def set_ood_head(self, hidden: nn.Linear, output: nn.Linear) -> None:
        self.encoder.ood_hidden[0].load_state_dict({"weight": hidden.weight[..., None, None], "bias": hidden.bias})
        self.ood_output.load_state_dict(output.state_dict())

    def answer(self, features: FeatureMaps, encoded: Tensor, allowed: Tensor) -> Prediction:
        with torch.autocast(allowed.device.type, enabled=False):  # boxes need more than 8 bits
            asked = EncodedQuestions(*encoded.split(self._parts, dim=1))
            cell_features = features.p4.permute(0, 2, 3, 1).flatten(1, 2).float()
            scene, cells = features.p5.float().mean((2, 3)), self.head(cell_features)
            weights = instance_weights(asked.subject_class @ cells.heatmap.detach(), cells.boxes)
            local = weights @ cell_features
            # Most of a box is the same whichever question asks, so questions only adjust it.
            own = (asked.side_filters.unflatten(1, (4, -1)) * local[:, :, None]).sum(-1)
            boxes = (weights @ cells.boxes + ADJUSTMENT * own).clamp(0, 1)
            logits = self._read_answer(local, scene, boxes.detach(), cells.presence.detach(), asked.meaning)
            presence = cells.presence
            if not self.training:
                logits, presence = logits * asked.inverse_temperature, self._calibrated(presence)
            logits = self._with_presence(logits + allowed, presence, asked, allowed)
            return Prediction(logits, boxes, cells, self.ood_output(features.ood_hidden.float().mean((2, 3)))[:, 0])

    def loss(self, prediction: Prediction, targets: Targets) -> Tensor:
        subject_class, absent, lists_tools, _ = self.facts.split(self._parts[2:], dim=1)
        derived = (absent + lists_tools + self.only_presence) > 0
        return detection_loss(prediction, targets, self.head.centres, subject_class, derived)

    def _calibrated(self, presence: Tensor) -> Tensor:
        presence, threshold = (
            presence * self.config.presence_scale + self.config.presence_shift,
            self.config.presence_threshold,
        )
        if threshold == 0.5:
            return presence
        return torch.where(
            presence > math.log(threshold / (1 - threshold)), presence.clamp(min=JUST_OVER_EVEN), presence
        )

    def _read_answer(self, local: Tensor, scene: Tensor, boxes: Tensor, presence: Tensor, meaning: Tensor) -> Tensor:
        appearance = self.read_features(torch.cat([local, scene[:, None].expand_as(local)], dim=-1))
        offset = (boxes[..., :2] + boxes[..., 2:]) / 2 - 0.5
        position = self.read_position(torch.tanh(offset[..., None] * self.frequencies).flatten(2))
        cooccurrence = self.read_cooccurrence(presence.sigmoid())[:, None]  # the tools in view say much about the phase
        return self.classifier(appearance + 2 * position + 4 * cooccurrence + 4 * meaning)

    def _with_presence(self, logits: Tensor, presence: Tensor, asked: EncodedQuestions, allowed: Tensor) -> Tensor:
        """All answers about whether a tool is there come from one number, so they never contradict each other."""
        answers = (logits + IMPOSSIBLE * asked.absent).log_softmax(-1)
        answers = torch.where(asked.absent > 0, -(presence @ asked.subject_class.T)[..., None], answers)
        return torch.where(asked.lists_tools > 0, (presence @ self.members)[:, None] + allowed, answers)


def _about(question: Question) -> str | None:
    return question.subject or (question.kind if question.has_box else None)


def _classes(questions: Sequence[Question]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(_about, questions)))) or ["nothing"]
