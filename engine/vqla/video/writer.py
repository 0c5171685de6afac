"""Writes H.264 video that plays in a browser: 8-bit 4:2:0, limited range, even sides, its index first."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

from vqla.errors import VqlaError
from vqla.frames import YuvFrame
from vqla.video.display import MATRIX_CODES, planes_of

CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}
TIME_BASE = Fraction(1, 90_000)


def check_video_name(path: Path) -> None:
    if path.suffix.lower() not in CONTAINERS:
        raise VqlaError(f"{path}: is not a name for H.264 video; end it in {', '.join(CONTAINERS)}")


class VideoWriter:
    """The first frame sets the size. The file is whole once it is closed."""

    def __init__(self, path: Path, first: YuvFrame, rate: Fraction) -> None:
        self._path, self._matrix, self._last_pts = path, first.matrix, -1
        self._failure: VqlaError | None = None
        container = CONTAINERS[path.suffix.lower()]
        options = {} if container == "matroska" else {"movflags": "+faststart"}
        self._container = av.open(str(path.absolute()), "w", container, container_options=options)
        self._stream = self._container.add_stream("libx264", rate, {"preset": "superfast", "crf": "23"})
        codec = self._stream.codec_context
        codec.height, codec.width = (side + side % 2 for side in first.planes[0].shape)
        codec.pix_fmt, codec.thread_type = "yuv420p", "AUTO"
        codec.time_base, codec.color_range = TIME_BASE, ColorRange.MPEG
        codec.colorspace = next(code for code, matrix in MATRIX_CODES.items() if matrix == first.matrix)

    def write(self, frame: YuvFrame, time_s: float, draw: Callable[[YuvFrame], None] | None = None) -> None:
        """Encode a copy of `frame`, after letting `draw` change that copy."""
        copy = av.VideoFrame(self._stream.codec_context.width, self._stream.codec_context.height, "yuv420p")
        planes = planes_of(copy)
        for index, (source, target) in enumerate(zip(frame.planes, planes, strict=True)):
            np.copyto(target, source if source.shape == target.shape else cv2.resize(source, target.shape[::-1]))
            if frame.full_range:
                cv2.convertScaleAbs(target, target, (224 if index else 219) / 255, 16)
        if draw:
            draw(YuvFrame(planes, self._matrix, full_range=False))
        copy.time_base = TIME_BASE
        copy.pts = self._last_pts = max(round(time_s / TIME_BASE), self._last_pts + 1)
        self._encode(copy)

    def close(self) -> None:
        try:
            self._encode(None)
        finally:
            with self._reporting_errors():
                self._container.close()

    def _encode(self, frame: av.VideoFrame | None) -> None:
        if self._failure:  # PyAV cannot go on after a failed write
            raise self._failure
        with self._reporting_errors():
            self._container.mux(self._stream.encode(frame))

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            self._failure = VqlaError(f"{self._path}: cannot be written ({error.strerror}); choose another path")
            raise self._failure from None
