"""What a recording and a folder of frames have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from fractions import Fraction
from typing import Self

from vqla.imaging.frames import Stereo, TimedFrame
from vqla.video.decoding import Damage


class Reader(ABC):
    """Stored frames, as they are displayed. It serves one iteration at a time, on one thread at a time.

    All times are on the clock of their timestamps, which runs from `start_s` to `end_s`. Damaged stretches are
    skipped, logged, and added to `damage` before the frame that follows them is given.
    """

    rate: Fraction
    start_s: float
    end_s: float | None  # these three are None if the file does not state them
    duration_s: float | None
    frame_count: int | None

    def __init__(self, name: str) -> None:
        self.name = name
        self.damage: list[Damage] = []
        self._cancelled = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[TimedFrame]:
        return self.frames()

    def stated_stereo(self) -> Stereo | None:
        """The layout of its two eyes, if the file says that it has them."""
        return None

    def cancel(self) -> None:
        """End this and any later iteration soon. Any thread may call it."""
        self._cancelled = True

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def frames(
        self, start_s: float | None = None, end_s: float | None = None, *, every_s: float | None = None
    ) -> Iterator[TimedFrame]:
        """The frames from `start_s` up to, but without, `end_s`.

        With `every_s`, only the first in each such interval since the start; the others are not converted, and not even
        decoded where the format allows.
        """

    @abstractmethod
    def frame_at(self, time_s: float) -> TimedFrame:
        """The frame that a player shows at that time."""
