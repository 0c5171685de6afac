"""The 15 corruptions of Hendrycks and Dietterich (ImageNet-C, 2019), at the levels that they set."""

import io
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from PIL import Image

LEVELS = (1, 2, 3, 4, 5)

Generator = np.random.Generator


def corrupt(pixels: np.ndarray, name: str, level: int, rng: Generator) -> np.ndarray:
    """RGB bytes in and out."""
    change, strengths = CORRUPTIONS[name]
    changed = change(pixels * np.float32(1 / 255), strengths[level - 1], rng)
    return cv2.convertScaleAbs(np.maximum(changed, 0), alpha=255)


def streak(image: np.ndarray, length: float, degrees: float) -> np.ndarray:
    """Smear in one direction, fading as a Gaussian whose deviation is `length`."""
    steps = np.arange(int(3 * length) + 1)
    rows, columns = np.outer((np.sin(np.radians(degrees)), np.cos(np.radians(degrees))), steps).round().astype(int)
    kernel = np.zeros((np.ptp(rows) + 1, np.ptp(columns) + 1), np.float32)
    np.add.at(kernel, (rows - rows.min(), columns - columns.min()), np.exp(-((steps / length) ** 2) / 2))
    anchor = (int(-columns.min()), int(-rows.min()))
    return cv2.filter2D(image, -1, kernel / kernel.sum(), anchor=anchor, borderType=cv2.BORDER_REPLICATE)


def _gaussian_noise(image: np.ndarray, deviation: float, rng: Generator) -> np.ndarray:
    return image + deviation * rng.standard_normal(image.shape, np.float32)


def _shot_noise(image: np.ndarray, photons: int, rng: Generator) -> np.ndarray:
    return rng.poisson(image * photons).astype(np.float32) / photons


def _impulse_noise(image: np.ndarray, share: float, rng: Generator) -> np.ndarray:
    draw = rng.random(image.shape, np.float32)
    return np.where(draw < share, draw < share / 2, image)


def _defocus_blur(image: np.ndarray, radius: int, rng: Generator) -> np.ndarray:
    disc = (np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius).astype(np.float32)
    return cv2.filter2D(image, -1, disc / disc.sum())


def _glass_blur(image: np.ndarray, strength: tuple[float, int, int], rng: Generator) -> np.ndarray:
    blur, reach, rounds = strength
    image = cv2.GaussianBlur(image, (0, 0), blur)
    for _ in range(rounds):
        image = _displace(image, rng.integers(-reach, reach, (*image.shape[:2], 2), np.int8, endpoint=True))
    return cv2.GaussianBlur(image, (0, 0), blur)


def _motion_blur(image: np.ndarray, length: float, rng: Generator) -> np.ndarray:
    return streak(image, length, rng.uniform(-45, 45))


def _zoom_blur(image: np.ndarray, strength: tuple[float, int], rng: Generator) -> np.ndarray:
    step, count = strength
    total = image * 2
    for number in range(1, count):
        total += _zoom(image, 1 + number * step)
    return total / (count + 1)


def _snow(image: np.ndarray, strength: tuple[float, ...], rng: Generator) -> np.ndarray:
    mean, size, threshold, length, kept = strength
    flakes = _zoom(mean + 0.3 * rng.standard_normal(image.shape[:2], np.float32), size)
    flakes = streak((flakes * (flakes >= threshold)).clip(0, 1), length, rng.uniform(-135, -45))
    whitened = np.maximum(image, cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None] * 1.5 + 0.5)
    return kept * image + (1 - kept) * whitened + (flakes + flakes[::-1, ::-1])[..., None]


def _frost(image: np.ndarray, strength: tuple[float, float], rng: Generator) -> np.ndarray:
    """The original lays photographs of frost over the image; these crystals are drawn."""
    height, width = image.shape[:2]
    starts = rng.uniform(0, (width, height), (height * width // 60, 2))
    needles = np.stack([starts, starts + rng.normal(0, 6, starts.shape)], axis=1).astype(np.int32)
    crystals = cv2.polylines(np.zeros((height, width), np.uint8), list(needles), False, (1,), 1)
    ice = 0.35 + _clouds(image, 1.6, rng) * (0.35 + 0.5 * cv2.GaussianBlur(crystals.astype(np.float32), (0, 0), 0.7))
    return strength[0] * image + strength[1] * ice[..., None] * np.array((0.88, 0.98, 1.05), np.float32)


def _fog(image: np.ndarray, strength: tuple[float, float], rng: Generator) -> np.ndarray:
    density, decay = strength
    return (image + density * _clouds(image, decay, rng)[..., None]) * (image.max() / (image.max() + density))


def _brightness(image: np.ndarray, added: float, rng: Generator) -> np.ndarray:
    hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV)
    hsv[..., 2] = np.minimum(hsv[..., 2] + added, 1)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


def _contrast(image: np.ndarray, kept: float, rng: Generator) -> np.ndarray:
    return image * kept + np.array(cv2.mean(image)[:3], np.float32) * (1 - kept)


def _elastic_transform(image: np.ndarray, strength: float, rng: Generator) -> np.ndarray:
    height, width = image.shape[:2]
    shifts = (rng.random((height, width, 2), np.float32) * 2 - 1) * 0.005 * height
    return _displace(image, strength * cv2.GaussianBlur(shifts, (0, 0), 0.01 * width, sigmaY=0.01 * height))


def _pixelate(image: np.ndarray, scale: float, rng: Generator) -> np.ndarray:
    small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.resize(small, image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def _jpeg_compression(image: np.ndarray, quality: int, rng: Generator) -> np.ndarray:
    Image.fromarray(cv2.convertScaleAbs(image, alpha=255)).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(file)) * np.float32(1 / 255)


def _zoom(image: np.ndarray, factor: float) -> np.ndarray:
    height, width = image.shape[:2]
    top, left = (round(side * (1 - 1 / factor) / 2) for side in (height, width))
    return cv2.resize(image[top : height - top, left : width - left], (width, height))


def _displace(image: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    rows, columns = np.indices(image.shape[:2], np.float32)
    return cv2.remap(image, columns + shifts[..., 0], rows + shifts[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)


def _clouds(image: np.ndarray, decay: float, rng: Generator) -> np.ndarray:
    """Fractal noise in 0..1, in which each finer octave is `decay` squared times as faint."""
    clouds: np.ndarray = rng.random((3, 3), np.float32)
    amplitude = 1.0
    while len(clouds) < max(image.shape):
        amplitude /= decay**2
        clouds = cv2.resize(clouds, None, fx=2, fy=2)
        clouds = clouds + amplitude * rng.random(clouds.shape, np.float32)
    clouds = (clouds - clouds.min()) / np.ptp(clouds)
    return clouds[: image.shape[0], : image.shape[1]]


CORRUPTIONS: dict[str, tuple[Callable[[np.ndarray, Any, Generator], np.ndarray], tuple[Any, ...]]] = {
    "gaussian noise": (_gaussian_noise, (0.08, 0.12, 0.18, 0.26, 0.38)),
    "shot noise": (_shot_noise, (60, 25, 12, 5, 3)),
    "impulse noise": (_impulse_noise, (0.03, 0.06, 0.09, 0.17, 0.27)),
    "defocus blur": (_defocus_blur, (3, 4, 6, 8, 10)),
    "glass blur": (_glass_blur, ((0.7, 1, 2), (0.9, 2, 1), (1, 2, 3), (1.1, 3, 2), (1.5, 4, 2))),
    "motion blur": (_motion_blur, (3, 5, 8, 12, 15)),
    "zoom blur": (_zoom_blur, ((0.01, 12), (0.01, 16), (0.02, 11), (0.02, 13), (0.03, 11))),
    "snow": (
        _snow,
        (
            (0.1, 3, 0.5, 4, 0.8),
            (0.2, 2, 0.5, 4, 0.7),
            (0.55, 4, 0.9, 8, 0.7),
            (0.55, 4.5, 0.85, 8, 0.65),
            (0.55, 2.5, 0.85, 12, 0.55),
        ),
    ),
    "frost": (_frost, ((1, 0.4), (0.8, 0.6), (0.7, 0.7), (0.65, 0.7), (0.6, 0.75))),
    "fog": (_fog, ((1.5, 2), (2, 2), (2.5, 1.7), (2.5, 1.5), (3, 1.4))),
    "brightness": (_brightness, (0.1, 0.2, 0.3, 0.4, 0.5)),
    "contrast": (_contrast, (0.4, 0.3, 0.2, 0.1, 0.05)),
    "elastic transform": (_elastic_transform, (12.5, 16.25, 21.25, 25, 30)),
    "pixelate": (_pixelate, (0.6, 0.5, 0.4, 0.3, 0.25)),
    "jpeg compression": (_jpeg_compression, (25, 18, 15, 10, 7)),
}
