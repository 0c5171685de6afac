"""Finds the region of interest (ROI) inside a frame's black borders."""

import math

import numpy as np

from vqla.imaging.boxes import Rectangle
from vqla.imaging.frames import HostFrame

LIGHTEST_BLACK = 24  # video black is often grey level 16, plus noise
TOLERANCE = 6  # above the border's own level, so that dark tissue is not taken for border
KEPT_MARGIN = 0.02  # EndoVis frames have a thin margin, and models trained on them expect it
SMALLEST_ROI = 0.25  # of the side; anything smaller is a light in a dark scene
SAMPLES_PER_LINE = 32
COARSE_STEP = 32  # lines


def find_roi(frame: HostFrame) -> Rectangle:
    plane = frame.planes[0]
    top, bottom = _lit_span(frame, plane)
    left, right = _lit_span(frame, plane.swapaxes(0, 1))
    return Rectangle(left, top, right, bottom)


def roi_from_peaks(rows: np.ndarray, columns: np.ndarray) -> Rectangle:
    """The same rectangle, from the brightest sample of each row and each column."""
    (top, bottom), (left, right) = _span(rows), _span(columns)
    return Rectangle(left, top, right, bottom)


def kept_margin(count: int) -> int:
    return math.ceil(count * KEPT_MARGIN)


def line_samples(lines: np.ndarray) -> np.ndarray:
    step = max(1, lines.shape[1] // SAMPLES_PER_LINE)
    return lines[:, step // 2 :: step]


def end_lines(frame: HostFrame, samples: np.ndarray) -> np.ndarray:
    """Which samples are lit in the two lines that any border would cover. Most frames have no border."""
    margin = kept_margin(len(samples))
    return frame.grey(samples[[margin - 1, -margin]]) > LIGHTEST_BLACK + TOLERANCE


def black_level(peaks: np.ndarray) -> float:
    """The brightness of the darker end."""
    margin = kept_margin(len(peaks))
    return min(peaks[:margin].mean(), peaks[-margin:].mean())


def without_thin_margins(start: int, stop: int, count: int) -> tuple[int, int] | None:
    """The ROI's lines, given the lit ones. None if these are too few to be the ROI."""
    if stop - 1 - start < count * SMALLEST_ROI:
        return None
    margin = kept_margin(count)
    return (start if start >= margin else 0), (stop if count - stop >= margin else count)


def _lit_span(frame: HostFrame, lines: np.ndarray) -> tuple[int, int]:
    """The range of `lines` that is left without the black ones at either end."""
    samples = line_samples(lines)
    if end_lines(frame, samples).any(axis=1).all():
        return 0, len(lines)
    # What lies between two lit lines changes nothing, and reading it would take most of the time.
    lit = np.flatnonzero(frame.grey(samples[::COARSE_STEP]).max(axis=1) > LIGHTEST_BLACK + TOLERANCE) * COARSE_STEP
    margin, peaks = kept_margin(len(lines)), np.full(len(lines), 255.0)
    first, last = (lit[0], lit[-1]) if len(lit) else (len(lines), len(lines))
    for end in (slice(max(first, margin)), slice(min(last, len(lines) - margin), None)):
        peaks[end] = frame.grey(samples[end]).max(axis=1)
    return _span(peaks)


def _span(peaks: np.ndarray) -> tuple[int, int]:
    count, margin = len(peaks), kept_margin(len(peaks))
    if min(peaks[margin - 1], peaks[-margin]) > LIGHTEST_BLACK + TOLERANCE:
        return 0, count
    black = black_level(peaks)
    lit = np.flatnonzero(peaks > black + TOLERANCE)
    if black > LIGHTEST_BLACK or not len(lit):
        return 0, count
    return without_thin_margins(int(lit[0]), int(lit[-1]) + 1, count) or (0, count)
