"""What consoles and recorders draw over the endoscopic view: status bars, panels, insets and text."""

import string
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import pairwise

import cv2
import numpy as np

from vqla_training.data.copy_paste import hides
from vqla_training.data.scenes import Scene

DRAWINGS = 400  # of each kind, made once, since drawing text takes longer than all other augmentation
SCALE = 3  # they are drawn larger and then sampled, as the engine samples a large frame
CHARACTERS = list(string.ascii_letters + string.ascii_uppercase + string.digits + " " * 14 + ":-/.,")


def add_overlays(scene: Scene, inset: Callable[[], np.ndarray], rng: np.random.Generator) -> Scene:
    """`inset` gives an image for a picture-in-picture, whose instruments are not the scene's."""
    image, covered = scene.image.copy(), np.zeros(scene.size[::-1], np.uint8)
    size = np.array(scene.size)
    for kind in rng.choice(["bar", "panel", "inset", "text"], rng.integers(1, 4), p=(0.3, 0.2, 0.2, 0.3)):
        if kind == "inset":
            sides = np.maximum(size * rng.uniform(0.15, 0.4) * rng.uniform(0.85, 1.15, 2), 2).astype(int)
            patch = cv2.cvtColor(cv2.resize(inset(), sides.tolist()), cv2.COLOR_RGB2RGBA)
            if rng.random() < 0.5:
                cv2.rectangle(patch, (0, 0), (sides - 1).tolist(), _colour(rng), int(rng.integers(1, 4)))
        else:
            patch = _drawing(str(kind), int(rng.integers(DRAWINGS)), scene.size)
        room = size - patch.shape[1::-1]
        # Most lie at an edge, and text anywhere.
        along = rng.random(2) if kind == "text" or rng.random() < 0.1 else rng.uniform(-1.5, 2.5, 2).clip(0, 1)
        gap = rng.uniform(0, 0.04, 2) * size * (rng.random() < 0.5)
        left, top = (room * along).clip(np.minimum(gap, room / 2), np.maximum(room - gap, room / 2)).astype(int)
        window = np.s_[top : top + patch.shape[0], left : left + patch.shape[1]]
        box = np.array([left, top, window[1].stop, window[0].stop]) / (scene.size * 2)
        if kind == "text" or not hides(box, scene.boxes, 0.35):
            opacity = patch[..., 3] * np.float32((1 if rng.random() < 0.6 else rng.uniform(0.7, 1)) / 255)
            image[window] = cv2.blendLinear(patch[..., :3], image[window], opacity, 1 - opacity)
            covered[window] = 1
    return replace(scene, image=image, overlay=covered)


@cache
def _drawing(kind: str, number: int, size: tuple[int, int]) -> np.ndarray:
    """RGBA."""
    rng = np.random.default_rng([number, len(kind)])
    shares = {
        "bar": (rng.choice([1, rng.uniform(0.5, 1)]), rng.uniform(0.035, 0.13)),
        "panel": (rng.uniform(0.08, 0.4), rng.choice([1, *rng.uniform(0.08, 0.5, 3)])),
        "text": (rng.uniform(0.1, 0.6), rng.uniform(0.02, 0.16)),
    }[kind]
    width, height = SCALE * np.maximum(np.array(shares) * size, 2).astype(int)
    ground, ink = _colour(rng), _colour(rng)
    if kind == "text" or abs(sum(ground) - sum(ink)) < 250:
        ink = (
            _colour(rng)
            if kind == "text" and rng.random() < 0.4
            else (*[255 * (kind == "text" or sum(ground) < 640)] * 3, 255)
        )
    canvas = np.full((height, width, 4), (*ink[:3], 0) if kind == "text" else ground, np.uint8)
    line = int(min(height, rng.uniform(0.02, 0.06) * SCALE * size[1]))
    cells = np.linspace(0, width, rng.integers(2, 7) if kind == "bar" else 2).astype(int).tolist()
    for left, right in pairwise(cells):
        cell = np.ascontiguousarray(canvas[:, left:right])
        if kind != "text" and rng.random() < 0.6:
            cv2.rectangle(cell, (2, 2), (right - left - 3, height - 3), _colour(rng), int(rng.choice([-1, 2, 4])))
            cv2.circle(cell, (line, height // 2), line // 2, _colour(rng), -1)
        font, length = int(rng.integers(8)), 60 if kind == "text" else rng.integers(4, 24)
        for bottom in range(line, height + 1, line) if kind == "text" or rng.random() < 0.85 else ():
            text = "".join(rng.choice(CHARACTERS, length))
            cv2.putText(cell, text, (2, bottom - line // 5), font, line / 32, ink, 1 + line // 18, cv2.LINE_AA)
        canvas[:, left:right] = cell
    interpolation = cv2.INTER_LINEAR if number % 2 else cv2.INTER_AREA
    return cv2.resize(canvas, (width // SCALE, height // SCALE), interpolation=interpolation)


def _colour(rng: np.random.Generator) -> tuple[int, ...]:
    draw = rng.random()
    if draw < 0.5:
        return (*[int(rng.choice([0, 25, 50, 90, 140, 235, 255]))] * 3, 255)
    colour = rng.integers(0, 256, 3)
    return (*(np.sort(colour) if draw < 0.8 else colour).tolist(), 255)  # blues are the commonest
