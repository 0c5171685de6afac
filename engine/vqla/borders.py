"""Finds the picture inside a frame's black borders."""

import math
from typing import NamedTuple

import numpy as np

from vqla.frames import HostFrame

LIGHTEST_BLACK = 24  # video black is often grey level 16, plus noise
TOLERANCE = 6  # above the border's own level, so that dark tissue is not taken for border
KEPT_MARGIN = 0.02  # EndoVis frames have a thin margin, and models trained on them expect it
SMALLEST_PICTURE = 0.25  # of the side; anything smaller is a light in a dark scene
SAMPLES_PER_LINE = 32


class Rectangle(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    def to_pixels(self, boxes: np.ndarray) -> np.ndarray:
        """Boxes in 0..1 of this rectangle, as pixels of the frame."""
        return boxes * self._sides() + (self.left, self.top) * 2

    def to_fractions(self, boxes: np.ndarray) -> np.ndarray:
        """Boxes in pixels of the frame, as 0..1 of this rectangle."""
        return (boxes - (self.left, self.top) * 2) / self._sides()

    def _sides(self) -> tuple[int, ...]:
        return (self.right - self.left, self.bottom - self.top) * 2


def find_picture(frame: HostFrame) -> Rectangle:
    plane = frame.planes[0]
    top, bottom = _lit_span(frame, plane)
    left, right = _lit_span(frame, plane.swapaxes(0, 1))
    return Rectangle(left, top, right, bottom)


def picture_from_peaks(rows: np.ndarray, columns: np.ndarray) -> Rectangle:
    """The same rectangle, from the brightest sample of each row and each column."""
    (top, bottom), (left, right) = _span(rows), _span(columns)
    return Rectangle(left, top, right, bottom)


def _lit_span(frame: HostFrame, lines: np.ndarray) -> tuple[int, int]:
    """The range of `lines` that is left without the black ones at either end."""
    count = len(lines)
    margin = math.ceil(count * KEPT_MARGIN)
    step = max(1, lines.shape[1] // SAMPLES_PER_LINE)
    samples = lines[:, step // 2 :: step]
    # Most frames have no border, which two lines are enough to show.
    if frame.grey(samples[[margin - 1, -margin]]).max(axis=1).min() > LIGHTEST_BLACK + TOLERANCE:
        return 0, count
    return _span(frame.grey(samples).max(axis=1))


def _span(peaks: np.ndarray) -> tuple[int, int]:
    count = len(peaks)
    margin = math.ceil(count * KEPT_MARGIN)
    if min(peaks[margin - 1], peaks[-margin]) > LIGHTEST_BLACK + TOLERANCE:
        return 0, count
    black = min(peaks[:margin].mean(), peaks[-margin:].mean())
    lit = np.flatnonzero(peaks > black + TOLERANCE)
    if black > LIGHTEST_BLACK or not len(lit) or lit[-1] - lit[0] < count * SMALLEST_PICTURE:
        return 0, count
    start, stop = int(lit[0]), int(lit[-1]) + 1
    return (start if start >= margin else 0), (stop if count - stop >= margin else count)
