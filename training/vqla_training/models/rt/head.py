"""The anchor-free detection head (CenterNet, FCOS): each cell regresses a box, and cells with alike boxes vote."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vqla.imaging.boxes import iou
from vqla.model.metadata import DETECTIONS

LEAST_VOTING_SPREAD = 0.003  # of the image, so that the products stay small enough for a GPU's TF32
DECISIVE = 1e4
NMS_IOU = 0.45
TIP_REACH = 0.1  # of the image, for each unit that a cell gives
SHARED_ROWS = ("left", "top", "right", "bottom", "centre", "foreground", "vote")
EXTRA_ROWS = ("tip x", "tip y", "tip vote", "overlay")
ANATOMY_ROWS = ("left", "top", "right", "bottom", "centre")


class CellPredictions(NamedTuple):
    """What P cells say about T classes of instrument and S anatomical structures."""

    centre: Tensor  # logits [B, P]: an instrument's centre is here
    heatmap: Tensor  # logits [B, T, P]: the centre of one of that class is
    class_logits: Tensor  # [B, T, P]: the log of each class's probability, given an instrument
    own_class_logits: Tensor  # [B, T, P], before box voting
    foreground: Tensor  # logits [B, P]
    boxes: Tensor  # [B, P, 4]
    tips: Tensor  # [B, P, 2]
    tip_votes: Tensor  # logits [B, P]
    overlay: Tensor  # logits [B, P]: a panel, an inset or text
    anatomy_heatmap: Tensor  # logits [B, S, P]
    anatomy_boxes: Tensor  # [B, S, P, 4]
    presence: Tensor  # logits [B, T + S]


class DetectionHead(nn.Module):
    def __init__(self, channels: int, classes: int, anatomy: int, grid: tuple[int, int], spread: float) -> None:
        super().__init__()
        self._grid, self._spread, self._anatomy = grid, spread, anatomy
        self._parts = [4, 1, 1, 1, classes, 2, 1, 1, len(ANATOMY_ROWS) * anatomy]
        self.read = nn.Linear(channels, sum(self._parts))
        nn.init.normal_(self.read.weight, std=0.01)
        sides = [-1.5] * 4
        self.read.bias.data = torch.tensor([*sides, -3, -1, 0, *[0] * classes, 0, 0, 0, -3, *[*sides, -3] * anatomy])
        self.presence = nn.Parameter(torch.tensor([2.0, 1.0]))  # scale and shift of the heatmap's peak
        centres = torch.cartesian_prod(*((torch.arange(side) + 0.5) / side for side in grid))
        self.centres = nn.Buffer(centres.flip(1), persistent=False)  # [P, 2], x then y
        self.outwards = nn.Buffer(torch.tensor([-1.0, -1, 1, 1]), persistent=False)
        self.earlier = nn.Buffer(torch.ones(DETECTIONS, DETECTIONS).tril(-1), persistent=False)

    @staticmethod
    def row_names(classes: list[str], anatomy: list[str]) -> list[object]:
        """What each output of `read` means."""
        of_anatomy = [(name, row) for name in anatomy for row in ANATOMY_ROWS]
        return [*SHARED_ROWS, *((name, "class") for name in classes), *EXTRA_ROWS, *of_anatomy]

    def forward(self, features: Tensor) -> CellPredictions:
        """`features` is [B, P, C]."""
        rows = self.read(features).split(self._parts, dim=-1)
        sides, centre, foreground, votes, own_class_logits, tip_offsets, tip_votes, overlay, anatomy = rows
        boxes, on_tool = self._boxes(sides), foreground.clamp(max=0)
        # Shafts look the same, so they take their name from the jaws at their end.
        voters = self.box_voting(boxes, boxes, (votes + on_tool).mT)
        # Tools compete for a cell, so one that looks unfamiliar is still found, under its likeliest name.
        class_logits = (voters @ own_class_logits).mT.log_softmax(1)
        probability = centre.mT.sigmoid() * class_logits.exp()
        heatmap = ((probability + 1e-6) / (1 + 1e-4 - probability)).log()
        peaks, anatomy_heatmap, anatomy_boxes = heatmap.amax(-1), heatmap[:, :0], boxes[:, None][:, :0]
        if self._anatomy:  # structures overlap each other and the instruments, so each has its own map and boxes
            anatomy = anatomy.unflatten(-1, (self._anatomy, -1)).transpose(1, 2)
            anatomy_heatmap, anatomy_boxes = anatomy[..., 4], self._boxes(anatomy[..., :4])
            peaks = torch.cat([peaks, anatomy_heatmap.amax(-1)], dim=1)
        return CellPredictions(
            centre[..., 0],
            heatmap,
            class_logits,
            own_class_logits.mT,
            foreground[..., 0],
            boxes,
            self.centres + TIP_REACH * tip_offsets,
            (tip_votes + on_tool)[..., 0],
            overlay[..., 0],
            anatomy_heatmap,
            anatomy_boxes,
            peaks * self.presence[0] + self.presence[1],
        )

    def instance_weights(self, heatmap: Tensor, boxes: Tensor) -> Tensor:
        """Weights [B, Q, P] of the cells that see the same object as the peak, so two tools are never blended."""
        best = (DECISIVE * heatmap).softmax(-1) @ boxes  # OpenVINO is slower over an argmax
        return self.box_voting(best, boxes, 2 * heatmap)

    def detect(self, cells: CellPredictions) -> tuple[Tensor, Tensor, Tensor]:
        """The highest peaks: their cells' weights [B, K, P], their boxes, and logits that are very low for repeats."""
        centre = cells.centre.unflatten(1, self._grid)[:, None]
        peaks = centre - DECISIVE * (F.max_pool2d(centre, 3, 1, 1) - centre).sign()
        logits, indices = peaks.flatten(1).topk(DETECTIONS)
        seeds = cells.boxes.gather(1, indices[..., None].expand(-1, -1, 4))
        weights = self.box_voting(seeds, cells.boxes, cells.centre[:, None].clamp(max=0))
        boxes = (weights @ cells.boxes).clamp(0, 1)
        overlap = (iou(boxes[:, :, None], boxes[:, None]) * self.earlier).amax(-1)  # Fast NMS (YOLACT)
        return weights, boxes, torch.where(overlap > NMS_IOU, -DECISIVE, logits)

    def tips(self, boxes: Tensor, cells: CellPredictions) -> Tensor:
        """[B, N, 2]. The cells of each box vote; those near the tip know best, and learn to say so."""
        return self.box_voting(boxes, cells.boxes, cells.tip_votes[:, None], looseness=2) @ cells.tips

    def box_voting(self, own: Tensor, others: Tensor, scores: Tensor, looseness: float = 1) -> Tensor:
        """For each of its `own` boxes, weights of the `others`: by score, less their squared distance from it."""
        own, others = own.detach() - 0.5, others.detach() - 0.5
        diagonal = (own[..., 2:] - own[..., :2]).square().sum(-1, keepdim=True)
        spread = looseness * self._spread * diagonal + LEAST_VOTING_SPREAD
        # As one product; the square of `own` is left out, since it is the same along a row.
        asking = torch.cat([2 * own, -torch.ones_like(spread)], dim=-1) / spread
        offered = torch.cat([others, others.square().sum(-1, keepdim=True)], dim=-1)
        return (asking @ offered.mT + scores).softmax(-1)

    def _boxes(self, sides: Tensor) -> Tensor:
        return self.centres.repeat(1, 2) + self.outwards * F.softplus(sides)
