"""An architecture of your own: a few convolutions, and a question that attends to their cells."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vqla.imaging.preprocessing import InputSpec
from vqla_training.data.batches import UNKNOWN, Targets
from vqla_training.models.contract import PAD_TOKEN, Architecture, Model, ModelConfig, Prediction, TaskSpec


class SmallConfig(ModelConfig, frozen=True):
    channels: int = 32


class SmallAttention(Model):
    pretrained_modules = ()
    heavy_modules = ("backbone",)

    def __init__(self, config: SmallConfig, task: TaskSpec, pretrained: bool) -> None:
        super().__init__()
        self.config, self.input_spec, width = config, InputSpec(96, 128, "linear"), config.channels
        stages = ([nn.Conv2d(inputs, width, 3, 2, 1), nn.BatchNorm2d(width), nn.ReLU()] for inputs in (3, width, width))
        self.backbone = nn.Sequential(*(layer for stage in stages for layer in stage))
        self.positions = nn.Parameter(torch.randn(12 * 16, width) / 4)
        self.words = nn.EmbeddingBag(len(task.vocabulary), width, padding_idx=PAD_TOKEN)
        self.head = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, len(task.answers) + 4))

    def encode_questions(self, tokens: Tensor) -> Tensor:
        return self.words(tokens)

    def encode_image(self, frames: Tensor) -> Tensor:
        return self.backbone(frames).flatten(2).mT + self.positions  # [B, cells, C]

    def answer(self, features: Tensor, encoded: Tensor, allowed: Tensor) -> Prediction:
        outputs = self.head((encoded @ features.mT).softmax(-1) @ features + encoded)
        centre, size = outputs[..., -4:].sigmoid().chunk(2, dim=-1)
        return Prediction(outputs[..., :-4] + allowed, torch.cat([centre - size / 2, centre + size / 2], dim=-1))

    def loss(self, prediction: Prediction, targets: Targets) -> Tensor:
        """Against the first of each question's right replies."""
        answers, has_box = targets.answers[..., 0], targets.has_box[..., 0]
        boxes = (prediction.boxes - targets.boxes[:, :, 0])[has_box].abs().sum() / has_box.sum().clamp(min=1)
        return boxes + F.cross_entropy(prediction.logits.flatten(0, 1), answers.flatten(), ignore_index=UNKNOWN)


ARCHITECTURE = Architecture(SmallAttention, dict.fromkeys(("full", "compact", "tiny"), SmallConfig()))
