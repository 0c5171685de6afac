"""What skill studies measure of each tool's tip. The camera's own motion is not taken out."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vqla.model.results import Tool
from vqla.timeline.samples import OK, Timeline
from vqla.timeline.tables import Row

MOTION_COLUMNS = ("recording", "tool", "tracked_s", "path_widths", "speed_widths_per_s", "rest_s", "two_moving_s")
DEAD_BAND = 0.015  # of the ROI's width: a tip that stays within it is only shaking
RESTING_SPEED = 0.02  # widths a second


class _TipPosition(NamedTuple):
    entry: int  # of the timeline
    time_s: float
    name: str
    tip: tuple[float, float]  # in widths of the ROI


def motion_rows(recording: str, timeline: Timeline) -> Iterator[Row]:
    """A row for each tool that was followed. Several of one kind add up."""
    tracked, path, rest = (defaultdict[str, float](float) for _ in range(3))
    moving: defaultdict[int, list[str]] = defaultdict(list)
    for samples in _runs(timeline):
        corners = _corners(samples)
        for first, last in pairwise(corners):
            length = math.dist(samples[first].tip, samples[last].tip)
            path[samples[last].name] += length
            is_moving = length >= RESTING_SPEED * (samples[last].time_s - samples[first].time_s)
            for before, after in pairwise(samples[first : last + 1]):
                tracked[after.name] += after.time_s - before.time_s
                if is_moving or (after is samples[last] and math.dist(before.tip, after.tip) > DEAD_BAND):
                    moving[before.entry].append(after.name)
                else:
                    rest[after.name] += after.time_s - before.time_s
        for before, after in pairwise(samples[corners[-1] :]):
            for total in (tracked, rest):
                total[after.name] += after.time_s - before.time_s
    lengths, together = np.diff(timeline.edges), defaultdict[str, float](float)
    for entry, names in moving.items():
        for name in set(names) if names[1:] else ():
            together[name] += float(lengths[entry])
    for name, seconds in sorted(tracked.items()):
        values = seconds, path[name], path[name] / seconds, rest[name], together[name]
        yield recording, name, *(round(value, 4) for value in values)


def _runs(timeline: Timeline) -> list[list[_TipPosition]]:
    """The samples of a track, for as long as it is seen in every one."""
    runs: dict[tuple[int, int], list[_TipPosition]] = {}
    counts: Counter[int] = Counter()
    for entry in np.flatnonzero(timeline.states == OK).tolist():
        row = timeline.rows[entry]
        width = int(row["roi"][2] - row["roi"][0])
        for tool in (Tool(*fields) for fields in row["tools"] or ()):
            if tool.track is not None:
                sample = _TipPosition(
                    entry, float(row["time_s"]), tool.name, (tool.tip_xy[0] / width, tool.tip_xy[1] / width)
                )
                runs.setdefault((tool.track, entry - counts[tool.track]), []).append(sample)
                counts[tool.track] += 1
    return list(runs.values())


def _corners(samples: list[_TipPosition]) -> list[int]:
    """The path without its shake: each corner lies outside the dead band of the one before."""
    corners = [0]
    for index, sample in enumerate(samples):
        if math.dist(sample.tip, samples[corners[-1]].tip) > DEAD_BAND:
            corners.append(index)
    return corners
