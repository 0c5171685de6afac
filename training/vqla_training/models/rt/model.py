"""vqla-rt: a heatmap for each class on a stride-16 grid, and questions that read the peak of their tool's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vqla.imaging.preprocessing import InputSpec
from vqla_training.data.batches import Targets
from vqla_training.data.questions import classes_of, subject_of, tools_in_answer
from vqla_training.models.contract import OOD_CHANNELS, PAD_TOKEN, Model, Prediction, TaskSpec
from vqla_training.models.rt.config import STRIDE, RtConfig
from vqla_training.models.rt.encoder import FeatureMaps, ImageEncoder
from vqla_training.models.rt.head import EXTRA_ROWS, CellPredictions, DetectionHead
from vqla_training.models.rt.loss import IMPOSSIBLE, detection_loss, reply_loss

POSITION_FREQUENCIES = (3.0, 8.0, 20.0)
ADJUSTMENT = 0.01  # of the image, for each unit that a question's filter gives
ALWAYS_SURGERY = 10.0  # as a logit: what the out-of-distribution head says until it is fitted


class EncodedQuestions(NamedTuple):
    """The parts of the encoded questions. T is the number of classes, anatomy included."""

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
    lists_instruments = True

    def __init__(self, config: RtConfig, task: TaskSpec, pretrained: bool) -> None:
        super().__init__()
        self.config, self.input_spec = config, InputSpec(config.height, config.width, "linear")
        channels, answers = config.channels, len(task.answers)
        instruments, anatomy = classes_of(task.questions, task.detector)
        self._task, self._instruments = task, len(instruments)
        self._tabulate(task, instruments + anatomy)
        self._parts = [4 * channels, channels, len(instruments + anatomy), answers, 1, 1]
        self.encoder = ImageEncoder(config, pretrained)
        self.words = nn.EmbeddingBag(len(task.vocabulary), 5 * channels, mode="sum", padding_idx=PAD_TOKEN)
        nn.init.normal_(self.words.weight, std=0.02)
        grid = (config.height // STRIDE, config.width // STRIDE)
        self.head = DetectionHead(channels, len(instruments), len(anatomy), grid, config.voting_spread)
        self.read_features = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(2 * channels, channels))
        self.read_position = nn.Linear(2 * len(POSITION_FREQUENCIES), channels)
        self.read_cooccurrence = nn.Linear(len(instruments), channels)
        self.classifier = nn.Sequential(
            nn.ReLU(), nn.Linear(channels, channels), nn.ReLU(), nn.Linear(channels, answers)
        )
        self.ood_output = nn.Linear(OOD_CHANNELS, 1)
        nn.init.zeros_(self.ood_output.weight)
        nn.init.constant_(self.ood_output.bias, ALWAYS_SURGERY)
        self.frequencies = nn.Buffer(torch.tensor(POSITION_FREQUENCIES), persistent=False)

    def _tabulate(self, task: TaskSpec, classes: list[str]) -> None:
        """Note what each question is about."""
        questions, answers = task.questions, task.answers
        facts = [
            [
                *(subject_of(question) == name for name in classes),
                *(answer == question.absent and answer in question.answers for answer in answers),
                question.kind == "tools",
                self.config.inverse_temperature.get(question.kind, 1.0),
            ]
            for question in questions
        ]
        members = [[name in tools_in_answer(answer) for answer in answers] for name in classes]
        self.trained_tokens = nn.Buffer(torch.tensor(task.tokens), persistent=False)
        self.facts = nn.Buffer(torch.tensor(facts).float(), persistent=False)
        self.members = nn.Buffer(torch.tensor(members).float(), persistent=False)  # [T, A]
        self.only_presence = nn.Buffer(torch.tensor([[q.kind == "presence"] for q in questions]), persistent=False)

        rows = [row for row, it in enumerate(questions) if task.detector and task.detector.is_attribute(it)]
        columns = [
            place * len(answers) + answers.index(answer)
            for place, row in enumerate(rows)
            for answer in questions[row].present_answers
        ]
        allowed = torch.full((len(rows) * len(answers),), IMPOSSIBLE).index_fill(0, torch.tensor(columns).long(), 0)
        self.attribute_rows = nn.Buffer(torch.tensor(rows).long(), persistent=False)
        self.attribute_columns = nn.Buffer(torch.tensor(columns).long(), persistent=False)
        self.attribute_allowed = nn.Buffer(allowed.view(len(rows), len(answers)), persistent=False)
        self.attribute_meanings = nn.Buffer(torch.zeros(len(rows), self.config.channels), persistent=False)

    @classmethod
    def named_axes(cls, task: TaskSpec) -> dict[str, tuple[int, Sequence[object]]]:
        instruments, anatomy = classes_of(task.questions, task.detector)
        return {
            **dict.fromkeys(["head.read.weight", "head.read.bias"], (0, DetectionHead.row_names(instruments, anatomy))),
            **dict.fromkeys(["classifier.3.weight", "classifier.3.bias"], (0, task.answers)),
            "read_cooccurrence.weight": (1, instruments),
            "words.weight": (0, task.vocabulary),
        }

    @classmethod
    def from_version_1(cls, config: dict[str, Any], weights: dict[str, Tensor]) -> None:
        """Its head had no tips or overlay, and its presence was a detection's score."""
        for name in ("head.read.weight", "head.read.bias"):
            weights[name] = torch.cat(
                [weights[name], weights[name].new_zeros(len(EXTRA_ROWS), *weights[name].shape[1:])]
            )
        (scale, shift), factor = weights["head.presence"].tolist(), config.get("presence_scale", 1.0)
        config |= {"score_scale": scale * factor, "score_shift": shift * factor + config.get("presence_shift", 0.0)}
        config |= {"voting_spread": 0.06, "slow_layer_share": 0.25 if config["freeze_slow_layers"] else 1.0}

    def encode_questions(self, tokens: Tensor) -> Tensor:
        rows = (tokens[:, None] == self.trained_tokens).all(-1).int().argmax(-1)
        if not self.training:  # every detection answers these, whichever questions are asked
            meanings = self.words(self.trained_tokens[self.attribute_rows])[:, self._parts[0] :]
            self.attribute_meanings = meanings.detach().contiguous()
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
            # The tools in view say much about the phase.
            cooccurrence = self.read_cooccurrence(cells.presence[:, : self._instruments].detach().sigmoid())
            local, boxes = self._find_subjects(asked, cells, cell_features)
            logits = self.classifier(self._context(local, scene, boxes.detach(), cooccurrence) + 4 * asked.meaning)
            presence, detections = cells.presence, None
            if not self.training:
                logits = logits * asked.inverse_temperature
                presence = presence * self.config.presence_scale + self.config.presence_shift
                detections = (
                    self._detections(cells, cell_features, scene, cooccurrence) if self._task.detector else None
                )
            logits = self._with_presence(logits + allowed, presence, asked, allowed)
            surgery = self.ood_output(features.ood_hidden.float().mean((2, 3)))[:, 0]
            return Prediction(
                logits, boxes, cells, surgery, detections, cells.overlay.unflatten(1, features.p4.shape[2:])
            )

    def loss(self, prediction: Prediction, targets: Targets) -> Tensor:
        _, absent, lists_tools, _ = self.facts.split(self._parts[2:], dim=1)
        derived = (absent + lists_tools + self.only_presence) > 0
        assert prediction.surgery is not None
        # This keeps the backbone able to tell the world outside surgery; the head itself is fitted afterwards.
        ood = F.binary_cross_entropy_with_logits(
            prediction.surgery - ALWAYS_SURGERY, targets.objects.is_surgery.float()
        )
        return (
            detection_loss(self.head, prediction.details, targets.objects)
            + reply_loss(prediction, targets, derived)
            + ood
        )

    def _find_subjects(
        self, asked: EncodedQuestions, cells: CellPredictions, features: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The features and the box of what each question is about."""
        is_instrument, is_anatomy = (
            asked.subject_class[:, : self._instruments],
            asked.subject_class[:, self._instruments :],
        )
        weights = self.head.instance_weights(is_instrument @ cells.heatmap.detach(), cells.boxes)
        local, boxes = weights @ features, weights @ cells.boxes
        # Most of a box is the same whichever question asks, so questions only adjust it.
        boxes = boxes + ADJUSTMENT * (asked.side_filters.unflatten(1, (4, -1)) * local[:, :, None]).sum(-1)
        if is_anatomy.shape[1]:
            anatomy = ((3 * cells.anatomy_heatmap).softmax(-1)[:, :, None] @ cells.anatomy_boxes)[:, :, 0]
            boxes = boxes * (1 - is_anatomy.sum(1, keepdim=True)) + is_anatomy @ anatomy
        return local, boxes.clamp(0, 1)

    def _context(self, local: Tensor, scene: Tensor, boxes: Tensor, cooccurrence: Tensor) -> Tensor:
        appearance = self.read_features(torch.cat([local, scene[:, None].expand_as(local)], dim=-1))
        offset = (boxes[..., :2] + boxes[..., 2:]) / 2 - 0.5
        position = self.read_position(torch.tanh(offset[..., None] * self.frequencies).flatten(2))
        return appearance + 2 * position + 4 * cooccurrence[:, None]

    def _detections(self, cells: CellPredictions, features: Tensor, scene: Tensor, cooccurrence: Tensor) -> Tensor:
        config, (weights, boxes, logits) = self.config, self.head.detect(cells)
        scores = (logits * config.score_scale + config.score_shift).sigmoid()
        classes = (weights @ cells.class_logits.mT * config.inverse_temperature.get("name", 1.0)).softmax(-1)
        columns = [boxes, self.head.tips(boxes, cells), scores[..., None], classes]
        if len(self.attribute_rows):
            context = self._context(weights @ features, scene, boxes, cooccurrence)
            logits = self.classifier(context[:, :, None] + 4 * self.attribute_meanings)
            logits = logits * self.facts[self.attribute_rows, -1:] + self.attribute_allowed
            columns.append(logits.softmax(-1).flatten(2).index_select(2, self.attribute_columns))
        return torch.cat(columns, dim=-1)

    def _with_presence(self, logits: Tensor, presence: Tensor, asked: EncodedQuestions, allowed: Tensor) -> Tensor:
        """All answers about whether a tool is there come from one number, so they never contradict each other."""
        answers = (logits + IMPOSSIBLE * asked.absent).log_softmax(-1)
        answers = torch.where(asked.absent > 0, -(presence @ asked.subject_class.T)[..., None], answers)
        return torch.where(asked.lists_tools > 0, (presence @ self.members)[:, None] + allowed, answers)
