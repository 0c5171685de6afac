"""From a mask file to the pixels, the box and the tip of each instance."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from vqla.errors import VqlaError
from vqla.imaging.boxes import Rectangle, iou
from vqla.imaging.frames import PackedFrame

EDGE = 0.025  # of a side; an instrument that is this near to the edge comes in there


def read_instance_mask(
    path: Path, frame: PackedFrame, roi: Rectangle, boxes: np.ndarray, size: tuple[int, int]
) -> np.ndarray | None:
    """Give each box the pixels of the value whose extent fits it best. None if a box has none.

    Values that no box takes are numbered after the last box.
    """
    with Image.open(path) as image:
        values = np.asarray(image if image.mode == "P" else image.convert("L"))
    if values.shape != frame.planes[0].shape[:2]:
        raise VqlaError(f"{path}: is not the size of its image; correct or remove the mask")
    values = cv2.resize(values[roi.top : roi.bottom, roi.left : roi.right], size, interpolation=cv2.INTER_NEAREST_EXACT)
    mask, taken = np.zeros_like(values), [0]
    # Large boxes go first, so that a small one inside them keeps its own pixels.
    for index in np.argsort(-np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)):
        left, top, right, bottom = (boxes[index] * (size * 2)).round().astype(int)
        window = np.s_[top : bottom + 1, left : right + 1]
        candidates = [value for value in np.unique(values[window]).tolist() if value]
        if not candidates:
            return None
        # Where two fill the box, it belongs to the one that does not run on beyond it.
        fits = [
            iou(extent(values[window] == value), np.array([0.0, 0, 1, 1]))
            + 0.1 * iou(extent(values == value), boxes[index])
            for value in candidates
        ]
        taken.append(candidates[int(np.argmax(fits))])
        mask[window][values[window] == taken[-1]] = index + 1
    mask[~np.isin(values, taken)] = len(boxes) + 1
    return mask


def extent(pixels: np.ndarray) -> np.ndarray:
    """The box in 0..1 around the true pixels."""
    left, top, width, height = cv2.boundingRect(pixels.view(np.uint8))
    return np.array([left, top, left + width, top + height]) / (pixels.shape[::-1] * 2)


def points_of(pixels: np.ndarray) -> np.ndarray:
    """[N, 2]: x and y in 0..1 of the true pixels."""
    return (np.argwhere(pixels)[:, ::-1] + 0.5) / pixels.shape[::-1]


def tip_of(pixels: np.ndarray) -> np.ndarray:
    """The point that is furthest from where the instrument comes in. NaN if it does not come in from an edge."""
    points = points_of(pixels)
    entry = points[np.abs(points - 0.5).max(axis=1) > 0.5 - EDGE]
    if not len(entry):
        return np.full(2, np.nan)
    return points[np.square((points - entry.mean(0)) * pixels.shape[::-1]).sum(1).argmax()]
