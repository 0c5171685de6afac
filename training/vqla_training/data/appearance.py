"""Random changes to how a picture looks: other lights, cameras, lenses and recorders."""

import cv2
import numpy as np

from vqla_training.data.corruptions import streak

LEVELS = np.linspace(0, 1, 256)


def shade(picture: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Uneven light, as from a scope that is close to one part of the scene and far from another."""
    if rng.random() < 0.5:
        return picture
    gains = np.exp(rng.uniform(-0.9, 0.4, (3, 3, 1)) * strength).repeat(3, axis=2).astype(np.float32)
    return cv2.multiply(picture, cv2.resize(gains, picture.shape[1::-1]), dtype=cv2.CV_8U)


def recolour(picture: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Another camera's white balance, saturation, exposure and gamma."""

    def factor(spread: float, count: int = 1) -> np.ndarray:
        return np.exp(rng.uniform(-spread, spread, count) * strength)

    grey = np.tile((0.299, 0.587, 0.114), (3, 1))
    mixing = grey + factor(0.55) * (np.eye(3) - grey) + rng.normal(0, 0.04 * strength, (3, 3))
    curve = LEVELS ** factor(0.45) * factor(0.35)
    mixed = cv2.transform(picture, np.diag(factor(0.15, 3)) @ mixing)
    return cv2.LUT(mixed, (curve.clip(0, 1) * 255).round().astype(np.uint8))


def smoke(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Clouds of cautery smoke, or a fogged lens."""
    clouds = sum(
        cv2.resize(rng.random((side, side), np.float32), (64, 64), interpolation=cv2.INTER_CUBIC) * share
        for side, share in ((3, 0.55), (7, 0.3), (20, 0.15))
    )
    opacity = cv2.resize((clouds * rng.uniform(0.3, 1.1)).clip(0, 0.85), picture.shape[1::-1])  # type: ignore[union-attr]
    return cv2.blendLinear(np.full_like(picture, rng.integers(130, 256)), picture, opacity, 1 - opacity)


def splash(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Glints and droplets."""
    shape = np.floor_divide(picture.shape[:2], rng.integers(1, 5))
    drops = (rng.random(shape, np.float32) < rng.uniform(0.005, 0.08)).astype(np.float32)
    drops = streak(cv2.resize(drops, picture.shape[1::-1]), rng.uniform(0.5, 5), rng.uniform(0, 360))
    return cv2.add(picture, cv2.merge([cv2.convertScaleAbs(drops, alpha=rng.uniform(150, 600))] * 3))


def soften(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Poor focus, a moving camera, or the harsh edges of a large frame resized without antialiasing."""
    draw = rng.random()
    if draw < 0.15:
        return cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.5, 2.5))
    if draw < 0.23:
        return streak(picture, rng.uniform(1, 5), rng.uniform(0, 360))
    if draw < 0.45:
        amount = rng.uniform(0.3, 1.5)
        return cv2.addWeighted(picture, 1 + amount, cv2.blur(picture, (3, 3)), -amount, 0)
    return picture


def record(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A sensor's grain, or a recorder's compression."""
    draw = rng.random()
    if draw < 0.25:
        grain = np.frombuffer(rng.bytes(picture.size), np.uint8).reshape(picture.shape)
        amount = 0.04 + 0.5 * rng.random() ** 2
        return cv2.addWeighted(picture, 1, grain, amount, -127.5 * amount)
    if draw < 0.35:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(12, 60))]
        return np.asarray(cv2.imdecode(cv2.imencode(".jpg", picture, quality)[1], cv2.IMREAD_COLOR))
    return picture


def change_appearance(picture: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    picture = recolour(shade(picture, strength, rng), strength, rng)
    for change, chance in ((smoke, 0.18), (splash, 0.07), (soften, 1), (record, 1)):
        if rng.random() < chance * strength:
            picture = change(picture, rng)
    return picture
