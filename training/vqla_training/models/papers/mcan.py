"""MCAN (Yu et al., 2019): co-attention, then each side pooled by attention, and the two added."""

from torch import Tensor, nn

from vqla_training.models.contract import TaskSpec
from vqla_training.models.papers.attention import CoAttention, UnbiasedNorm
from vqla_training.models.papers.base import PaperModel
from vqla_training.models.papers.config import PaperConfig


class AttentionPool(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1, bias=False))
        self.merge = nn.Linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.merge((self.score(tokens).softmax(-2) * tokens).sum(-2))


class Mcan(PaperModel):
    heavy_modules = ("image_encoder", "embeddings", "co_attention")

    def __init__(self, config: PaperConfig, task: TaskSpec, pretrained: bool) -> None:
        super().__init__(config, task, pretrained)
        self.co_attention = CoAttention(config)
        self.pool_text, self.pool_image = AttentionPool(config.channels), AttentionPool(config.channels)
        self.norm = UnbiasedNorm(config.channels)

    def encode(self, tokens: Tensor) -> list[Tensor]:
        text, *memory = self.co_attention.encode(self.embeddings.text(tokens))
        return [self.pool_text(text), *memory]

    def pool(self, features: Tensor, parts: list[Tensor], allowed: Tensor) -> Tensor:
        text, *memory = parts
        return self.norm(text + self.pool_image(self.co_attention(self.embeddings.image(features), memory)))
