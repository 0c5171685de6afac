"""Answers a few of a recording's frames a second."""

import math
from collections.abc import Generator, Iterable, Iterator

from vqla._util.threads import read_ahead, usable_cores
from vqla.imaging.frames import HostFrame, TimedFrame
from vqla.timeline.samples import DAMAGED, Packer, Piece
from vqla.tracking.video_session import VideoSession
from vqla.video.recorded.base import Reader

SAMPLES_PER_SECOND = 3.0
PIECE_SAMPLES = 16


def decoding_threads(readers: int) -> int:
    """For each of that many readers. Sampling skips the frames that decode side by side best, so it takes several
    threads to keep a core busy; they also take up the cores that come free as the last recordings end."""
    return min(16, max(4, 4 * usable_cores() // readers))


def sample_step(reader: Reader, per_second: float) -> float:
    return 1 / min(per_second, float(reader.rate))


def scan(
    reader: Reader,
    video: VideoSession,
    packer: Packer,
    per_second: float,
    start_s: float | None = None,
    end_s: float = math.inf,
) -> Generator[Piece]:
    """Short pieces that meet end to end, from `start_s` to `end_s` or to where the recording really ends."""
    rate = float(reader.rate)
    since = reached = reader.start_s if start_s is None else start_s
    rows: list[tuple] = []
    frames = reader.frames(start_s, None if end_s == math.inf else end_s, every_s=1 / per_second)
    with read_ahead(_in_order(reader, frames)) as items:
        for time_s, frame in items:
            time_s = max(time_s, since)
            if len(rows) >= PIECE_SAMPLES:
                yield packer.piece(since, time_s, rows)
                since, rows = time_s, []
            if frame is None:
                rows.append(packer.marker(time_s, DAMAGED))
            else:
                result = video.answer(frame, time_s)
                rows.append(
                    packer.row(
                        time_s,
                        round((time_s - reader.start_s) * rate),
                        result,
                        video.roi,
                        video.phase_evidence,
                        video.listing,
                    )
                )
            reached = time_s + 1 / rate
    yield packer.piece(since, max(reached, reader.end_s or -math.inf) if end_s == math.inf else end_s, rows)


def _in_order(reader: Reader, frames: Iterable[TimedFrame]) -> Iterator[tuple[float, HostFrame | None]]:
    """Each frame with its time, and None where damage begins."""

    def damage() -> Iterator[tuple[float, None]]:
        while reader.damage:
            yield reader.damage.pop(0).start_s, None

    reader.damage.clear()
    for frame, time_s in frames:
        yield from damage()
        yield time_s, frame
    yield from damage()
