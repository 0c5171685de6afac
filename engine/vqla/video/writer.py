"""Writes H.264 video that plays in a browser: 8-bit 4:2:0, limited range, even sides. It is given only pixels
and their times, so nothing else of a source can reach the file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

from vqla.errors import VqlaError
from vqla.imaging.frames import ColourMatrix, HostFrame, YuvFrame, rgb_to_yuv
from vqla.video.decoding import SLACK_S
from vqla.video.display import MATRIX_CODES, planes_of

CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}
X264_OPTIONS = {"preset": "superfast", "crf": "23"}
TIME_BASE = Fraction(1, 90_000)
DATE_S = 1e8  # a clock that reads more than three years is telling the date
PIECE_MS = 500  # so much at a time reaches the disk in a form that plays
INDEXED_FRAMES = 50_000  # an ordinary MP4's index stays in memory to the end, at 72 bytes a frame


def check_video_name(path: Path) -> None:
    if path.suffix.lower() not in CONTAINERS:
        raise VqlaError(f"{path}: is not a name for H.264 video; end it in {', '.join(CONTAINERS)}")


class VideoWriter:
    """The first frame sets the size. With `live`, the encoder holds no frames back. From each time in `cuts`, the
    video goes on with no gap.

    MP4 is written in fragments. If `count` says that it will be short, closing makes an ordinary MP4 of it.
    """

    def __init__(
        self, path: Path, first: HostFrame, rate: Fraction, count: int | None, live: bool, cuts: Sequence[float] = ()
    ) -> None:
        self._path, self._last_pts, self._cuts = path, -1, list(cuts)
        self._frame_ticks = round(1 / rate / TIME_BASE)
        self._matrix: ColourMatrix = first.matrix if isinstance(first, YuvFrame) else "bt709"
        self._origin_s: float | None = None
        self._failure: VqlaError | None = None
        container = CONTAINERS[path.suffix.lower()]
        options = _container_options(container, indexed=count is not None and count <= INDEXED_FRAMES)
        self._container = av.open(str(path.absolute()), "w", container, container_options=options)
        tuning = {"tune": "zerolatency"} if live else {}
        self._stream = self._container.add_stream("libx264", rate, X264_OPTIONS | tuning)
        codec = self._stream.codec_context
        codec.height, codec.width = (side + side % 2 for side in first.planes[0].shape[:2])
        codec.pix_fmt, codec.thread_type = "yuv420p", "AUTO"
        codec.max_b_frames = 0  # so that a file which is cut anywhere has every frame before the cut
        codec.time_base, codec.color_range = TIME_BASE, ColorRange.MPEG
        codec.colorspace = next(code for code, matrix in MATRIX_CODES.items() if matrix == self._matrix)

    def write(self, frame: HostFrame, time_s: float, draw: Callable[[YuvFrame], None] | None = None) -> None:
        """Encode a copy of `frame`, after letting `draw` change that copy."""
        copy = av.VideoFrame(self._stream.codec_context.width, self._stream.codec_context.height, "yuv420p")
        canvas = YuvFrame(planes_of(copy), self._matrix, full_range=False)
        _paint(frame, canvas)
        if draw:
            draw(canvas)
        if self._cuts and time_s >= self._cuts[0] - SLACK_S:
            self._cuts = [cut for cut in self._cuts if cut - SLACK_S > time_s]
            self._origin_s = time_s - (
                0 if self._last_pts < 0 else float((self._last_pts + self._frame_ticks) * TIME_BASE)
            )
        elif self._origin_s is None:
            self._origin_s = 0 if 0 <= time_s < DATE_S else time_s
        copy.time_base = TIME_BASE
        copy.pts = self._last_pts = max(round((time_s - self._origin_s) / TIME_BASE), self._last_pts + 1)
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


def _container_options(container: str, indexed: bool) -> dict[str, str]:
    if container == "matroska":
        return {"flush_packets": "1", "cluster_time_limit": str(PIECE_MS)}
    flags = "delay_moov+default_base_moof" + "+hybrid_fragmented" * indexed
    return {"flush_packets": "1", "frag_duration": str(1000 * PIECE_MS), "movflags": flags}


def _paint(frame: HostFrame, canvas: YuvFrame) -> None:
    if not isinstance(frame, YuvFrame) or frame.matrix != canvas.matrix:
        rgb = frame.rgb([_fitted(plane, canvas.planes[0]) for plane in frame.planes])
        frame = YuvFrame(tuple(cv2.split(rgb_to_yuv(rgb, canvas.matrix))), canvas.matrix, full_range=False)
    for index, (source, target) in enumerate(zip(frame.planes, canvas.planes, strict=True)):
        np.copyto(target, _fitted(source, target))
        if frame.full_range:
            cv2.convertScaleAbs(target, target, (224 if index else 219) / 255, 16)


def _fitted(plane: np.ndarray, target: np.ndarray) -> np.ndarray:
    return plane if plane.shape[:2] == target.shape else cv2.resize(plane, target.shape[::-1])
