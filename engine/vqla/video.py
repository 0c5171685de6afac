"""Decodes recordings. PyAV hands over the decoder's own planes, so a frame is not converted at full size."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from vqla.errors import VqlaError
from vqla.files import check_input
from vqla.frames import ColourMatrix, TimedFrame, YuvFrame, check_size

PLANAR_FORMATS = {"yuv420p", "yuv422p", "yuv444p", "yuvj420p", "yuvj422p", "yuvj444p"}
MATRIX_CODES: dict[int, ColourMatrix] = {1: "bt709", 6: "bt601", 5: "bt601", 9: "bt2020"}  # of ITU-T H.273
TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}  # FFmpeg plays text files as video
MISSING_END_S = 0.5  # stated durations are rough; a file that is shorter by more than this is cut off


class VideoReader:
    """The frames of a file as they are displayed. Close it after use."""

    def __init__(self, path: Path) -> None:
        check_input(path)
        self.path = path
        try:
            # An absolute path is never taken for a network address.
            self._container = av.open(str(path.absolute()))
        except av.FFmpegError as error:
            raise VqlaError(f"{path}: not a video, or cut off ({error.strerror}); give a whole recording") from None
        stream = self._container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or self._container.format.name in TEXT_FORMATS:
            self.close()
            raise VqlaError(f"{path}: holds no video; give a recording")
        check_size(stream.codec_context.width, stream.codec_context.height, str(path))
        stream.codec_context.thread_type = "AUTO"
        self._stream, self._reformatter = stream, VideoReformatter()
        self._pixel_shape = stream.sample_aspect_ratio or 1
        self.rate = Fraction(str(stream.guessed_rate or 25))
        self.frame_count = stream.frames or round((self._container.duration or 0) / av.time_base * self.rate) or None

    def close(self) -> None:
        self._container.close()

    def __iter__(self) -> Iterator[TimedFrame]:
        count = 0
        try:
            for frame in self._decode():
                time_s = float(count / self.rate) if frame.time is None else frame.time
                yield TimedFrame(self._displayed(frame), round(time_s, 6))
                count += 1
        except (av.FFmpegError, EOFError):
            raise VqlaError(f"{self.path}: is cut off or damaged after {count} frames; copy it again") from None
        if count == 0:
            raise VqlaError(f"{self.path}: holds no frames; give a whole recording")

    def _decode(self) -> Iterator[av.VideoFrame]:
        end_s = 0.0
        for packet in self._container.demux():  # every stream, since the stated duration is the longest one's
            if packet.pts is not None and packet.time_base:
                end_s = max(end_s, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream_index != self._stream.index:
                continue
            if packet.is_corrupt:
                yield from self._stream.decode(None)
                raise EOFError
            yield from self._stream.decode(packet)
        if end_s and end_s < self._stated_duration_s() - max(MISSING_END_S, 2 / float(self.rate)):
            raise EOFError

    def _stated_duration_s(self) -> float:
        if self._container.format.name == "avi" and self._stream.time_base:  # its duration shrinks with the file
            return float(self._stream.frames * self._stream.time_base)
        return (self._container.duration or 0) / av.time_base

    def _displayed(self, frame: av.VideoFrame) -> YuvFrame:
        quarter_turns = round(frame.rotation / 90)
        width = round(frame.width * self._pixel_shape)
        if frame.format.is_rgb or frame.format.has_palette:
            frame = self._reformatter.reformat(
                frame, width, format="yuv444p", dst_colorspace="ITU709", dst_color_range=ColorRange.JPEG
            )
        elif frame.format.name not in PLANAR_FORMATS or width != frame.width:
            frame = self._reformatter.reformat(frame, width, format="yuv420p")
        # Players take untagged HD video for BT.709, and anything smaller for BT.601.
        matrix = MATRIX_CODES.get(frame.colorspace, "bt709" if frame.height >= 720 else "bt601")
        planes = tuple(np.rot90(plane, quarter_turns) for plane in planes_of(frame))
        return YuvFrame(planes, matrix, full_range=frame.color_range == ColorRange.JPEG)


def planes_of(frame: av.VideoFrame) -> tuple[np.ndarray, ...]:
    """Views of a planar frame's own memory."""
    return tuple(
        np.ndarray((plane.height, plane.width), np.uint8, memoryview(plane), strides=(plane.line_size, 1))
        for plane in frame.planes
    )
