"""Random changes to a scene that keep its labels true."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from vqla_training.data.scenes import Scene, extent
from vqla_training.geometry import area

LEAST_VISIBLE_SHARE = 0.2  # of an object; with less in view it counts as gone
PLACES_TRIED = 8


@dataclass(frozen=True)
class Augmentation:
    zoom: tuple[float, float] = (0.75, 1.4)
    shift: float = 0.12  # of the side
    rotation: float = 35.0  # degrees either way
    mirror: float = 0.5  # the chance of each
    upside_down: float = 0.2
    paste: float = 0.7  # instruments from another frame
    colour: float = 1.0  # strength; 0 is off


class Augmenter:
    """`scenes` give the instruments to paste. `movable` says that locations can be worked out from moved boxes."""

    def __init__(self, settings: Augmentation, scenes: Sequence[Scene] = (), movable: bool = True) -> None:
        self._settings, self._movable = settings, movable
        by_tool = defaultdict(list)
        for scene in scenes:
            for tool in dict.fromkeys(scene.tools):
                by_tool[tool].append(scene)
        self._donors = list(by_tool.values())

    def __call__(self, scene: Scene, rng: np.random.Generator) -> Scene:
        settings, donors = self._settings, self._donors
        if self._movable:
            scene = move(scene, random_transform(scene, settings, rng))
            if donors and rng.random() < settings.paste:
                tools = donors[int(rng.integers(len(donors)))]  # rare tools are pasted as often as common ones
                donor = tools[int(rng.integers(len(tools)))]
                donor = move(donor, random_transform(donor, settings, rng))
                if donor.answers:
                    masked = scene.owners is not None and donor.owners is not None
                    scene = (paste_pixels if masked else paste_patch)(scene, donor, rng)
        if settings.colour:
            picture = recolour(shade(scene.picture, settings.colour, rng), settings.colour, rng)
            scene = replace(scene, picture=degrade(picture, rng))
        return scene


def random_transform(scene: Scene, settings: Augmentation, rng: np.random.Generator) -> np.ndarray:
    """A 2x3 affine map of 0..1 coordinates."""
    sides = np.diag(scene.picture.shape[1::-1])
    angle = np.radians(rng.triangular(-1, 0, 1) * settings.rotation)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    # The two axes zoom a little apart, as frames of different shapes are squeezed to one size.
    zooms = np.exp(rng.uniform(*np.log(settings.zoom)) + rng.uniform(-0.15, 0.15, 2) * np.ptp(settings.zoom))
    flips = np.where(rng.random(2) < (settings.mirror, settings.upside_down), -1, 1)
    linear = np.linalg.inv(sides) @ rotation @ sides @ np.diag(zooms * flips)
    centre = 0.5 + rng.uniform(-1, 1, 2) * settings.shift
    return np.column_stack([linear, centre - linear @ (0.5, 0.5)])


def move(scene: Scene, transform: np.ndarray) -> Scene:
    size = scene.picture.shape[1::-1]
    linear = np.diag(size) @ transform[:, :2] / size
    # OpenCV puts a pixel's centre, not its corner, at whole coordinates.
    in_pixels = np.column_stack([linear, transform[:, 2] * size + linear @ (0.5, 0.5) - 0.5])
    moved = replace(scene, picture=cv2.warpAffine(scene.picture, in_pixels, size))
    if scene.owners is not None:
        owners = cv2.warpAffine(scene.owners, in_pixels, size, flags=cv2.INTER_NEAREST)
        return _with_owners(moved, owners, _pixel_counts(scene.owners, scene) * abs(np.linalg.det(linear)))

    centres = (scene.boxes[:, :2] + scene.boxes[:, 2:]) / 2 @ transform[:, :2].T + transform[:, 2]
    # Turning the ellipse inside a box, not its corners, keeps the box from growing.
    radii = np.sqrt(((scene.boxes[:, 2:] - scene.boxes[:, :2]) / 2) ** 2 @ transform[:, :2].T ** 2)
    whole = np.hstack([centres - radii, centres + radii])
    boxes = whole.clip(0, 1)
    kept = np.flatnonzero(area(boxes) > LEAST_VISIBLE_SHARE * area(whole))
    return replace(moved, boxes=boxes[kept], answers=[scene.answers[index] for index in kept])


def paste_pixels(scene: Scene, donor: Scene, rng: np.random.Generator) -> Scene:
    """Lay one kind of the donor's instruments over the scene, so that tools cannot be told by their setting."""
    assert scene.owners is not None and donor.owners is not None
    kind = donor.answers[rng.integers(len(donor.answers))].keys()
    chosen = [index for index, known in enumerate(donor.answers) if known.keys() == kind]
    numbers = np.zeros(256, np.uint8)
    numbers[np.add(chosen, 1)] = len(scene.answers) + 1 + np.arange(len(chosen))
    pasted = cv2.LUT(donor.owners, numbers)
    opacity = cv2.blur((pasted > 0).astype(np.float32), (3, 3))
    combined = replace(
        scene,
        picture=cv2.blendLinear(donor.picture, scene.picture, opacity, 1 - opacity),
        # What a pasted tool was doing is not true of its new setting.
        answers=scene.answers + [dict.fromkeys(kind) for _ in chosen],
    )
    whole = np.append(_pixel_counts(scene.owners, scene), _pixel_counts(donor.owners, donor)[chosen])
    return _with_owners(combined, np.where(pasted > 0, pasted, scene.owners), whole)


def paste_patch(scene: Scene, donor: Scene, rng: np.random.Generator) -> Scene:
    """With no masks, fade in one of the donor's boxes and its surroundings, at a place that hides no tool."""
    index = rng.integers(len(donor.answers))
    box, size = donor.boxes[index], scene.picture.shape[1::-1]
    margin = 0.04 + 0.2 * (box[2:] - box[:2])
    patch = box + np.hstack([-margin, margin])
    if _hides(patch, np.delete(donor.boxes, index, axis=0)):  # it would bring part of another tool along
        return scene
    shifts = np.tile(rng.uniform(-box[:2], 1 - box[2:], (PLACES_TRIED, 2)), 2)
    shift = next((shift for shift in shifts if not _hides(patch + shift, scene.boxes)), None)
    if shift is None:
        return scene

    fades = []
    for axis, side in enumerate(size):
        along = (np.arange(side) + 0.5) / side - shift[axis]
        inside = np.minimum(along - patch[axis], patch[axis + 2] - along) / margin[axis]
        fades.append((inside.clip(0, 1) * (along >= 0) * (along <= 1)).astype(np.float32))
    opacity = np.outer(fades[1], fades[0])
    moved = cv2.warpAffine(donor.picture, np.column_stack([np.eye(2), (shift[:2] * size).round()]), size)
    return replace(
        scene,
        picture=cv2.blendLinear(moved, scene.picture, opacity, 1 - opacity),
        boxes=np.vstack([scene.boxes, box + shift]),
        answers=[*scene.answers, dict.fromkeys(donor.answers[index])],
        owners=None,
    )


def _hides(patch: np.ndarray, boxes: np.ndarray) -> bool:
    covered = np.hstack([boxes[:, :2].clip(patch[:2], patch[2:]), boxes[:, 2:].clip(patch[:2], patch[2:])])
    return bool((area(covered) > 0.3 * area(boxes)).any())


def _pixel_counts(owners: np.ndarray, scene: Scene) -> np.ndarray:
    return np.array([np.count_nonzero(owners == index + 1) for index in range(len(scene.answers))])


def _with_owners(scene: Scene, owners: np.ndarray, whole_counts: np.ndarray) -> Scene:
    """Fit the boxes to the pixels that each object still has, and drop those that are all but gone."""
    kept = np.flatnonzero(_pixel_counts(owners, scene) > LEAST_VISIBLE_SHARE * whole_counts)
    numbers = np.zeros(256, np.uint8)
    numbers[kept + 1] = 1 + np.arange(len(kept))
    return replace(
        scene,
        boxes=np.reshape([extent(owners == index + 1) for index in kept], (-1, 4)),
        answers=[scene.answers[index] for index in kept],
        owners=cv2.LUT(owners, numbers),
    )


def shade(picture: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Uneven light, as from a scope that is close to one part of the scene and far from another."""
    if rng.random() < 0.5:
        return picture
    gains = np.exp(rng.uniform(-0.9, 0.4, (3, 3, 1)) * strength).repeat(3, axis=2).astype(np.float32)
    return cv2.multiply(picture, cv2.resize(gains, picture.shape[1::-1]), dtype=cv2.CV_8U)


def recolour(picture: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Another camera's white balance, saturation, exposure and gamma, and sometimes a haze of smoke."""

    def factor(spread: float, count: int = 1) -> np.ndarray:
        return np.exp(rng.uniform(-spread, spread, count) * strength)

    grey = np.tile((0.299, 0.587, 0.114), (3, 1))
    mixing = grey + factor(0.45) * (np.eye(3) - grey) + rng.normal(0, 0.03 * strength, (3, 3))
    haze = rng.uniform(0, 0.25 * strength) if rng.random() < 0.2 else 0
    curve = np.linspace(0, 1, 256) ** factor(0.35) * factor(0.3) * (1 - haze) + haze * 0.6
    mixed = cv2.transform(picture, np.diag(factor(0.12, 3)) @ mixing)
    return cv2.LUT(mixed, (curve.clip(0, 1) * 255).round().astype(np.uint8))


def degrade(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Blur, or the harsh edges and grain of a large frame resized without antialiasing."""
    draw = rng.random()
    if draw < 0.15:
        return cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.5, 1.5))
    if draw < 0.45:
        amount = rng.uniform(0.3, 1.5)
        return cv2.addWeighted(picture, 1 + amount, cv2.blur(picture, (3, 3)), -amount, 0)
    if draw < 0.6:
        amplitude = int(rng.integers(2, 12))
        grain = rng.integers(0, 2 * amplitude + 1, picture.shape, np.uint8)
        return cv2.addWeighted(picture, 1, grain, 1, -amplitude)
    return picture
