"""Follows the region of interest through a video, where one frame alone could mislead."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from vqla.imaging.borders import (
    LIGHTEST_BLACK,
    TOLERANCE,
    black_level,
    end_lines,
    kept_margin,
    line_samples,
    without_thin_margins,
)
from vqla.imaging.boxes import Rectangle
from vqla.imaging.frames import HostFrame

LOOK_EVERY_S = 0.2
SETTLE_S = 2.0  # a wider border must keep still for this long, which shadows do not
JITTER = 0.01  # of the side
MOSTLY = 0.75  # of a line; text lights less of one
WRITING_SHARE = 0.1  # an island with less of the light than this is text or a logo in the border


class _Edges(NamedTuple):
    """What one frame shows along one axis."""

    margins: tuple[int, int]  # black lines at the start and at the end
    sharp: tuple[bool, bool]  # a border ends in a step, and a shadow fades


@dataclass(frozen=True)
class _Axis:
    margins: tuple[int, int] | None = None
    wider: tuple[int, int] | None = None  # margins on trial
    wider_since_s: float = 0

    def after(self, edges: _Edges | None, count: int, time_s: float, cut: bool) -> "_Axis":
        if edges is None:
            return replace(self, wider=None)
        jitter, found, sharp = count * JITTER, np.array(edges.margins), np.array(edges.sharp)
        if self.margins is None:  # beside a shadow, the best guess is that the ROI is in the middle
            return _Axis(_pair(np.where(sharp, found, np.minimum(found, (found * sharp)[::-1]))))
        margins = np.where(found < np.subtract(self.margins, jitter), found, self.margins)  # light is proof at once
        wider = np.where(sharp & (found > margins + jitter), found, margins)
        if (wider == margins).all():
            return _Axis(_pair(margins))
        if cut and sharp.all() and np.ptp(found) <= jitter:
            return _Axis(_pair(wider))
        if self.wider is None or np.abs(wider - self.wider).max() > jitter / 2:
            return _Axis(_pair(margins), _pair(wider), time_s)
        if abs(time_s - self.wider_since_s) >= SETTLE_S:
            return _Axis(_pair(wider))
        return replace(self, margins=_pair(margins))


@dataclass(frozen=True)
class SteadyBorders:
    """What is known so far. It is a value, so that a frame's lesson can be dropped if the frame proves blank."""

    shape: tuple[int, ...] = (0, 0)
    rows: _Axis = _Axis()
    columns: _Axis = _Axis()
    looked_s: float = -np.inf

    @property
    def roi(self) -> Rectangle:
        (top, below), (left, beyond) = self.rows.margins or (0, 0), self.columns.margins or (0, 0)
        return Rectangle(left, top, self.shape[1] - beyond, self.shape[0] - below)

    def is_due(self, shape: tuple[int, ...], time_s: float, cut: bool) -> bool:
        return cut or shape != self.shape or abs(time_s - self.looked_s) >= LOOK_EVERY_S

    def after(self, frame: HostFrame, time_s: float, cut: bool) -> Self:
        plane = frame.planes[0]
        if plane.shape[:2] != self.shape:
            return type(self)(plane.shape[:2]).after(frame, time_s, cut)
        rows = self.rows.after(_edges(frame, plane), self.shape[0], time_s, cut)
        top, below = rows.margins or (0, 0)  # a line of text above the ROI would join the columns beside it
        columns = self.columns.after(
            _edges(frame, plane[top : len(plane) - below].swapaxes(0, 1)), self.shape[1], time_s, cut
        )
        return replace(self, rows=rows, columns=columns, looked_s=time_s)


def _edges(frame: HostFrame, lines: np.ndarray) -> _Edges | None:
    """None if the frame is too dark to tell."""
    count, samples = len(lines), line_samples(lines)
    if end_lines(frame, samples).mean(axis=1).min() > MOSTLY:
        return _Edges((0, 0), (True, True))
    grey = frame.grey(samples)
    peaks = grey.max(axis=1).astype(np.float32)
    black = black_level(peaks)
    if black > LIGHTEST_BLACK:  # perhaps only because text crosses the ends
        black = black_level(np.median(grey, axis=1))
    if black > LIGHTEST_BLACK:
        return _Edges((0, 0), (True, True))
    light = (grey > black + TOLERANCE).sum(axis=1)
    islands = np.flatnonzero(np.diff(light > 0, prepend=False, append=False)).reshape(-1, 2)
    if not len(islands):
        return None
    amounts = np.add.reduceat(light, islands[:, 0])
    islands = islands[amounts >= WRITING_SHARE * amounts.max()]
    span = without_thin_margins(int(islands[0, 0]), int(islands[-1, 1]), count)
    if span is None:
        return None
    margins, reach = (span[0], count - span[1]), max(1, kept_margin(count) // 2)
    start_sharp, end_sharp = (
        margin == 0 or inward[margin : margin + reach].max() - inward[margin - reach : margin].min() > TOLERANCE
        for margin, inward in zip(margins, (peaks, peaks[::-1]), strict=True)
    )
    return _Edges(margins, (bool(start_sharp), bool(end_sharp)))


def _pair(values: np.ndarray) -> tuple[int, int]:
    return int(values[0]), int(values[1])
