"""Reads recordings: whole, in part, or a few frames a second."""

import logging
import math
import sys
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import av

from vqla._util.files import check_input
from vqla._util.threads import usable_cores
from vqla.errors import VqlaError
from vqla.imaging.frames import SIZE_LIMIT, Stereo, TimedFrame
from vqla.video.decoding import DECODER_OPTIONS, SLACK_S, Damage, Decoder, frame_rate, video_stream
from vqla.video.display import Display
from vqla.video.recorded.base import Reader

MISSING_END_S = 0.5  # stated durations are rough; a file that is shorter by more than this is cut off
SKIPPING_CODECS = {"h264", "mpeg2video"}  # they mark the frames that no other is built on
PLAYLIST_FORMATS = {"concat", "dash", "hls", "imf"}
REORDERING = 8  # frames
SMALL_PIXELS = 1280 * 1024
MOST_THREADS = 8
STEREO_TYPES: dict[int, Stereo] = {1: "side-by-side", 2: "top-bottom"}  # of FFmpeg's AVStereo3DType
UNREAD_BYTES = 512  # more than Matroska puts between two packets

logger = logging.getLogger("vqla")


class VideoReader(Reader):
    def __init__(self, file: Path | BinaryIO, *, threads: int | None = None, track: int | None = None) -> None:
        """`track` counts the video tracks from 1."""
        if isinstance(file, Path):
            check_input(file)
        super().__init__(str(file if isinstance(file, Path) else file.name))
        self._file, self._threads, self._track = file, threads, track
        self._open()
        if not self._stream.codec_context.width:  # a decoder that refuses a size forgets it, so ask the container
            self.close()
            self._open(codec_whitelist="none")
            self.close()
            self._open()
        stream = self._stream
        self.rate = frame_rate(stream)
        self._tick_s = float(stream.time_base or 0)
        self.start_s = 0 if self._format == "avi" else round((stream.start_time or 0) * self._tick_s, 6)
        self._stated_end_s = self._stated_end()
        own_s = 0 if self._format == "avi" else (stream.duration or 0) * self._tick_s
        self.duration_s = round(own_s or max(0, self._stated_end_s - self.start_s), 6) or None
        self.end_s = round(self.start_s + self.duration_s, 6) if self.duration_s else None
        self.frame_count = stream.frames or round((self.duration_s or 0) * self.rate) or None

    def close(self) -> None:
        self._container.close()

    def stated_stereo(self) -> Stereo | None:
        for frame, _ in self._decode(None, None, lambda _: True):  # the tag may be the container's or the codec's
            tag = frame.side_data.get("STEREO3D")
            return STEREO_TYPES.get(int.from_bytes(bytes(tag)[:4], sys.byteorder)) if tag else None
        return None

    def frames(
        self, start_s: float | None = None, end_s: float | None = None, *, every_s: float | None = None
    ) -> Iterator[TimedFrame]:
        frame_s, last = float(1 / self.rate), None

        def interval(time_s: float) -> float:
            return (time_s - self.start_s + SLACK_S) // every_s if every_s else time_s

        def wanted(time_s: float) -> bool:
            return not every_s or interval(time_s) != interval(time_s - 1.1 * frame_s)

        for frame, time_s in self._decode(start_s, end_s, wanted):
            if (start_s is None or time_s >= start_s - SLACK_S) and interval(time_s) != last:
                last = interval(time_s)
                yield TimedFrame(self._display(frame), time_s)
        if last is None and start_s is None and end_s is None and not self._cancelled:
            raise VqlaError(f"{self.name}: has no frame that is sound and within {SIZE_LIMIT}; give another recording")

    def frame_at(self, time_s: float) -> TimedFrame:
        shown = None
        for decoded in self._decode(time_s, None, lambda _: True):
            if decoded[1] <= time_s + SLACK_S or shown is None:
                shown = decoded
            if decoded[1] >= time_s - SLACK_S:
                break
        if shown is None:
            raise VqlaError(f"{self.name}: has no frame at {time_s:.2f} s; choose an earlier time")
        return TimedFrame(self._display(shown[0]), shown[1])

    def _open(self, **options: str) -> None:
        # An absolute path is never taken for a network address, and a playlist may not name one.
        file, protocols = (str(self._file.absolute()), "file") if isinstance(self._file, Path) else (self._file, "none")
        # With sortdts, AVI is read by its index, which keeps the times right after damage.
        options |= {"protocol_whitelist": protocols, "fflags": "+sortdts"}
        if not isinstance(file, str):
            file.seek(0)
        try:
            self._container = av.open(file, "r", options=DECODER_OPTIONS, container_options=options)
        except av.FFmpegError as error:
            cause = error.strerror if isinstance(error, OSError) else f"not a video, or cut off ({error.strerror})"
            raise VqlaError(f"{self.name}: {cause}; give a whole recording") from None
        try:
            if self._container.format.name in PLAYLIST_FORMATS:
                raise VqlaError(f"{self.name}: is a playlist; give the recordings that it names")
            self._stream = video_stream(self._container, self.name, self._track)
        except VqlaError:
            self.close()
            raise
        codec = self._stream.codec_context
        # Small frames cost less to decode than to answer, and more threads would only get in the model's way.
        usual = max(1, usable_cores() // 2) if codec.width * codec.height <= SMALL_PIXELS else 0
        codec.thread_type, codec.thread_count = "AUTO", self._threads or min(usual, MOST_THREADS)
        self._display = Display(self._stream, self.name)
        self._format, self._unread = self._container.format.name, True

    def _stated_end(self) -> float:
        """Of the longest track."""
        if self._format == "avi":  # its duration shrinks with the file
            return self._stream.frames * self._tick_s
        if self._container.duration_estimation_method == "bitrate" or not self._container.duration:
            return 0
        start = 0 if "matroska" in self._format else self._container.start_time or 0  # it states an end, not a length
        return (start + self._container.duration) / av.time_base

    def _seek(self, time_s: float | None) -> tuple[Iterator[av.Packet], float]:
        """Every track's packets from a key frame at or before that time, and the key frame's time."""
        back_s = 0.0
        while time_s is not None and time_s - back_s > self.start_s and self._stream.start_time is not None:
            self._unread = False
            try:
                self._container.seek(int((time_s - back_s + SLACK_S) / self._tick_s), stream=self._stream)
                packets = self._container.demux()
                # A transport stream has no index, so its seek lands on any packet.
                key = next((it for it in packets if it.stream_index == self._stream.index and it.is_keyframe), None)
            except av.FFmpegError:
                break
            stamp = None if key is None else key.dts if key.pts is None else key.pts
            # Without presentation times, a frame may be shown later than its packet says.
            late_s = REORDERING / self.rate if self._format == "avi" and self._stream.codec_context.has_b_frames else 0
            if key is not None and stamp is not None and stamp * self._tick_s + late_s <= time_s + SLACK_S:
                return chain([key], packets), stamp * self._tick_s
            back_s = 2 * back_s + 1
        if not self._unread:
            self.close()
            self._open()
        self._unread = False
        return self._container.demux(), self.start_s

    def _decode(
        self, start_s: float | None, end_s: float | None, wanted: Callable[[float], bool]
    ) -> Iterator[tuple[av.VideoFrame, float]]:
        """Frames from the one shown at `start_s`, or earlier ones. Those not `wanted` may be left out."""
        packets, key_s = self._seek(start_s)
        start_s, end_s = -math.inf if start_s is None else start_s, math.inf if end_s is None else end_s

        def note(damage: Damage) -> None:
            if damage.end_s >= start_s and damage.start_s < end_s and damage not in self.damage:
                self.damage.append(damage)
                if not damage.cut_off:
                    logger.warning("%s: %s; that stretch is skipped.", self.name, damage)

        decoder = Decoder(self._stream, key_s, note)
        for frame, time_s in self._feed(decoder, packets, start_s, wanted):
            if time_s >= end_s - SLACK_S:
                return
            yield frame, time_s

    def _feed(
        self, decoder: Decoder, packets: Iterator[av.Packet], start_s: float, wanted: Callable[[float], bool]
    ) -> Iterator[tuple[av.VideoFrame, float]]:
        codec, index = self._stream.codec_context, self._stream.index
        independent = codec.codec.intra_only
        skipping = codec.name in SKIPPING_CODECS and self._format != "avi"
        progress, shown_at_start_s, cut_off = _Progress("matroska" in self._format), -math.inf, False
        try:
            for packet in packets:
                if self._cancelled:
                    return
                if progress.jumps_to(packet):
                    yield from decoder.interrupt()
                if packet.stream_index != index or not packet.size:
                    continue
                cut_off, needed = packet.is_corrupt, True
                if (time_s := decoder.packet_time(packet)) is not None:
                    if time_s <= start_s + SLACK_S:
                        shown_at_start_s = max(shown_at_start_s, time_s)
                    needed = time_s >= shown_at_start_s and wanted(time_s)
                if skipping:
                    codec.skip_frame = "DEFAULT" if needed else "NONREF"
                if needed or not independent:
                    yield from decoder.decode(packet)
        except av.FFmpegError:
            cut_off = True
        yield from decoder.decode(None)
        cut_off |= 0 < progress.end_s < self._stated_end_s - max(MISSING_END_S, 2 / float(self.rate))
        decoder.finish(self.end_s or 0, cut_off)


class _Progress:
    """How far the packets of all tracks have come, in time and in the file."""

    def __init__(self, skips_silently: bool) -> None:
        self._skips_silently = skips_silently  # Matroska's reader passes over damage without a word
        self.end_s, self._position, self._read_to = 0.0, -1, math.inf

    def jumps_to(self, packet: av.Packet) -> bool:
        """Whether both bytes and time were passed over to reach this packet."""
        stamp = packet.dts if packet.pts is None else packet.pts
        if stamp is None or not packet.time_base:
            return False
        tick_s, jumped = float(packet.time_base), False
        if self._skips_silently and packet.pos is not None:
            jumped = packet.pos > self._read_to + UNREAD_BYTES and stamp * tick_s > self.end_s + 0.002
            self._read_to = (self._read_to if packet.pos == self._position else packet.pos) + packet.size
            self._position = packet.pos  # several packets of sound may share one
        self.end_s = max(self.end_s, (stamp + (packet.duration or 0)) * tick_s)
        return jumped
