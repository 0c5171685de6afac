"""The four ways in which Surgical-VQLA's ablation merges text and image tokens."""

import torch
from torch import Tensor, nn

from vqla_training.models.contract import QUESTION_TOKENS
from vqla_training.models.papers.attention import side_by_side
from vqla_training.models.papers.config import PaperConfig

REDUCTION = 4  # of the channels, inside AFF's attention


class Fusion(nn.Module):
    """Concatenation. The others replace `forward`, and the two steps before it that need only one side."""

    tokens = 2 * QUESTION_TOKENS

    def __init__(self, config: PaperConfig) -> None:
        super().__init__()

    def from_text(self, text: Tensor) -> Tensor:
        return text

    def from_image(self, image: Tensor) -> Tensor:
        return image

    def forward(self, text: Tensor, image: Tensor) -> Tensor:
        return side_by_side(text, image)


class ChannelAttention(nn.Module):
    """The multi-scale channel attention of Dai et al. (2021): a token's own context, and all tokens' together."""

    def __init__(self, width: int) -> None:
        super().__init__()
        narrow = width // REDUCTION
        self.local, self.whole = (
            nn.Sequential(
                nn.Linear(width, narrow, bias=False),
                nn.BatchNorm1d(narrow),
                nn.ReLU(),
                nn.Linear(narrow, width, bias=False),
                nn.BatchNorm1d(width),
            )
            for _ in range(2)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        mean = tokens.mean(-2, keepdim=True)
        local, whole = self.local(tokens.flatten(0, -2)), self.whole(mean.flatten(0, -2))
        return torch.sigmoid(local.view(tokens.shape) + whole.view(mean.shape))


class Aff(Fusion):
    """Attentional feature fusion: each round weighs the two sides by their last mixture, at first their sum."""

    tokens, rounds = QUESTION_TOKENS, 1

    def __init__(self, config: PaperConfig) -> None:
        super().__init__(config)
        self.attentions = nn.ModuleList(ChannelAttention(config.channels) for _ in range(self.rounds))

    def forward(self, text: Tensor, image: Tensor) -> Tensor:
        mixed = text + image
        for attention in self.attentions:
            share = attention(mixed)
            mixed = share * text + (1 - share) * image
        return mixed


class Iaff(Aff):
    rounds = 2


class Gvle(Fusion):
    """Gated vision-language embedding. As in the authors' code, each side is one long vector, with one gate."""

    tokens = QUESTION_TOKENS

    def __init__(self, config: PaperConfig) -> None:
        super().__init__(config)
        width, self.scale = config.channels, config.gate_scale
        size = QUESTION_TOKENS * width
        self.text, self.image = nn.Linear(size, size, bias=False), nn.Linear(size, size, bias=False)
        self.gate = nn.Parameter(torch.empty(2, QUESTION_TOKENS, width).uniform_(-(size**-0.5), size**-0.5))

    def from_text(self, text: Tensor) -> Tensor:
        return self.text(text.flatten(-2)).tanh().view(text.shape)

    def from_image(self, image: Tensor) -> Tensor:
        return self.image(image.flatten(-2).flatten(0, 1)).tanh().view(image.shape)

    def forward(self, text: Tensor, image: Tensor) -> Tensor:
        votes = (text * self.gate[0]).sum((-1, -2), keepdim=True) + (image * self.gate[1]).sum((-1, -2), keepdim=True)
        gate = torch.sigmoid(self.scale * votes)
        return gate * text + (1 - gate) * image

    @torch.no_grad()
    def after(self, projection: nn.Linear) -> nn.Linear:
        """A projection of each token and the image's matrix are both linear, so one smaller matrix does both."""
        matrix = self.image.weight.unflatten(1, (QUESTION_TOKENS, -1))
        weight = (matrix @ projection.weight).flatten(1)
        folded = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
        folded.weight, folded.bias = nn.Parameter(weight), nn.Parameter(matrix.sum(1) @ projection.bias)
        return folded


FUSIONS = {"concat": Fusion, "aff": Aff, "iaff": Iaff, "gvle": Gvle}
