"""The loss of vqla-rt: quality focal loss on Gaussian heatmaps, GIoU and L1 on boxes, and cross-entropy on answers."""

import torch
from torch import Tensor
from torch.nn import functional as F

from vqla.imaging.boxes import generalized_iou, iou
from vqla_training.data.batches import MASK_STEP, UNKNOWN, ObjectTargets, Targets
from vqla_training.models.contract import Prediction
from vqla_training.models.rt.config import STRIDE
from vqla_training.models.rt.head import TIP_REACH, CellPredictions, DetectionHead

SPREAD = 0.2  # of a box's side: how far from its centre cells are still positive
LEAST_SPREAD = 0.025  # of the image, so that the smallest box still has a cell
BOX_WEIGHT = 4.0
LABEL_SMOOTHING = 0.05
IMPOSSIBLE = -1e4


def detection_loss(head: DetectionHead, cells: CellPredictions, truth: ObjectTargets) -> Tensor:
    count = cells.heatmap.shape[1]
    numbers = torch.arange(1, truth.boxes.shape[1] + 1, device=truth.masks.device)
    cover = _cell_means(truth.masks[:, None] == numbers[:, None, None])  # [B, N, P]; zeros where there is no mask
    boxed = truth.classes.any(-1) & ~truth.unboxed
    gaussian = _gaussian_target(truth.boxes, head.centres) * boxed[..., None]
    is_instrument = truth.classes[..., :count].any(-1)
    own_gaussian, own_cover = gaussian * is_instrument[..., None], cover * is_instrument[..., None]
    overlay = _cell_means(truth.overlay[:, None])[:, 0]
    present = (truth.classes & (truth.classes.sum(-1, keepdim=True) == 1) & boxed[..., None]).any(1)
    known = present | (truth.labelled & ~truth.classes.any(1))
    presence = F.binary_cross_entropy_with_logits(cells.presence, present.float(), reduction="none")[known].sum()
    loss = (
        _instrument_loss(cells, truth, own_gaussian, own_cover)
        + _class_loss(cells, truth.classes[..., :count], own_gaussian, own_cover)
        + _tip_loss(head, cells, truth, own_cover)
        + 0.25 * presence / present.sum().clamp(min=len(present))
        + 3
        * F.binary_cross_entropy_with_logits(
            cells.overlay[truth.is_surgery], overlay[truth.is_surgery], reduction="sum"
        )
        / overlay.numel()
    )
    return loss + 0.4 * _anatomy_loss(cells, truth, gaussian, cover) if cells.anatomy_heatmap.shape[1] else loss


def _instrument_loss(cells: CellPredictions, truth: ObjectTargets, gaussian: Tensor, cover: Tensor) -> Tensor:
    target, count = gaussian.amax(1), cells.heatmap.shape[1]
    # A cell that takes itself for a tool which this set does not label is left alone.
    labelled = (cells.class_logits.detach().exp() * truth.labelled[:, :count, None]).sum(1)
    only_masked = truth.fully_masked & ~truth.labelled[:, :count].any(1)
    unboxed = (cover * truth.unboxed[..., None]).sum(1)
    grid = unboxed.view(len(unboxed), 1, -1, truth.masks.shape[2] * MASK_STEP // STRIDE)
    near_unboxed = F.max_pool2d(grid, 3, 1, 1).flatten(1) > 0
    weights = torch.where(target > 0.05, 1, torch.where(only_masked[:, None], 1, labelled) * ~near_unboxed)
    heat = (_quality_focal(cells.centre, target) * weights).sum() / target.sum().clamp(min=len(target))

    voters = _voters(gaussian, cover * ~truth.unboxed[..., None])
    # Where boxes overlap, a cell belongs to one of them.
    claims = gaussian + cover
    voters = _shares(voters * (claims >= claims.amax(1, keepdim=True)))
    box = _weighted_box_loss(cells.boxes[:, None], truth.boxes[:, :, None], voters)

    on_tool = cover.sum(1)
    outline = F.binary_cross_entropy_with_logits(
        cells.foreground, torch.maximum(on_tool, target * ~truth.fully_masked[:, None]), reduction="none"
    )
    known = truth.fully_masked[:, None] | (on_tool > 0.5) | (target > 0.6)
    return 3 * heat + BOX_WEIGHT * box + 4 * (outline * known).mean()


def _class_loss(cells: CellPredictions, classes: Tensor, gaussian: Tensor, cover: Tensor) -> Tensor:
    """The marginal likelihood of the classes that an instrument may be, after voting and before it."""
    allowed = torch.where(classes, 0, IMPOSSIBLE)[..., None]

    def nll(log_probabilities: Tensor, weights: Tensor) -> Tensor:
        pooled = torch.einsum("bnp,btp->bnt", weights, log_probabilities)
        chosen = weights.sum(-1) > 0
        right = (log_probabilities[:, None] + allowed)[chosen].logsumexp(1)
        total = (1 - LABEL_SMOOTHING) * (right * weights[chosen]).sum() + LABEL_SMOOTHING * pooled.mean(-1).sum()
        return -total / chosen.sum().clamp(min=1)

    own = nll(cells.own_class_logits.log_softmax(1), _shares(cover + 0.1 * gaussian * (gaussian > 0.3)))
    return 1.5 * nll(cells.class_logits, _voters(gaussian, cover)) + 0.3 * own


def _tip_loss(head: DetectionHead, cells: CellPredictions, truth: ObjectTargets, cover: Tensor) -> Tensor:
    known = ~truth.tips.isnan().any(-1)
    tips, count = truth.tips.nan_to_num(), known.sum().clamp(min=1)
    voted = (head.tips(truth.boxes, cells) - tips).abs().sum(-1)[known].sum() / count
    nearness = torch.exp(-((head.centres - tips[:, :, None]) / TIP_REACH).square().sum(-1)) * (cover + 0.05)
    near = _shares(nearness) * known[..., None]
    dense = (near * (cells.tips[:, None] - tips[:, :, None]).abs().sum(-1)).sum() / count
    return 4 * (voted + dense)


def _anatomy_loss(cells: CellPredictions, truth: ObjectTargets, gaussian: Tensor, cover: Tensor) -> Tensor:
    structures = cells.anatomy_heatmap.shape[1]
    classes, labelled = truth.classes[..., -structures:].float(), truth.labelled[:, -structures:]
    target = (gaussian[:, :, None] * classes[..., None]).amax(1)
    labelled, count = labelled | (classes.sum(1) > 0), classes.sum().clamp(min=len(target))
    heat = _quality_focal(cells.anatomy_heatmap, target)[labelled].sum() / target.sum().clamp(min=len(target))
    ranking = -(_shares(target) * cells.anatomy_heatmap.log_softmax(-1)).sum() / count
    boxes = torch.einsum("bns,bspc->bnpc", classes, cells.anatomy_boxes)
    box = _weighted_box_loss(boxes, truth.boxes[:, :, None], _voters(gaussian, cover) * classes.sum(-1, keepdim=True))
    return 2 * heat + 0.5 * ranking + BOX_WEIGHT * box


def _cell_means(pixels: Tensor) -> Tensor:
    return F.avg_pool2d(pixels.float(), STRIDE // MASK_STEP).flatten(2)


def _shares(weights: Tensor) -> Tensor:
    return weights / weights.sum(-1, keepdim=True).clamp(min=1e-6)


def _voters(gaussian: Tensor, cover: Tensor) -> Tensor:
    """Each object's cells: those around its centre, and as much again for those on its mask."""
    return _shares(_shares(gaussian * (gaussian > 0.05)) + _shares(cover * (cover > 0.2)))


def _quality_focal(logits: Tensor, target: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, target, reduction="none") * (logits.sigmoid() - target) ** 2


def _box_errors(boxes: Tensor, truth: Tensor) -> Tensor:
    return 1 - generalized_iou(boxes, truth) + (boxes - truth).abs().sum(-1)


def _weighted_box_loss(boxes: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    near = weights > 0
    errors = _box_errors(boxes.expand(*near.shape, 4)[near], truth.expand(*near.shape, 4)[near])
    return (weights[near] * errors).sum() / weights.sum().clamp(min=len(weights))


def _gaussian_target(boxes: Tensor, centres: Tensor) -> Tensor:
    """[B, N, P]: 1 at the cell nearest to a box's centre, falling away towards its edges."""
    low, high = boxes[:, :, None].chunk(2, dim=-1)
    distance = ((centres - (low + high) / 2) / ((high - low) * SPREAD).clamp(min=LEAST_SPREAD)).square().sum(-1)
    return torch.exp(((distance.amin(-1, keepdim=True) - distance) / 2).clamp(min=-20))


def reply_loss(prediction: Prediction, targets: Targets, derived: Tensor) -> Tensor:
    """With several of a tool in view, the box and the answer must describe the one that the model chose."""
    overlap = iou(prediction.boxes.detach()[:, :, None], targets.boxes).masked_fill(~targets.has_box, -1)
    best, chosen = overlap.max(-1, keepdim=True)
    found = best[..., 0] > 0.02  # so little, because a question's box may be far larger than its tool's
    truth = targets.boxes.gather(2, chosen[..., None].expand(-1, -1, -1, 4))[:, :, 0]
    box = _box_errors(prediction.boxes[found], truth[found]).sum() / found.sum().clamp(min=1)

    answers = targets.answers.gather(2, chosen)[..., 0]
    boxed_another = (best[..., 0] >= 0) & (best[..., 0] < 0.1)
    answers = answers.masked_fill(boxed_another | targets.absent | derived.all(-1), UNKNOWN)
    logits = prediction.logits.masked_fill(derived, IMPOSSIBLE)
    total = F.cross_entropy(logits.flatten(0, 1), answers.flatten(), reduction="sum")
    return box + 1.5 * total / (answers != UNKNOWN).sum().clamp(min=1)
