"""Attention, and the post-norm blocks of MCAN (Yu et al., 2019) that CAT-ViL and DMPL are built from."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vqla_training.models.papers.config import PaperConfig


def attend(queries: Tensor, others: Tensor) -> Tensor:
    """softmax(queries others' / sqrt(d)) others: attention with no weights of its own."""
    # Transposed, since OpenVINO 2026.5 crashes on the usual form when a residual and more attention follow it.
    weights = (others @ queries.transpose(-1, -2) * queries.shape[-1] ** -0.5).softmax(-2)
    return weights.transpose(-1, -2) @ others


class MultiHead(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.merge = (nn.Linear(width, width) for _ in range(4))

    def memory(self, tokens: Tensor) -> list[Tensor]:
        """The keys and values with which `tokens` are attended to."""
        return [self.key(tokens), self.value(tokens)]

    def forward(self, tokens: Tensor, memory: Sequence[Tensor] = (), bias: Tensor | None = None) -> Tensor:
        parts = torch.broadcast_tensors(self.query(tokens), *(memory or self.memory(tokens)))
        # The usual four axes, for which runtimes have kernels.
        queries, keys, values = (part.flatten(0, -3).unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        attended = F.scaled_dot_product_attention(queries, keys, values, bias)
        return self.merge(attended.transpose(1, 2).reshape(parts[0].shape))


class Residual(nn.Module):
    def __init__(self, layer: nn.Module, norm: nn.Module, dropout: float) -> None:
        super().__init__()
        self.layer, self.dropout, self.norm = layer, nn.Dropout(dropout), norm

    def forward(self, tokens: Tensor, **options: object) -> Tensor:
        return self.norm(tokens + self.dropout(self.layer(tokens, **options)))


class UnbiasedNorm(nn.LayerNorm):
    """MCAN's norm, which divides by the unbiased deviation plus eps."""

    def forward(self, input: Tensor) -> Tensor:
        centred = input.float() - input.float().mean(-1, keepdim=True)
        variance = centred.square().sum(-1, keepdim=True) / (input.shape[-1] - 1)
        return centred / ((variance + 1e-20).sqrt() + 1e-6) * self.weight + self.bias


class Block(nn.Module):
    """Self-attention, then attention to the text if it is `guided`, then a feed-forward network."""

    def __init__(self, config: PaperConfig, guided: bool = False) -> None:
        super().__init__()
        width = config.channels

        def residual(layer: nn.Module) -> Residual:
            return Residual(layer, UnbiasedNorm(width), config.dropout)

        self.attention = residual(MultiHead(width, config.heads))
        if guided:
            self.guided = residual(MultiHead(width, config.heads))
        self.feed_forward = residual(nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)))

    def memory(self, text: Tensor) -> list[Tensor]:
        return self.guided.layer.memory(text)  # type: ignore[operator]

    def forward(self, tokens: Tensor, memory: Sequence[Tensor] = ()) -> Tensor:
        tokens = self.attention(tokens)
        return self.feed_forward(self.guided(tokens, memory=memory) if memory else tokens)


class CoAttention(nn.Module):
    """Encodes the text, and refines the image with it. With no layers it changes neither."""

    def __init__(self, config: PaperConfig) -> None:
        super().__init__()
        self.text = nn.Sequential(*(Block(config) for _ in range(config.co_attention)))
        self.image = nn.ModuleList(Block(config, guided=True) for _ in range(config.co_attention))

    def encode(self, text: Tensor) -> list[Tensor]:
        """The encoded text, then each image block's keys and values."""
        text = self.text(text)
        return [text, *(part for block in self.image for part in block.memory(text))]  # type: ignore[operator]

    def forward(self, image: Tensor, memory: Sequence[Tensor]) -> Tensor:
        for index, block in enumerate(self.image):
            image = block(image, memory[2 * index : 2 * index + 2])
        return image


def side_by_side(first: Tensor, second: Tensor) -> Tensor:
    return torch.cat(torch.broadcast_tensors(first, second), dim=-2)
