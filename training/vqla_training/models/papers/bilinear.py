"""The bilinear baselines. One fusion scores the image's tokens for the question; a second reads their mixture.

Each fusion has `encode`, for question vectors [Q, W], and takes what that gave, [1 or B, Q, ...], with image tokens
[B, 1 or Q, T, W].
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vqla_training.models.contract import PAD_TOKEN, TaskSpec
from vqla_training.models.papers.base import PaperModel
from vqla_training.models.papers.config import PaperConfig


def power_norm(values: Tensor) -> Tensor:
    """The signed square root, then unit length. The small number keeps the gradient at zero finite."""
    return F.normalize(values * (values.abs() + 1e-2).rsqrt(), dim=-1)


class Mutan(nn.Module):
    """Ben-younes et al. (2017): a Tucker decomposition whose core's slices have a low rank."""

    RANK = 15

    def __init__(self, width: int) -> None:
        super().__init__()
        self.outputs = 2 * width
        self.encode, self.image = (
            nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, self.RANK * self.outputs))
            for _ in range(2)
        )

    def forward(self, question: Tensor, image: Tensor) -> Tensor:
        return (question[:, :, None] * self.image(image)).unflatten(-1, (self.RANK, -1)).sum(-2)


class Mfh(nn.Module):
    """Yu et al. (2018): two factorised bilinear poolings, of which the second multiplies the first again."""

    FACTORS = 5

    def __init__(self, width: int) -> None:
        super().__init__()
        self.outputs = 2 * width
        self.encode, self.image = (nn.Linear(width, self.FACTORS * self.outputs) for _ in range(2))

    def forward(self, question: Tensor, image: Tensor) -> Tensor:
        first, second = (question[:, :, None] * self.image(image)).chunk(2, dim=-1)
        pooled = [order.unflatten(-1, (-1, self.FACTORS)).sum(-1) for order in (first, first * second)]
        return torch.cat([power_norm(order) for order in pooled], dim=-1)


class BlockTucker(nn.Module):
    """Ben-younes et al. (2019): a block-diagonal core, with a full Tucker block for each chunk of the channels."""

    CHUNKS = 16

    def __init__(self, width: int) -> None:
        super().__init__()
        self.outputs = 2 * width
        size = self.outputs // self.CHUNKS
        self.text, self.image = nn.Linear(width, self.outputs), nn.Linear(width, self.outputs)
        self.core = nn.Parameter(torch.randn(self.CHUNKS, size, size, size) / size)

    def encode(self, question: Tensor) -> Tensor:
        return torch.einsum("qci,cijk->qcjk", self.text(question).unflatten(-1, (self.CHUNKS, -1)), self.core)

    def forward(self, question: Tensor, image: Tensor) -> Tensor:
        chunks = self.image(image).unflatten(-1, (self.CHUNKS, -1)).transpose(2, 3)
        return power_norm(chunks @ question).transpose(2, 3).flatten(-2)


class Bilinear(PaperModel):
    heavy_modules = ("image_encoder", "embeddings")

    def __init__(self, config: PaperConfig, task: TaskSpec, pretrained: bool) -> None:
        super().__init__(config, task, pretrained)
        width, fusion = config.channels, {"mutan": Mutan, "mfh": Mfh, "block-tucker": BlockTucker}[config.fusion]
        self.reader = nn.GRU(width, width, batch_first=True)
        self.search: Any = fusion(width)
        self.fusion: Any = fusion(width)
        self.score = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, 1, bias=False))
        self.merge = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(2 * width, width), nn.LayerNorm(width))

    def encode(self, tokens: Tensor) -> list[Tensor]:
        words = (tokens != PAD_TOKEN)[..., None]
        question = (self.reader(self.embeddings.text(tokens))[0] * words).sum(1) / words.sum(1)
        return [self.search.encode(question), self.fusion.encode(question)]

    def pool(self, features: Tensor, parts: list[Tensor], allowed: Tensor) -> Tensor:
        image = self.embeddings.image(features)
        attended = self.score(self.search(parts[0], image)).softmax(-2).transpose(-1, -2) @ image
        return self.merge(self.fusion(parts[1], attended)[:, :, 0])
