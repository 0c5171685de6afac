"""What recordings have in common whose frames are stored one by one."""

import logging
from abc import abstractmethod
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from vqla.errors import VqlaError
from vqla.imaging.frames import HostFrame, TimedFrame
from vqla.video.decoding import SLACK_S, Damage
from vqla.video.recorded.base import Reader

logger = logging.getLogger("vqla")


class IndexedReader(Reader):
    start_s = 0.0
    end_s: float
    frame_count: int

    def __init__(self, name: str, rate: Fraction, edges: np.ndarray) -> None:
        """`edges` has each frame's time, and then the end."""
        super().__init__(name)
        self.rate, self._edges, self.frame_count = rate, edges.round(6), len(edges) - 1
        self.duration_s = self.end_s = float(edges[-1])

    @abstractmethod
    def _image(self, number: int) -> HostFrame: ...

    def frames(
        self, start_s: float | None = None, end_s: float | None = None, *, every_s: float | None = None
    ) -> Iterator[TimedFrame]:
        span = np.array([start_s or 0, self.end_s if end_s is None else end_s])
        last = None
        for number in range(*np.searchsorted(self._edges[:-1], span - SLACK_S)):
            if self._cancelled:
                return
            interval = (self._edges[number] + SLACK_S) // every_s if every_s else number
            if interval != last and (timed := self._read(number)):
                last = interval
                yield timed

    def frame_at(self, time_s: float) -> TimedFrame:
        """The last sound image at or before that time."""
        shown = int(np.searchsorted(self._edges[1:-1], time_s + SLACK_S))
        if timed := next(filter(None, map(self._read, range(shown, -1, -1))), None):
            return timed
        raise VqlaError(f"{self.name}: has no sound image up to {time_s:.2f} s; choose a later time")

    def _read(self, number: int) -> TimedFrame | None:
        start_s, end_s = self._edges[number : number + 2].tolist()
        try:
            return TimedFrame(self._image(number), start_s)
        except VqlaError as error:
            if (damage := Damage(start_s, end_s)) not in self.damage:
                logger.warning("Skipping %s.", error)
                self.damage.append(damage)
            return None
