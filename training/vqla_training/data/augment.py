"""Random changes to a scene that keep its labels true."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import cv2
import numpy as np
from pydantic import BaseModel, Field, PositiveFloat

from vqla.imaging.boxes import box_area
from vqla_training.data.appearance import change_appearance, recolour
from vqla_training.data.scenes import Scene, extent

LEAST_VISIBLE_SHARE = 0.2  # of an object; with less in view it counts as gone
POSITIONS_TRIED = 8

Item = TypeVar("Item")


class Augmentation(BaseModel, frozen=True, extra="forbid"):
    zoom: Sequence[PositiveFloat] = Field(default=(0.75, 1.4), min_length=2, max_length=2)
    shift: float = 0.12  # of the side
    rotation: float = 35.0  # degrees either way
    mirror: float = 0.5  # the chance of each
    upside_down: float = 0.2
    paste: float = 0.6  # instruments from another frame; each further one is half as likely
    background: float = 0.1  # a tool-free crop of another frame
    colour: float = 1.0  # strength; 0 is off

    def calmed(self) -> "Augmentation":
        """Nearer to real frames, which keep to one way up, and whose tools keep to their sides."""
        limited = {"rotation": min(self.rotation, 15), "mirror": min(self.mirror, 0.2), "upside_down": 0}
        return self.model_copy(update=limited | {"paste": self.paste * 0.7, "colour": self.colour * 0.7})


class Augmenter:
    """`scenes` give the instruments to paste. `movable` says that locations can be worked out from moved boxes."""

    def __init__(
        self, settings: Augmentation, scenes: Sequence[Scene] = (), movable: bool = True, others: Sequence[Scene] = ()
    ) -> None:
        """`others` are scenes of other surgery, which only give backgrounds."""
        self._settings, self._movable = settings, movable
        self._backgrounds = [group for group in (scenes, others) if group]
        by_tool = defaultdict(list)
        for scene in scenes:
            for tool in dict.fromkeys(filter(None, scene.tools)):
                by_tool[tool].append(scene)
        self._donors = list(by_tool.items())

    def __call__(self, scene: Scene, rng: np.random.Generator) -> Scene:
        settings = self._settings
        if self._movable:
            scene = self._compose(move(scene, random_transform(scene, settings, rng)), rng)
        if settings.colour:
            scene = replace(scene, image=change_appearance(scene.image, settings.colour, rng))
        return scene

    def _compose(self, scene: Scene, rng: np.random.Generator) -> Scene:
        """Mix frames, so that tools cannot be told by their setting or by co-occurrence."""
        if not self._donors:
            return scene
        swaps = rng.random() < self._settings.background
        if swaps and (background := tool_free_crop(_pick(_pick(self._backgrounds, rng), rng), rng)):
            keeps_tools = scene.instance_mask is not None and scene.answers and rng.random() < 0.6
            scene = copy_paste_masks(background, scene, range(len(scene.answers))) if keeps_tools else background
        chance = self._settings.paste
        while rng.random() < chance:
            chance /= 2
            tool, frames = _pick(self._donors, rng)  # rare tools are pasted as often as common ones
            donor = _pick(frames, rng)
            donor = move(donor, random_transform(donor, self._settings, rng))
            if chosen := [index for index, name in enumerate(donor.tools) if name == tool]:
                donor = replace(donor, image=recolour(donor.image, self._settings.colour / 2, rng))
                if scene.instance_mask is None or donor.instance_mask is None:
                    scene = copy_paste_box(scene, donor, _pick(chosen, rng), rng)
                else:
                    chosen = chosen if rng.random() < 0.3 else [_pick(chosen, rng)]
                    if not any(_hides(donor.boxes[index], scene.boxes, 0.6) for index in chosen):
                        scene = copy_paste_masks(scene, donor, chosen)
        return scene


def _pick(items: Sequence[Item], rng: np.random.Generator) -> Item:
    return items[int(rng.integers(len(items)))]


def tool_free_crop(scene: Scene, rng: np.random.Generator) -> Scene | None:
    """A part of the image that holds no labelled tool, enlarged to the whole; None if it finds none."""
    size = scene.image.shape[1::-1]
    for side in np.linspace(0.7, 0.35, 3 * POSITIONS_TRIED):
        corner = rng.uniform(0, 1 - side, 2)
        window = np.hstack([corner, corner + side])
        left, top, right, bottom = (window * (size * 2)).astype(int)
        pixels = np.s_[top:bottom, left:right]
        if not (_hides(window, scene.boxes, 0) if scene.instance_mask is None else scene.instance_mask[pixels].any()):
            image = cv2.resize(scene.image[pixels], size)
            return Scene(image, np.zeros((0, 4)), [], {}, np.zeros(image.shape[:2], np.uint8))
    return None


def random_transform(scene: Scene, settings: Augmentation, rng: np.random.Generator) -> np.ndarray:
    """A 2x3 affine map of 0..1 coordinates."""
    sides = np.diag(scene.image.shape[1::-1])
    angle = np.radians(rng.triangular(-1, 0, 1) * settings.rotation)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    # The two axes zoom a little apart, as frames of different shapes are squeezed to one size.
    zooms = np.exp(rng.uniform(*np.log(settings.zoom)) + rng.uniform(-0.15, 0.15, 2) * np.ptp(settings.zoom))
    flips = np.where(rng.random(2) < (settings.mirror, settings.upside_down), -1, 1)
    linear = np.linalg.inv(sides) @ rotation @ sides @ np.diag(zooms * flips)
    centre = 0.5 + rng.uniform(-1, 1, 2) * settings.shift
    return np.column_stack([linear, centre - linear @ (0.5, 0.5)])


def move(scene: Scene, transform: np.ndarray) -> Scene:
    size = scene.image.shape[1::-1]
    linear = np.diag(size) @ transform[:, :2] / size
    # OpenCV puts a pixel's centre, not its corner, at whole coordinates.
    in_pixels = np.column_stack([linear, transform[:, 2] * size + linear @ (0.5, 0.5) - 0.5])
    moved = replace(scene, image=cv2.warpAffine(scene.image, in_pixels, size))
    if scene.instance_mask is not None:
        instance_mask = cv2.warpAffine(scene.instance_mask, in_pixels, size, flags=cv2.INTER_NEAREST)
        return _with_instance_mask(
            moved, instance_mask, _pixel_counts(scene.instance_mask, scene) * abs(np.linalg.det(linear))
        )

    centres = (scene.boxes[:, :2] + scene.boxes[:, 2:]) / 2 @ transform[:, :2].T + transform[:, 2]
    # Turning the ellipse inside a box, not its corners, keeps the box from growing.
    radii = np.sqrt(((scene.boxes[:, 2:] - scene.boxes[:, :2]) / 2) ** 2 @ transform[:, :2].T ** 2)
    whole = np.hstack([centres - radii, centres + radii])
    boxes = whole.clip(0, 1)
    kept = np.flatnonzero(box_area(boxes) > LEAST_VISIBLE_SHARE * box_area(whole))
    return replace(moved, boxes=boxes[kept], answers=[scene.answers[index] for index in kept])


def copy_paste_masks(scene: Scene, donor: Scene, chosen: Sequence[int]) -> Scene:
    """Lay some of the donor's instruments over the scene, by their outlines."""
    assert scene.instance_mask is not None and donor.instance_mask is not None
    numbers = np.zeros(256, np.uint8)
    numbers[np.add(chosen, 1)] = len(scene.answers) + 1 + np.arange(len(chosen))
    pasted = cv2.LUT(donor.instance_mask, numbers)
    opacity = cv2.blur((pasted > 0).astype(np.float32), (3, 3))
    combined = replace(
        scene,
        image=cv2.blendLinear(donor.image, scene.image, opacity, 1 - opacity),
        # What a pasted tool was doing is not true of its new setting.
        answers=scene.answers + [dict.fromkeys(donor.answers[index]) for index in chosen],
        scene_answers={},
    )
    whole = np.append(
        _pixel_counts(scene.instance_mask, scene), _pixel_counts(donor.instance_mask, donor)[list(chosen)]
    )
    return _with_instance_mask(combined, np.where(pasted > 0, pasted, scene.instance_mask), whole)


def copy_paste_box(scene: Scene, donor: Scene, index: int, rng: np.random.Generator) -> Scene:
    """With no masks, fade in one of the donor's boxes and its surroundings, at a place that hides no tool."""
    box, size = donor.boxes[index], scene.image.shape[1::-1]
    margin = 0.04 + 0.2 * (box[2:] - box[:2])
    patch = box + np.hstack([-margin, margin])
    if _hides(patch, np.delete(donor.boxes, index, axis=0)):  # it would bring part of another tool along
        return scene
    shifts = np.tile(rng.uniform(-box[:2], 1 - box[2:], (POSITIONS_TRIED, 2)), 2)
    shift = next((shift for shift in shifts if not _hides(patch + shift, scene.boxes)), None)
    if shift is None:
        return scene

    fades = []
    for axis, side in enumerate(size):
        along = (np.arange(side) + 0.5) / side - shift[axis]
        inside = np.minimum(along - patch[axis], patch[axis + 2] - along) / margin[axis]
        fades.append((inside.clip(0, 1) * (along >= 0) * (along <= 1)).astype(np.float32))
    opacity = np.outer(fades[1], fades[0])
    moved = cv2.warpAffine(donor.image, np.column_stack([np.eye(2), (shift[:2] * size).round()]), size)
    return replace(
        scene,
        image=cv2.blendLinear(moved, scene.image, opacity, 1 - opacity),
        boxes=np.vstack([scene.boxes, box + shift]),
        answers=[*scene.answers, dict.fromkeys(donor.answers[index])],
        scene_answers={},
        instance_mask=None,
    )


def _hides(patch: np.ndarray, boxes: np.ndarray, share: float = 0.3) -> bool:
    covered = np.hstack([boxes[:, :2].clip(patch[:2], patch[2:]), boxes[:, 2:].clip(patch[:2], patch[2:])])
    return bool((box_area(covered) > share * box_area(boxes)).any())


def _pixel_counts(instance_mask: np.ndarray, scene: Scene) -> np.ndarray:
    return np.array([np.count_nonzero(instance_mask == index + 1) for index in range(len(scene.answers))])


def _with_instance_mask(scene: Scene, instance_mask: np.ndarray, whole_counts: np.ndarray) -> Scene:
    """Fit the boxes to the pixels that each object still has, and drop those that are all but gone."""
    kept = np.flatnonzero(_pixel_counts(instance_mask, scene) > LEAST_VISIBLE_SHARE * whole_counts)
    numbers = np.zeros(256, np.uint8)
    numbers[kept + 1] = 1 + np.arange(len(kept))
    return replace(
        scene,
        boxes=np.reshape([extent(instance_mask == index + 1) for index in kept], (-1, 4)),
        answers=[scene.answers[index] for index in kept],
        instance_mask=cv2.LUT(instance_mask, numbers),
    )
