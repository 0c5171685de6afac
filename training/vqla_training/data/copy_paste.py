"""Copy-paste augmentation (Ghiasi et al., 2021), and the tool-free views that it pastes on."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from vqla.imaging.boxes import box_area
from vqla_training.data.scenes import Scene
from vqla_training.data.warping import pixel_counts, refitted, selected, warp

POSITIONS_TRIED = 8


def tool_free_crop(scene: Scene, rng: np.random.Generator) -> Scene | None:
    """A part of the image that holds no instrument, enlarged to the whole; None if it finds none.

    It takes masks to know that: a box on a tip leaves the shaft out.
    """
    if not scene.fully_masked:
        return None
    instruments = np.isin(scene.instance_mask[::4, ::4], np.add(scene.indices("tool", "unboxed"), 1))
    for side in np.linspace(0.8, 0.35, 3 * POSITIONS_TRIED):
        corner = rng.uniform(0, 1 - side, 2)
        left, top, right, bottom = (np.hstack([corner, corner + side]) * (instruments.shape[::-1] * 2)).astype(int)
        if not instruments[max(0, top - 1) : bottom + 2, max(0, left - 1) : right + 2].any():
            crop = warp(scene, np.column_stack([np.eye(2), -corner]) / side)
            coverage = replace(scene.coverage, roles=scene.coverage.roles | {"tool"})
            return replace(selected(crop, crop.indices("anatomy")), coverage=coverage, scene_answers={})
    return None


def copy_paste_masks(scene: Scene, donor: Scene, chosen: Sequence[int], softness: int = 3) -> Scene:
    """Lay some of the donor's instruments over the scene, by their outlines."""
    donor = selected(donor, chosen)
    covered = donor.instance_mask > 0
    mask = np.where(covered, donor.instance_mask + np.uint8(len(scene.instances)), scene.instance_mask)
    combined = _with_instances(scene, donor, cv2.blur(covered.astype(np.float32), (softness, softness)))
    return refitted(replace(combined, instance_mask=mask), np.append(pixel_counts(scene), pixel_counts(donor)))


def copy_paste_box(scene: Scene, donor: Scene, index: int, rng: np.random.Generator) -> Scene:
    """With no mask, fade in one of the donor's boxes and its surroundings, at a place that hides nothing."""
    box, size = donor.boxes[index], scene.size
    margin = 0.04 + 0.2 * (box[2:] - box[:2])
    patch = box + np.hstack([-margin, margin])
    if hides(patch, np.delete(donor.boxes, index, axis=0)):  # it would bring part of another tool along
        return scene
    shifts = np.tile(rng.uniform(-box[:2], 1 - box[2:], (POSITIONS_TRIED, 2)), 2)
    shift = next((shift for shift in shifts if not hides(patch + shift, scene.boxes)), None)
    if shift is None:
        return scene

    fades = []
    for axis, side in enumerate(size):
        along = (np.arange(side) + 0.5) / side - shift[axis]
        inside = np.minimum(along - patch[axis], patch[axis + 2] - along) / margin[axis]
        fades.append((inside.clip(0, 1) * (along >= 0) * (along <= 1)).astype(np.float32))
    image = cv2.warpAffine(donor.image, np.column_stack([np.eye(2), (shift[:2] * size).round()]), size)
    moved = selected(replace(donor, image=image, boxes=donor.boxes + shift, tips=donor.tips + shift[:2]), [index])
    return replace(_with_instances(scene, moved, np.outer(fades[1], fades[0])), fully_masked=False)


def _with_instances(scene: Scene, donor: Scene, opacity: np.ndarray) -> Scene:
    # What a pasted tool was doing is not true of its new setting. The scene's phase still is.
    pasted = [instance._replace(answers=dict.fromkeys(instance.answers)) for instance in donor.instances]
    return replace(
        scene,
        image=cv2.blendLinear(donor.image, scene.image, opacity, 1 - opacity),
        instances=scene.instances + pasted,
        boxes=np.vstack([scene.boxes, donor.boxes]),
        tips=np.vstack([scene.tips, donor.tips]),
    )


def hides(patch: np.ndarray, boxes: np.ndarray, share: float = 0.3) -> bool:
    covered = np.hstack([boxes[:, :2].clip(patch[:2], patch[2:]), boxes[:, 2:].clip(patch[:2], patch[2:])])
    return bool((box_area(covered) > share * box_area(boxes)).any())
