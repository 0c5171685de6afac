"""The loss of vqla-rt: every place learns whether it fits a question, and those on a tool learn its box."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from vqla_training.data.batches import UNKNOWN, Targets
from vqla_training.geometry import generalized_iou, iou
from vqla_training.models.contract import Prediction

SPREAD = 0.2  # of a box's side: how far from its centre places still fit
LEAST_SPREAD = 0.025  # of the picture, so that the smallest box still has a place
BOX_WEIGHT = 4.0


class Places(NamedTuple):
    fit: Tensor  # logits [B, Q, P]
    boxes: Tensor  # [B, Q, P, 4]


def place_loss(prediction: Prediction, targets: Targets, centres: Tensor, not_visible: int | None) -> Tensor:
    places, presence = prediction.details
    present, known = targets.present, targets.present | targets.absent
    count = present.sum().clamp(min=1)

    closeness, nearest = _closeness(targets, centres).max(2)  # [B, Q, P]
    share = closeness / closeness.sum(-1, keepdim=True).clamp(min=1e-6)
    # Weighting by the error keeps the many easy background places from drowning the rest.
    fit = F.binary_cross_entropy_with_logits(places.fit, closeness, reduction="none")
    fit = (fit * (places.fit.sigmoid() - closeness) ** 2)[
        targets.has_box.any(-1) | targets.absent
    ].sum() / closeness.sum().clamp(min=1)
    ranking = -(share * places.fit.log_softmax(-1)).sum() / count
    seen = F.binary_cross_entropy_with_logits(presence[known], present[known].float(), reduction="sum") / count

    near = closeness > 0.05
    truth = targets.boxes.gather(2, nearest[..., None].expand(-1, -1, -1, 4))[near]
    box_errors = 1 - generalized_iou(places.boxes[near], truth) + (places.boxes[near] - truth).abs().sum(-1)
    box = (share[near] * box_errors).sum() / count

    return 2 * fit + 0.5 * ranking + 0.5 * seen + BOX_WEIGHT * box + _answer_loss(prediction, targets, not_visible)


def _closeness(targets: Targets, centres: Tensor) -> Tensor:
    """[B, Q, K, P]: 1 at the place nearest to a box's centre, falling away towards its edges."""
    low, high = targets.boxes[..., None, :].chunk(2, dim=-1)
    distance = ((centres - (low + high) / 2) / ((high - low) * SPREAD).clamp(min=LEAST_SPREAD)).square().sum(-1)
    return torch.exp((distance.amin(-1, keepdim=True) - distance) / 2) * targets.has_box[..., None]


def _answer_loss(prediction: Prediction, targets: Targets, not_visible: int | None) -> Tensor:
    """With several of a tool in view, the answer must describe the one that the model boxed."""
    overlap = iou(prediction.boxes.detach()[:, :, None], targets.boxes).masked_fill(~targets.has_box, -1)
    best, chosen = overlap.max(-1, keepdim=True)
    answers = targets.answers.gather(2, chosen)[..., 0]
    answers = answers.masked_fill(targets.absent | (best[..., 0] >= 0) & (best[..., 0] < 0.1), UNKNOWN)
    logits = prediction.logits
    if not_visible is not None:  # presence has its own loss
        logits = logits.index_fill(-1, torch.tensor([not_visible], device=logits.device), -1e4)
    total = F.cross_entropy(logits.flatten(0, 1), answers.flatten(), reduction="sum")
    return total / (answers != UNKNOWN).sum().clamp(min=1)
