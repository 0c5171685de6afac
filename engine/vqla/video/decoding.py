"""From packets to sound frames with their times, for recordings and live sources alike."""

import logging
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import av
from av.container import InputContainer

from vqla.errors import VqlaError
from vqla.imaging.frames import MAX_PIXELS, check_size

TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}  # FFmpeg plays text files as video
DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS)}  # FFmpeg then refuses a larger frame before it allocates one
HEALING_FRAMES = 300  # some encoders send no key frames, and renew the frame a strip at a time
USUAL_RATE = 25
SLACK_S = 1e-4  # times are rounded

logger = logging.getLogger("vqla")


class Damage(NamedTuple):
    """A stretch that could not be decoded, on the clock of the frames."""

    start_s: float
    end_s: float
    cut_off: bool = False  # the file ends here, before its stated end

    def __str__(self) -> str:
        if self.cut_off:
            return f"is cut off at {self.start_s:.2f} s"
        return f"is damaged from {self.start_s:.2f} s to {self.end_s:.2f} s"


def video_stream(container: InputContainer, name: str, track: int | None = None) -> av.VideoStream:
    stream = container.streams.best("video")
    tracks = [it for it in container.streams.video if av.stream.Disposition.attached_pic not in it.disposition]
    if tracks and track is not None:
        if not 1 <= track <= len(tracks):
            raise VqlaError(f"{name}: has no video track {track}; choose from {_listed(tracks)}")
        stream = tracks[track - 1]
    elif tracks[1:] and stream in tracks:
        _tell_of_tracks(name, _listed(tracks), tracks.index(stream) + 1)
    if (
        not isinstance(stream, av.VideoStream)
        or container.format.name in TEXT_FORMATS
        or av.stream.Disposition.attached_pic in stream.disposition
    ):
        raise VqlaError(f"{name}: holds no video; give a recording")
    if stream.codec_context is None:
        raise VqlaError(f"{name}: its video is of a kind that cannot be decoded; convert it to H.264")
    check_size(stream.codec_context.width, stream.codec_context.height, name)
    stream.codec_context.options = dict(DECODER_OPTIONS)
    return stream


def _listed(tracks: list[av.VideoStream]) -> str:
    """Without their titles, which may name a patient."""
    sizes = (f"{codec.width}x{codec.height}" if (codec := it.codec_context) else "unknown" for it in tracks)
    return ", ".join(f"{number} ({size})" for number, size in enumerate(sizes, 1))


@lru_cache  # once, though a file is opened many times
def _tell_of_tracks(name: str, listed: str, chosen: int) -> None:
    logger.warning("%s: has the video tracks %s. Track %d is read; choose another with --track.", name, listed, chosen)


def frame_rate(stream: av.VideoStream) -> Fraction:
    rate = Fraction(str(stream.guessed_rate or USUAL_RATE))
    return rate if rate < 1000 else Fraction(USUAL_RATE)  # with too few frames to go by, FFmpeg gives the time base


class Decoder:
    """Holds back the frames from any damage up to the next key frame, since they are built on the damaged one.

    Times are the frames' timestamps. Where those start again, as in joined files, the times go on instead.
    """

    def __init__(self, stream: av.VideoStream, start_s: float, on_damage: Callable[[Damage], None]) -> None:
        self._stream, self._on_damage = stream, on_damage
        self._tick_s, self._frame_s = float(stream.time_base or 0), float(1 / frame_rate(stream))
        self._offset_s, self._last_s = 0.0, -float("inf")
        self.next_s = start_s  # when the next frame is due
        self._damaged_s: float | None = None
        self._held = 0
        self._doubtful: list[av.Packet] = []
        self._decoding_times_only = stream.container.format.name == "avi"

    def packet_time(self, packet: av.Packet) -> float | None:
        return None if packet.pts is None else packet.pts * self._tick_s + self._offset_s

    def decode(self, packet: av.Packet | None) -> Iterator[tuple[av.VideoFrame, float]]:
        """None asks for the frames that the decoder still holds."""
        if not self._doubtful and not (packet is not None and packet.is_corrupt):
            yield from self._decode(packet)
        elif packet is not None and packet.is_keyframe and self._doubtful:
            # Where transport streams were joined, the last packets of each are marked although they are whole.
            doubtful, self._doubtful = self._doubtful, []
            for each in (*doubtful, packet):
                yield from self._decode(each)
        elif packet is not None and len(self._doubtful) < 2:
            self._doubtful.append(packet)
        else:
            yield from self.interrupt()
            yield from self._decode(packet)

    def _decode(self, packet: av.Packet | None, gapless: bool = False) -> Iterator[tuple[av.VideoFrame, float]]:
        try:
            frames = self._stream.decode(packet)
        except av.FFmpegError:
            self._note_damage()
            return
        for frame in frames:
            time_s = self._time(frame)
            broken = (
                frame.is_corrupt or frame.decode_error_flags or (gapless and time_s > self.next_s + self._frame_s / 2)
            )
            if broken:
                self._note_damage()
            self._last_s, self.next_s = time_s, time_s + self._frame_s
            if self._damaged_s is not None:
                self._held += 1
                if broken or not (frame.key_frame or self._held > HEALING_FRAMES):
                    continue
                self._report(time_s)
            yield frame, round(time_s, 6)

    def interrupt(self) -> Iterator[tuple[av.VideoFrame, float]]:
        """Packets are missing here. Gives the frames from before them."""
        self._doubtful = []
        if self._damaged_s is None:
            yield from self._decode(None, gapless=True)
            self._stream.codec_context.flush_buffers()
        self._note_damage()

    def finish(self, end_s: float, cut_off: bool = False) -> None:
        """Report damage that lasts to the end."""
        if cut_off:
            self._note_damage()
        self._report(max(end_s, self.next_s), cut_off)

    def _note_damage(self) -> None:
        self._held = 0
        if self._damaged_s is None:
            self._damaged_s = self.next_s

    def _report(self, end_s: float, cut_off: bool = False) -> None:
        if self._damaged_s is not None:
            start_s, self._damaged_s = self._damaged_s, None
            self._on_damage(Damage(round(min(start_s, end_s), 6), round(end_s, 6), cut_off))

    def _time(self, frame: av.VideoFrame) -> float:
        stamp, late_s = frame.best_effort_timestamp, 0.0
        if self._decoding_times_only:
            stamp, late_s = frame.dts, self._stream.codec_context.reorder_depth * self._frame_s
        time_s = self.next_s if stamp is None else stamp * self._tick_s + self._offset_s - late_s
        if time_s <= self._last_s:
            if time_s < self._last_s - self._frame_s / 2 and frame.key_frame:
                self._offset_s += self.next_s - time_s
                time_s = self.next_s
            else:
                time_s = self._last_s + 0.001
        return time_s
