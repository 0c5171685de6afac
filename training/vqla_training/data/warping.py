"""Affine changes to a scene, which its boxes, tips and masks follow."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from vqla.imaging.boxes import box_area
from vqla_training.data.instance_masks import extent, points_of
from vqla_training.data.scenes import Scene

LEAST_VISIBLE_SHARE = 0.2  # of an object; with less in view it counts as gone
LEAST_VISIBLE_AREA = 0.015  # of the image; so much of a masked one is in view, whatever its share


def warp(scene: Scene, transform: np.ndarray) -> Scene:
    """`transform` is 2x3, in 0..1. The image comes out at the model's size."""
    linear, shift = transform[:, :2], transform[:, 2]
    centres = (scene.boxes[:, :2] + scene.boxes[:, 2:]) / 2 @ linear.T + shift
    # Turning the ellipse inside a box, not its corners, keeps the box from growing.
    radii = np.sqrt(((scene.boxes[:, 2:] - scene.boxes[:, :2]) / 2) ** 2 @ linear.T**2)
    whole = np.hstack([centres - radii, centres + radii])
    image = _warped(scene.image, transform, scene.size, cv2.INTER_LINEAR)
    moved = replace(scene, image=image, boxes=whole.clip(0, 1), tips=scene.tips @ linear.T + shift)
    counts = pixel_counts(scene) * abs(np.linalg.det(linear))
    if counts.any():
        moved = replace(moved, instance_mask=_warped(scene.instance_mask, transform, scene.size, cv2.INTER_NEAREST))
    return refitted(moved, counts, box_area(moved.boxes) > LEAST_VISIBLE_SHARE * box_area(whole))


def _warped(pixels: np.ndarray, transform: np.ndarray, size: tuple[int, int], interpolation: int) -> np.ndarray:
    linear = np.diag(size) @ transform[:, :2] / pixels.shape[1::-1]
    # OpenCV puts a pixel's centre, not its corner, at whole coordinates.
    in_pixels = np.column_stack([linear, transform[:, 2] * size + linear @ (0.5, 0.5) - 0.5])
    return cv2.warpAffine(pixels, in_pixels, size, flags=interpolation)


def pixel_counts(scene: Scene) -> np.ndarray:
    """0 for an instance that has only a box."""
    return np.array([np.count_nonzero(scene.instance_mask == index + 1) for index in range(len(scene.instances))])


def refitted(scene: Scene, whole_counts: np.ndarray, box_in_view: np.ndarray | bool = True) -> Scene:
    """Fit boxes and tips to the pixels that each instance still has, and drop those that are all but gone."""
    least = np.minimum(LEAST_VISIBLE_SHARE * whole_counts, LEAST_VISIBLE_AREA * scene.instance_mask.size)
    kept = np.flatnonzero(np.where(whole_counts > 0, pixel_counts(scene) > least, box_in_view))
    boxes, tips = scene.boxes.copy(), scene.tips.copy()
    for index in kept[whole_counts[kept] > 0]:
        boxes[index] = box = extent(pixels := scene.instance_mask == index + 1)
        if (np.abs(tips[index] - tips[index].clip(box[:2], box[2:])) > 0.01).any():
            points = points_of(pixels)
            tips[index] = points[np.square(points - tips[index]).sum(1).argmin()]
    return selected(replace(scene, boxes=boxes, tips=tips), kept.tolist())


def selected(scene: Scene, indices: Sequence[int]) -> Scene:
    """With these instances alone, in this order."""
    if list(indices) == list(range(len(scene.instances))):
        return scene
    rows, numbers = np.array(indices, int), np.zeros(256, np.uint8)
    numbers[rows + 1] = 1 + np.arange(len(rows))
    instances, mask = [scene.instances[index] for index in indices], cv2.LUT(scene.instance_mask, numbers)
    return replace(scene, instances=instances, boxes=scene.boxes[rows], tips=scene.tips[rows], instance_mask=mask)
