"""The loss of vqla-rt: quality focal loss on Gaussian heatmaps, GIoU and L1 on boxes, and cross-entropy on answers."""

import torch
from torch import Tensor
from torch.nn import functional as F

from vqla.imaging.boxes import generalized_iou, iou
from vqla_training.data.batches import MASK_STEP, UNKNOWN, Targets
from vqla_training.models.contract import Prediction
from vqla_training.models.rt.config import STRIDE
from vqla_training.models.rt.head import CellPredictions

SPREAD = 0.2  # of a box's side: how far from its centre cells are still positive
LEAST_SPREAD = 0.025  # of the image, so that the smallest box still has a cell
BOX_WEIGHT = 4.0


def detection_loss(
    prediction: Prediction, targets: Targets, centres: Tensor, subject_class: Tensor, derived: Tensor
) -> Tensor:
    """`subject_class` [Q, T] is each question's class; `derived` [Q, A] marks the answers that follow from presence."""
    cells: CellPredictions = prediction.details
    first = subject_class.argmax(0)  # the question whose box is the class's own
    present, absent, boxed = targets.present[:, first], targets.absent[:, first], targets.has_box[:, first].any(-1)
    count = present.sum().clamp(min=1)

    truth = targets.boxes[:, first]
    gaussian, nearest = _gaussian_target(truth, targets.has_box[:, first], centres).max(2)  # [B, T, P]
    pixels = (targets.masks[:, None] == first[:, None, None] + 1).float()
    cover = F.avg_pool2d(pixels, STRIDE // MASK_STEP).flatten(2)  # zeros where there is no mask
    # The focal weight keeps the many easy background cells from drowning the rest.
    heatmap = F.binary_cross_entropy_with_logits(cells.heatmap, gaussian, reduction="none")
    heatmap = (heatmap * (cells.heatmap.sigmoid() - gaussian) ** 2)[boxed | absent].sum() / gaussian.sum().clamp(min=1)
    ranking = -(_shares(gaussian) * cells.heatmap.log_softmax(-1)).sum() / count
    named = -((_shares(gaussian) + _shares(cover)) * cells.class_logits).sum() / count
    seen = F.binary_cross_entropy_with_logits(cells.presence, present.float(), reduction="none")
    seen = seen[present | absent].sum() / count

    weights = (_shares(gaussian * (gaussian > 0.05)) + _shares(cover * (cover > 0.2))) * boxed[..., None]
    near = weights > 0
    guessed = cells.boxes[:, None].expand(*near.shape, 4)[near]
    errors = _box_errors(guessed, truth.gather(2, nearest[..., None].expand(-1, -1, -1, 4))[near])
    box = (weights[near] * errors).sum() / weights.sum().clamp(min=1)

    masked = targets.masks[:, 0, 0] != UNKNOWN
    others = _mask_loss(cells, cover[masked], masked) + _reply_loss(prediction, targets, derived)
    return 2 * heatmap + 0.5 * ranking + 0.5 * seen + 0.5 * named + BOX_WEIGHT * box + others


def _shares(weights: Tensor) -> Tensor:
    return weights / weights.sum(-1, keepdim=True).clamp(min=1e-6)


def _box_errors(boxes: Tensor, truth: Tensor) -> Tensor:
    return 1 - generalized_iou(boxes, truth) + (boxes - truth).abs().sum(-1)


def _gaussian_target(boxes: Tensor, has_box: Tensor, centres: Tensor) -> Tensor:
    """[B, Q, K, P]: 1 at the cell nearest to a box's centre, falling away towards its edges."""
    low, high = boxes[has_box][:, None].chunk(2, dim=-1)
    distance = ((centres - (low + high) / 2) / ((high - low) * SPREAD).clamp(min=LEAST_SPREAD)).square().sum(-1)
    gaussian = boxes.new_zeros(*has_box.shape, len(centres))
    gaussian[has_box] = torch.exp((distance.amin(-1, keepdim=True) - distance) / 2)
    return gaussian


def _mask_loss(cells: CellPredictions, cover: Tensor, masked: Tensor) -> Tensor:
    """Where there are masks, every cell on an instrument learns that it is on one, and on which."""
    outline = F.binary_cross_entropy_with_logits(cells.foreground[masked], cover.sum(1), reduction="sum")
    named = (cover * cells.own_class_logits[masked].log_softmax(1)).sum()
    return (outline - 0.25 * named) / cover.sum().clamp(min=cover.shape[-1])


def _reply_loss(prediction: Prediction, targets: Targets, derived: Tensor) -> Tensor:
    """With several of a tool in view, the box and the answer must describe the one that the model chose."""
    overlap = iou(prediction.boxes.detach()[:, :, None], targets.boxes).masked_fill(~targets.has_box, -1)
    best, chosen = overlap.max(-1, keepdim=True)
    found = best[..., 0] > 0.02  # so little, because a question's box may be far larger than its tool's
    truth = targets.boxes.gather(2, chosen[..., None].expand(-1, -1, -1, 4))[:, :, 0]
    box = _box_errors(prediction.boxes[found], truth[found]).sum() / found.sum().clamp(min=1)

    answers = targets.answers.gather(2, chosen)[..., 0]
    boxed_another = (best[..., 0] >= 0) & (best[..., 0] < 0.1)
    answers = answers.masked_fill(boxed_another | targets.absent | derived.all(-1), UNKNOWN)
    logits = prediction.logits.masked_fill(derived, -1e4)
    total = F.cross_entropy(logits.flatten(0, 1), answers.flatten(), reduction="sum")
    return box + 1.5 * total / (answers != UNKNOWN).sum().clamp(min=1)
