"""How vqla-rt finds tools: each place on its map guesses a box and a name, and places that guess alike confer."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# How far two boxes may differ and be the same tool's: a squared distance, as a share of the squared diagonal.
ALIKE = 0.06
LEAST_ALIKE = 0.003  # of the picture, so that the products stay small enough for a GPU's TF32
DECISIVE = 1e4


class Evidence(NamedTuple):
    """What P places say about T things to find."""

    fit: Tensor  # logits [B, T, P]: the thing's centre is here
    identity: Tensor  # [B, T, P]: the log of each thing's chance, given that one is there
    own_identity: Tensor  # logits [B, T, P], before the places confer
    on_tool: Tensor  # logits [B, P]
    boxes: Tensor  # [B, P, 4]
    presence: Tensor  # logits [B, T]


class Places(nn.Module):
    def __init__(self, channels: int, things: int, rows: int, columns: int) -> None:
        super().__init__()
        # A box's sides, whether this is a tool's centre, whether it is on a tool, how telling it is, and which tool.
        self._parts = [4, 1, 1, 1, things]
        self.read = nn.Linear(channels, sum(self._parts))
        nn.init.normal_(self.read.weight, std=0.01)
        self.read.bias.data = torch.tensor([-1.5] * 4 + [-3.0, -1.0, 0.0] + [0.0] * things)
        self.presence = nn.Parameter(torch.tensor([2.0, 1.0]))  # scale and shift of the best fit
        centres = torch.cartesian_prod((torch.arange(rows) + 0.5) / rows, (torch.arange(columns) + 0.5) / columns)
        self.centres = nn.Buffer(centres.flip(1), persistent=False)  # [P, 2], x then y
        self.outwards = nn.Buffer(torch.tensor([-1.0, -1, 1, 1]), persistent=False)

    def forward(self, features: Tensor) -> Evidence:
        """`features` is [B, P, C]."""
        sides, centre, on_tool, telling, names = self.read(features).split(self._parts, dim=-1)
        boxes = self.centres.repeat(1, 2) + self.outwards * F.softplus(sides)
        # Shafts look the same, so they take their name from the jaws at their end.
        heard = _among_alike(boxes, boxes, (telling + on_tool.clamp(max=0)).mT)
        # Tools compete for a place, so one that looks unfamiliar is still found, under its likeliest name.
        identity = (heard @ names).mT.log_softmax(1)
        chance = centre.mT.sigmoid() * identity.exp()
        fit = ((chance + 1e-6) / (1 + 1e-4 - chance)).log()
        presence = fit.amax(-1) * self.presence[0] + self.presence[1]
        return Evidence(fit, identity, names.mT, on_tool[..., 0], boxes, presence)


def around_best(fit: Tensor, boxes: Tensor) -> Tensor:
    """Weights [B, Q, P] of the places that see the same thing as the best one, so two tools are never blended."""
    best = (DECISIVE * fit).softmax(-1) @ boxes  # OpenVINO is slower over an argmax
    return _among_alike(best, boxes, 2 * fit)


def _among_alike(own: Tensor, others: Tensor, merit: Tensor) -> Tensor:
    """For each of its `own` boxes, weights of the `others`: by merit, less their squared distance from it."""
    own, others = own.detach() - 0.5, others.detach() - 0.5
    spread = ALIKE * (own[..., 2:] - own[..., :2]).square().sum(-1, keepdim=True) + LEAST_ALIKE
    # As one product; the square of `own` is left out, since it is the same along a row.
    asking = torch.cat([2 * own, -torch.ones_like(spread)], dim=-1) / spread
    offered = torch.cat([others, others.square().sum(-1, keepdim=True)], dim=-1)
    return (asking @ offered.mT + merit).softmax(-1)
