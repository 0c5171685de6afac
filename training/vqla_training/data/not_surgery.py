"""Images of the world outside surgery: parts of photographs, and drawn slides, screens and static."""

import string
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from vqla.errors import VqlaError
from vqla.imaging.images import read_image
from vqla_training.data.formats.folder import Folder

LONGEST_SIDE = 960
MOST_PHOTOGRAPHS = 2000

type Size = tuple[int, int]  # width and height


def read_photographs(folder: Path) -> list[np.ndarray]:
    paths = Folder(folder).images
    if not paths:
        raise VqlaError(f"{folder}: has no images; give a folder of images that are not surgery")
    photographs = []
    for path in paths[:: 1 + len(paths) // MOST_PHOTOGRAPHS]:
        pixels = read_image(path).planes[0]
        scale = min(1, LONGEST_SIDE / max(pixels.shape))
        photographs.append(cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
    return photographs


def not_surgery(photographs: Sequence[np.ndarray], size: Size, rng: np.random.Generator) -> np.ndarray:
    draw = rng.random()
    if draw < 0.08:
        return static(size, rng)
    photograph = _part(photographs[int(rng.integers(len(photographs)))], size, rng)
    if draw < 0.28:
        return slide(size, rng, photograph)
    if rng.random() < 0.25:  # so that red alone does not pass for tissue
        photograph = cv2.transform(photograph, np.diag((1.15, rng.uniform(0.5, 0.9), rng.uniform(0.45, 0.9))))
    return through_a_scope(photograph, rng) if rng.random() < 0.5 else photograph


def through_a_scope(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Outside the body, a scope's view is round, often out of focus, and dark away from its light."""
    if rng.random() < 0.5:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(1, 6))
    lit = cv2.convertScaleAbs(image, alpha=rng.uniform(0.25, 1.1))
    return lit * scope_circle((image.shape[1], image.shape[0]), rng)[..., None]


def scope_circle(size: Size, rng: np.random.Generator) -> np.ndarray:
    """1 inside a scope's field of view."""
    width, height = size
    radii = (int(width * rng.uniform(0.48, 0.62)), int(height * rng.uniform(0.5, 0.85)))
    return cv2.ellipse(np.zeros((height, width), np.uint8), (width // 2, height // 2), radii, 0, 0, 360, (1,), -1)


def static(size: Size, rng: np.random.Generator) -> np.ndarray:
    shape = (np.array(size[::-1]) * 2 ** rng.uniform(-3, 1)).astype(int)
    grains = rng.integers(0, 256, (*shape, rng.choice([1, 3])), np.uint8)
    return cv2.resize(np.ascontiguousarray(np.broadcast_to(grains, (*shape, 3))), size)


def slide(size: Size, rng: np.random.Generator, photograph: np.ndarray | None = None) -> np.ndarray:
    """Lines of text and panels on a plain ground, as in a talk or a recorder's menu."""

    def colour() -> list[int]:
        return [int(rng.choice([0, 30, 235, 255]))] * 3 if rng.random() < 0.6 else rng.integers(0, 256, 3).tolist()

    width, height = 3 * size[0], 3 * size[1]
    page = np.full((height, width, 3), colour(), np.uint8)
    for _ in range(rng.integers(0, 6)):
        first, second = rng.integers(0, (width, height), (2, 2)).tolist()
        cv2.rectangle(page, first, second, colour(), int(rng.choice([-1, 3])))
    if photograph is not None and rng.random() < 0.4:
        left, top = rng.integers(0, (width - size[0], height - size[1]))
        page[top : top + size[1], left : left + size[0]] = photograph
    line, left = int(rng.integers(20, 90)), int(rng.integers(0, width // 3))
    for top in range(int(rng.integers(line, height // 2)), int(rng.integers(height // 2, height)), line):
        text = "".join(rng.choice(list(string.ascii_letters + " " * 10), rng.integers(5, 50)))
        ink = [0 if page[top, left].mean() > 128 else 255] * 3
        cv2.putText(page, text, (left, top), cv2.FONT_HERSHEY_SIMPLEX, line / 45, ink, 1 + line // 40)
    return cv2.resize(page, size)


def _part(photograph: np.ndarray, size: Size, rng: np.random.Generator) -> np.ndarray:
    shares = rng.uniform(0.2, 1) * rng.uniform(0.8, 1, 2)
    height, width = np.ceil(shares * photograph.shape[:2]).astype(int)
    top, left = rng.integers(0, np.subtract(photograph.shape[:2], (height, width)), endpoint=True)
    return cv2.resize(photograph[top : top + height, left : left + width][:, :: rng.choice([-1, 1])], size)
