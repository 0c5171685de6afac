"""Packs a frame and its answers into one message, so that the page gets them together."""

import json
import math
import struct
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

from vqla.apps.serve.questions import QuestionTable
from vqla.imaging.boxes import Rectangle
from vqla.imaging.frames import HostFrame, YuvFrame
from vqla.model.query_answers import Listing
from vqla.model.results import Result

LONGEST_SIDE = 1920
COLOUR_SPACES = {"bt601": "ITU601", "bt709": "ITU709", "bt2020": "BT2020"}
JPEG_OPTIONS = (cv2.IMWRITE_JPEG_QUALITY, 88)


def frame_message(frame: HostFrame, **fields: Any) -> bytes:
    """The length of a JSON header, the header, and a JPEG."""
    height, width = frame.planes[0].shape[:2]
    header = {"type": "frame", "width": width, "height": height}
    text = json.dumps(header | fields, default=vars).encode()
    return b"".join([struct.pack(">I", len(text)), text, jpeg_of(frame)])


def fields_of(table: QuestionTable, result: Result, listing: Listing | None, roi: Rectangle) -> dict[str, Any]:
    answers = [
        it and {"answer": it.answer, "confidence": it.confidence, "box_xyxy": it.box_xyxy}
        for it in table.with_queries(result, listing, roi)
    ]
    return {"status": result.status, "answers": answers, "tools": result.tools}


def jpeg_of(frame: HostFrame) -> memoryview:
    height, width = frame.planes[0].shape[:2]
    shrink = math.ceil(max(width, height) / LONGEST_SIDE)  # averaging is quick only over whole pixels
    width, height = (max(2, side // shrink // 2 * 2) for side in (width, height))
    if isinstance(frame, YuvFrame):
        bgr = _bgr(frame, width, height)
    else:
        bgr = cv2.cvtColor(frame.rgb([_resized(frame.planes[0], width, height)]), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, JPEG_OPTIONS)[1].data


def _bgr(frame: YuvFrame, width: int, height: int) -> np.ndarray:
    """FFmpeg converts 4:2:0 several times as fast as the exact way that is taken for a model's small input."""
    planes = [
        _resized(plane, width // step, height // step) for plane, step in zip(frame.planes, (1, 2, 2), strict=True)
    ]
    packed = av.VideoFrame.from_numpy_buffer(np.concatenate(planes, axis=None).reshape(-1, width), "yuv420p")
    source_range = ColorRange.JPEG if frame.full_range else ColorRange.MPEG
    converted = packed.reformat(
        format="bgr24", src_colorspace=COLOUR_SPACES[frame.matrix], src_color_range=source_range, threads=1
    )
    return converted.to_ndarray()


def _resized(plane: np.ndarray, width: int, height: int) -> np.ndarray:
    same = plane.shape[:2] == (height, width)
    return plane if same else cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA)
