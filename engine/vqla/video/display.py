"""Turns a decoder's frame into what a player displays. Usual video is not copied: its own planes are handed on."""

from typing import cast

import av
import av.filter
import cv2
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from vqla.imaging.frames import ColourMatrix, YuvFrame, check_size

PLANAR_FORMATS = {"yuv420p", "yuv422p", "yuv444p", "yuvj420p", "yuvj422p", "yuvj444p"}
MATRIX_CODES: dict[int, ColourMatrix] = {1: "bt709", 6: "bt601", 5: "bt601", 9: "bt2020"}  # of ITU-T H.273
HDR_TRANSFERS = {16, 18}  # likewise: PQ and HLG
TO_SDR = "out_transfer=bt709:out_primaries=bt709:out_color_matrix=bt709:out_range=tv"


class Display:
    def __init__(self, stream: av.VideoStream, name: str) -> None:
        self._stream, self._name, self._reformatter = stream, name, VideoReformatter()
        self._stated_size = (stream.codec_context.width, stream.codec_context.height)
        self._stated_pixel_shape = stream.sample_aspect_ratio
        self._size, self._width = (0, 0), 0
        self._turn: np.ndarray | None = None
        self._tone_mapper: av.filter.Graph | None = None

    def __call__(self, frame: av.VideoFrame) -> YuvFrame:
        if (frame.width, frame.height) != self._size:
            self._adopt(frame)
        if self._tone_mapper:
            self._tone_mapper.push(frame)
            frame = cast(av.VideoFrame, self._tone_mapper.pull())
        interlaced = frame.interlaced_frame and frame.height > 2
        if frame.format.is_rgb or frame.format.has_palette:
            frame = self._reformatter.reformat(
                frame, self._width, format="yuv444p", dst_colorspace="ITU709", dst_color_range=ColorRange.JPEG
            )
        elif frame.format.name not in PLANAR_FORMATS or self._width != frame.width:
            # Rows are not mixed, since those of an interlaced frame are from two moments.
            halved = frame.format.chroma_height(frame.height) < frame.height
            frame = self._reformatter.reformat(frame, self._width, format="yuv420p" if halved else "yuv422p")
        planes = planes_of(frame)
        if interlaced:
            planes = tuple(cv2.resize(plane[::2], plane.shape[::-1]) for plane in planes)
        if self._turn is not None:
            planes = tuple(_turned(plane, self._turn) for plane in planes)
        # Players take untagged HD video for BT.709, and anything smaller for BT.601.
        matrix = MATRIX_CODES.get(frame.colorspace, "bt709" if frame.height >= 720 else "bt601")
        return YuvFrame(planes, matrix, full_range=frame.color_range == ColorRange.JPEG)

    def _adopt(self, frame: av.VideoFrame) -> None:
        self._size = (frame.width, frame.height)
        stated = self._stated_pixel_shape if self._size == self._stated_size else None
        self._width = max(1, round(frame.width * (stated or self._stream.codec_context.sample_aspect_ratio or 1)))
        check_size(self._width, frame.height, self._name)
        if matrix := frame.side_data.get("DISPLAYMATRIX"):
            self._turn = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]
        self._tone_mapper = _tone_mapper(frame) if frame.color_trc in HDR_TRANSFERS else None


def _tone_mapper(like: av.VideoFrame) -> av.filter.Graph:
    graph = av.filter.Graph()
    source = graph.add_buffer(width=like.width, height=like.height, format=like.format, time_base=like.time_base)
    graph.link_nodes(source, graph.add("scale", TO_SDR), graph.add("format", "yuv420p"), graph.add("buffersink"))
    graph.configure()
    return graph


def _turned(plane: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Quarter turns and mirrorings. A player shows the point (x, y) at (x, y) @ matrix."""
    if abs(matrix[0, 1]) > abs(matrix[0, 0]):
        plane, matrix = plane.T, matrix[::-1]
    return plane[:: -1 if matrix[1, 1] < 0 else 1, :: -1 if matrix[0, 0] < 0 else 1]


def planes_of(frame: av.VideoFrame) -> tuple[np.ndarray, ...]:
    """Views of a planar frame's own memory."""
    return tuple(
        np.ndarray((plane.height, plane.width), np.uint8, memoryview(plane), strides=(plane.line_size, 1))
        for plane in frame.planes
    )
