"""Packs a frame and its answers into one message, so that the page gets them together."""

import json
import struct
from typing import Any

import cv2

from vqla.borders import Rectangle
from vqla.frames import HostFrame
from vqla.picture import PictureSpec, prepare
from vqla.results import Result

LONGEST_SIDE = 1920
JPEG_OPTIONS = (cv2.IMWRITE_JPEG_QUALITY, 88)


def frame_message(frame: HostFrame, result: Result, **fields: Any) -> bytes:
    """The length of a JSON header, the header, and a JPEG."""
    height, width = frame.planes[0].shape[:2]
    answers = [{"answer": it.answer, "confidence": it.confidence, "box_xyxy": it.box_xyxy} for it in result.answers]
    header = {"type": "frame", "width": width, "height": height, "status": result.status, "answers": answers}
    text = json.dumps(header | fields).encode()
    return b"".join([struct.pack(">I", len(text)), text, _jpeg(frame, width, height)])


def _jpeg(frame: HostFrame, width: int, height: int) -> memoryview:
    scale = min(1, LONGEST_SIDE / max(width, height))
    spec = PictureSpec(max(1, round(height * scale)), max(1, round(width * scale)), "linear")
    rgb, _ = prepare(frame, spec, Rectangle(0, 0, width, height))
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), JPEG_OPTIONS)[1].data
