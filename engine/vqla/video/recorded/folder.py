"""Reads a folder of images as a recording."""

import logging
import re
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np

from vqla.errors import VqlaError
from vqla.imaging.frames import TimedFrame
from vqla.imaging.images import IMAGE_SUFFIXES, read_image
from vqla.video.decoding import SLACK_S, USUAL_RATE, Damage
from vqla.video.recorded.base import Reader

logger = logging.getLogger("vqla")


class FolderReader(Reader):
    """The images in natural order: `frame2` comes before `frame10`. Without a `rate`, their times are nominal."""

    start_s = 0.0
    end_s: float
    frame_count: int

    def __init__(self, folder: Path, rate: Fraction | None = None) -> None:
        super().__init__(str(folder))
        self.rate, self.timed = rate or Fraction(USUAL_RATE), rate is not None
        images = (path for path in folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES and path.name[0] != ".")
        self.paths = sorted(images, key=_natural_order)
        if not self.paths:
            raise VqlaError(f"{folder}: holds no images; give the folder that has the PNG or JPEG frames")
        self.frame_count = len(self.paths)
        self.duration_s = self.end_s = float(self.frame_count / self.rate)

    def close(self) -> None:
        """Nothing stays open between images."""

    def frames(
        self, start_s: float | None = None, end_s: float | None = None, *, every_s: float | None = None
    ) -> Iterator[TimedFrame]:
        first, stop = (
            int(np.clip(np.ceil((time_s - SLACK_S) * self.rate), 0, self.frame_count))
            for time_s in (start_s or 0, self.end_s if end_s is None else end_s)
        )
        last = None
        for number in range(first, stop):
            if self._cancelled:
                return
            interval = (self._time(number) + SLACK_S) // every_s if every_s else number
            if interval != last and (timed := self._read(number)):
                last = interval
                yield timed

    def frame_at(self, time_s: float) -> TimedFrame:
        """The last sound image at or before that time."""
        shown = int(np.clip((time_s + SLACK_S) * self.rate, 0, self.frame_count - 1))
        if timed := next(filter(None, map(self._read, range(shown, -1, -1))), None):
            return timed
        raise VqlaError(f"{self.name}: has no sound image up to {time_s:.2f} s; choose a later time")

    def _time(self, number: int) -> float:
        return round(float(number / self.rate), 6)

    def _read(self, number: int) -> TimedFrame | None:
        try:
            return TimedFrame(read_image(self.paths[number]), self._time(number))
        except VqlaError as error:
            if (damage := Damage(self._time(number), self._time(number + 1))) not in self.damage:
                logger.warning("Skipping %s.", error)
                self.damage.append(damage)
            return None


def _natural_order(path: Path) -> tuple[list[int | str], str]:
    parts = re.split(r"([0-9]+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name
