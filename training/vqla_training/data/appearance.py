"""Random changes to how an image looks: other lights, cameras, lenses and recorders."""

import cv2
import numpy as np

from vqla_training.data.corruptions import streak

LEVELS = np.linspace(0, 1, 256)


def shade(image: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Uneven light, as from a scope that is close to one part of the scene and far from another."""
    if rng.random() < 0.5:
        return image
    gains = np.exp(rng.uniform(-0.9, 0.4, (3, 3, 1)) * strength).repeat(3, axis=2).astype(np.float32)
    return cv2.multiply(image, cv2.resize(gains, image.shape[1::-1]), dtype=cv2.CV_8U)


def recolour(image: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Another camera's white balance, saturation, exposure and gamma."""

    def factor(spread: float, count: int = 1) -> np.ndarray:
        return np.exp(rng.uniform(-spread, spread, count) * strength)

    grey = np.tile((0.299, 0.587, 0.114), (3, 1))
    mixing = grey + factor(0.55) * (np.eye(3) - grey) + rng.normal(0, 0.04 * strength, (3, 3))
    curve = LEVELS ** factor(0.45) * factor(0.35)
    mixed = cv2.transform(image, np.diag(factor(0.15, 3)) @ mixing)
    return cv2.LUT(mixed, (curve.clip(0, 1) * 255).round().astype(np.uint8))


def smoke(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Clouds of cautery smoke, or a fogged lens."""
    clouds = sum(
        cv2.resize(rng.random((side, side), np.float32), (64, 64), interpolation=cv2.INTER_CUBIC) * share
        for side, share in ((3, 0.55), (7, 0.3), (20, 0.15))
    )
    opacity = cv2.resize((clouds * rng.uniform(0.3, 1.1)).clip(0, 0.85), image.shape[1::-1])  # type: ignore[union-attr]
    return cv2.blendLinear(np.full_like(image, rng.integers(130, 256)), image, opacity, 1 - opacity)


def splash(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Glints and droplets."""
    shape = np.floor_divide(image.shape[:2], rng.integers(1, 5))
    drops = (rng.random(shape, np.float32) < rng.uniform(0.005, 0.08)).astype(np.float32)
    drops = streak(cv2.resize(drops, image.shape[1::-1]), rng.uniform(0.5, 5), rng.uniform(0, 360))
    return cv2.add(image, cv2.merge([cv2.convertScaleAbs(drops, alpha=rng.uniform(150, 600))] * 3))


def soften(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Poor focus, a moving camera, or the harsh edges of a large frame resized without antialiasing."""
    draw = rng.random()
    if draw < 0.15:
        return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 2.5))
    if draw < 0.23:
        return streak(image, rng.uniform(1, 5), rng.uniform(0, 360))
    if draw < 0.45:
        amount = rng.uniform(0.3, 1.5)
        return cv2.addWeighted(image, 1 + amount, cv2.blur(image, (3, 3)), -amount, 0)
    return image


def record(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A sensor's grain, or a recorder's compression."""
    draw = rng.random()
    if draw < 0.25:
        grain = np.frombuffer(rng.bytes(image.size), np.uint8).reshape(image.shape)
        amount = 0.04 + 0.5 * rng.random() ** 2
        return cv2.addWeighted(image, 1, grain, amount, -127.5 * amount)
    if draw < 0.35:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(12, 60))]
        return np.asarray(cv2.imdecode(cv2.imencode(".jpg", image, quality)[1], cv2.IMREAD_COLOR))
    return image


def change_appearance(image: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    image = recolour(shade(image, strength, rng), strength, rng)
    for change, chance in ((smoke, 0.18), (splash, 0.07), (soften, 1), (record, 1)):
        if rng.random() < chance * strength:
            image = change(image, rng)
    return image
