"""Rectangles, and overlaps of xyxy boxes. The functions take arrays or tensors, and broadcast over leading axes."""

from typing import Any, NamedTuple

import numpy as np

TINY_AREA = 1e-7


class Rectangle(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    def to_pixels(self, boxes: np.ndarray) -> np.ndarray:
        """Boxes in 0..1 of this rectangle, as pixels of the frame."""
        return boxes * self._sides() + (self.left, self.top) * 2

    def to_fractions(self, boxes: np.ndarray) -> np.ndarray:
        """Boxes in pixels of the frame, as 0..1 of this rectangle."""
        return (boxes - (self.left, self.top) * 2) / self._sides()

    def _sides(self) -> tuple[int, ...]:
        return (self.right - self.left, self.bottom - self.top) * 2


def box_area[Boxes: Any](boxes: Boxes) -> Boxes:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def _overlap_sides[Boxes: Any](first: Boxes, second: Boxes) -> Boxes:
    """The width and height of the overlap, negative where there is a gap."""
    return first[..., 2:].clip(max=second[..., 2:]) - first[..., :2].clip(min=second[..., :2])


def _overlap_and_union[Boxes: Any](first: Boxes, second: Boxes) -> tuple[Boxes, Boxes]:
    sides = _overlap_sides(first, second).clip(min=0)
    overlap = sides[..., 0] * sides[..., 1]
    return overlap, box_area(first) + box_area(second) - overlap + TINY_AREA


def iou[Boxes: Any](first: Boxes, second: Boxes) -> Boxes:
    overlap, union = _overlap_and_union(first, second)
    return overlap / union


def generalized_iou[Boxes: Any](first: Boxes, second: Boxes) -> Boxes:
    overlap, union = _overlap_and_union(first, second)
    sides = first[..., 2:].clip(min=second[..., 2:]) - first[..., :2].clip(max=second[..., :2])
    hull = sides[..., 0] * sides[..., 1] + TINY_AREA
    return overlap / union - (hull - union) / hull


def published_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The papers' "mIoU" of boxes in 0..1: it adds 1 to every side and never clips the overlap at zero."""
    overlap = (_overlap_sides(first, second) + 1).prod(-1)
    rois = [(boxes[..., 2:] - boxes[..., :2] + 1).prod(-1) for boxes in (first, second)]
    return overlap / (rois[0] + rois[1] - overlap)
