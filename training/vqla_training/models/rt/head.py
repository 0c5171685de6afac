"""The anchor-free detection head (CenterNet, FCOS): each cell regresses a box, and cells with alike boxes vote."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# How far two boxes may differ and be the same tool's: a squared distance, as a share of the squared diagonal.
VOTING_SPREAD = 0.06
LEAST_VOTING_SPREAD = 0.003  # of the image, so that the products stay small enough for a GPU's TF32
DECISIVE = 1e4


class CellPredictions(NamedTuple):
    """What P cells say about T classes."""

    heatmap: Tensor  # logits [B, T, P]: the object's centre is here
    class_logits: Tensor  # [B, T, P]: the log of each class's probability, given an object
    own_class_logits: Tensor  # logits [B, T, P], before box voting
    foreground: Tensor  # logits [B, P]
    boxes: Tensor  # [B, P, 4]
    presence: Tensor  # logits [B, T]


class DetectionHead(nn.Module):
    def __init__(self, channels: int, classes: int, rows: int, columns: int) -> None:
        super().__init__()
        # A box's sides, centre-ness, foreground, the weight of the cell's vote, and the class logits.
        self._parts = [4, 1, 1, 1, classes]
        self.read = nn.Linear(channels, sum(self._parts))
        nn.init.normal_(self.read.weight, std=0.01)
        self.read.bias.data = torch.tensor([-1.5] * 4 + [-3.0, -1.0, 0.0] + [0.0] * classes)
        self.presence = nn.Parameter(torch.tensor([2.0, 1.0]))  # scale and shift of the heatmap's peak
        centres = torch.cartesian_prod((torch.arange(rows) + 0.5) / rows, (torch.arange(columns) + 0.5) / columns)
        self.centres = nn.Buffer(centres.flip(1), persistent=False)  # [P, 2], x then y
        self.outwards = nn.Buffer(torch.tensor([-1.0, -1, 1, 1]), persistent=False)

    def forward(self, features: Tensor) -> CellPredictions:
        """`features` is [B, P, C]."""
        sides, centre, foreground, vote_logits, own_class_logits = self.read(features).split(self._parts, dim=-1)
        boxes = self.centres.repeat(1, 2) + self.outwards * F.softplus(sides)
        # Shafts look the same, so they take their name from the jaws at their end.
        votes = _box_voting(boxes, boxes, (vote_logits + foreground.clamp(max=0)).mT)
        # Tools compete for a cell, so one that looks unfamiliar is still found, under its likeliest name.
        class_logits = (votes @ own_class_logits).mT.log_softmax(1)
        probability = centre.mT.sigmoid() * class_logits.exp()
        heatmap = ((probability + 1e-6) / (1 + 1e-4 - probability)).log()
        presence = heatmap.amax(-1) * self.presence[0] + self.presence[1]
        return CellPredictions(heatmap, class_logits, own_class_logits.mT, foreground[..., 0], boxes, presence)


def instance_weights(heatmap: Tensor, boxes: Tensor) -> Tensor:
    """Weights [B, Q, P] of the cells that see the same object as the best one, so two tools are never blended."""
    best = (DECISIVE * heatmap).softmax(-1) @ boxes  # OpenVINO is slower over an argmax
    return _box_voting(best, boxes, 2 * heatmap)


def _box_voting(own: Tensor, others: Tensor, scores: Tensor) -> Tensor:
    """For each of its `own` boxes, weights of the `others`: by score, less their squared distance from it."""
    own, others = own.detach() - 0.5, others.detach() - 0.5
    spread = VOTING_SPREAD * (own[..., 2:] - own[..., :2]).square().sum(-1, keepdim=True) + LEAST_VOTING_SPREAD
    # As one product; the square of `own` is left out, since it is the same along a row.
    asking = torch.cat([2 * own, -torch.ones_like(spread)], dim=-1) / spread
    offered = torch.cat([others, others.square().sum(-1, keepdim=True)], dim=-1)
    return (asking @ offered.mT + scores).softmax(-1)
