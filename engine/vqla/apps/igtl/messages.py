"""IMAGE messages as frames, and results as messages. pyigtl reads and writes their bodies."""

import struct
import time
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from pyigtl import ImageMessage, MessageBase, PolyDataMessage, StringMessage, TransformMessage

from vqla.engine import Session
from vqla.errors import QuestionError, VqlaError
from vqla.imaging.frames import PackedFrame, frame_from_array
from vqla.model.metadata import DETECTIONS
from vqla.model.results import Answer, Result, Tool

# pyigtl keeps a timestamp as a float, which cannot hold its 64 bits, so answers would not match their frames.
HEADER = struct.Struct(">H12s20sQQQ")  # version, type, device, timestamp, the body's size, the body's checksum
_EXTENDED_HEADER = struct.Struct(">HHI")  # of version 2: its own size, and those of the metadata's two parts
TICKS_A_SECOND = 2**32
MAX_STRING = 65535  # bytes


class Header(NamedTuple):
    version: int
    kind: bytes
    device: str
    stamp: int
    body_size: int

    @classmethod
    def parse(cls, data: memoryview) -> Self:
        version, kind, device, stamp, body_size, _ = HEADER.unpack(data)
        if version not in (1, 2):
            raise VqlaError("this is not OpenIGTLink with a header of version 1 or 2; check the port")
        return cls(version, kind.rstrip(b"\0"), device.partition(b"\0")[0].decode(errors="replace"), stamp, body_size)


@dataclass(frozen=True)
class ImageFrame(PackedFrame):
    """A frame, with what its answers take from its message."""

    stamp: int
    to_world: np.ndarray  # [4, 4], from a pixel's indices


def read_image(header: Header, body: memoryview, bgr: bool) -> ImageFrame:
    """The pixels are not copied."""
    message = ImageMessage()
    fields = {"header_version": 1, "message_type": "IMAGE", "device_name": header.device, "timestamp": 0}
    try:
        if header.version == 2:  # the metadata is of no use here, and pyigtl would copy the pixels to read it
            start, *metadata = _EXTENDED_HEADER.unpack_from(body)
            body = body[start : max(0, len(body) - sum(metadata))]
        with np.errstate(all="ignore"):  # senders that have no use for the image's place leave any bytes there
            message.unpack(fields, body)
    except NotImplementedError:
        raise VqlaError("it is part of an image; send whole frames") from None
    except (struct.error, ValueError, KeyError):
        raise VqlaError("its size or type does not match its pixels; check the sender") from None
    slices, height, width, components = (*message.image.shape, 1)[:4]
    if slices != 1 or components not in (3, 4):
        raise VqlaError(
            f"it is {width}x{height}x{slices} with {components} in each pixel; send one slice with 3 or 4 components "
            '(in PLUS, ImageType="RGB_COLOR"; in pyigtl, the shape [1, height, width, 3])'
        )
    frame = frame_from_array(message.image[0], ("bgr" if bgr else "rgb") + "a" * (components - 3))
    to_world = message.ijk_to_world_matrix
    return ImageFrame(frame.planes, frame.format, header.stamp, to_world if np.isfinite(to_world).all() else np.eye(4))


def answer_messages(result: Result, number: int, image: ImageFrame) -> bytes:
    return _result_messages(result, number, image.stamp, image.to_world)


def no_signal_messages(result: Result, number: int) -> bytes:
    """For when there is no frame, so that a viewer does not go on showing the last boxes."""
    return _result_messages(result, number, int(time.time() * TICKS_A_SECOND), np.eye(4))


def error_message(text: str, stamp: int) -> bytes:
    return _pack(StringMessage(text.encode("ascii", "backslashreplace").decode()), "vqla-error", stamp)


def check_answers_fit(session: Session) -> None:
    longest = max(session.answers, key=lambda answer: len(ascii(answer)))
    listed = ", ".join([longest] * DETECTIONS)
    answers = [
        Answer(
            question.text,
            listed if question.kind in ("tools", "name") or getattr(question, "of_all", False) else longest,
            0.1234,
            (-16384.5,) * 4,
        )
        for question in session.questions
    ]
    detector = session.reader.description.detector
    tools = (
        [
            Tool(name, 0.1234, (16384.5,) * 4, (16384.5,) * 2, 2**32)
            for name in [max(detector.classes, key=len)] * 2 * DETECTIONS
        ]
        if detector
        else None
    )
    if len(Result("ok", answers, tools).to_json(2**64, 2**32 / 3)) > MAX_STRING:
        raise QuestionError(f"the answers to {len(answers)} questions may not fit a STRING message; ask fewer with -q")


def _result_messages(result: Result, number: int, stamp: int, to_world: np.ndarray) -> bytes:
    """The STRING comes last, and so marks the end of a frame's messages."""
    boxes = {place: answer.box_xyxy for place, answer in enumerate(result.answers, 1) if answer.box_xyxy}
    return b"".join(
        [
            *(_pack(_centre(box), f"Box{place}ToImage", stamp) for place, box in boxes.items()),
            _pack(_outlines(np.reshape(list(boxes.values()), (-1, 4)), to_world), "vqla-boxes", stamp),
            _pack(
                _outlines(np.reshape([it.box_xyxy for it in result.tools or ()], (-1, 4)), to_world),
                "vqla-tools",
                stamp,
            ),
            _pack(StringMessage(result.to_json(number, stamp / TICKS_A_SECOND)), "vqla", stamp),
        ]
    )


def _centre(box: tuple[float, float, float, float]) -> TransformMessage:
    matrix = np.eye(4)
    matrix[:2, 3] = (box[0] + box[2] - 1) / 2, (box[1] + box[3] - 1) / 2  # index 0 is the middle of the first pixel
    return TransformMessage(matrix)


def _outlines(boxes: np.ndarray, to_world: np.ndarray) -> PolyDataMessage:
    """A closed line for each box. Unlike an empty POINT message, an empty one is valid, and clears the last."""
    corners = boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 2) - 0.5
    lines = [[5, first, first + 1, first + 2, first + 3, first] for first in range(0, len(corners), 4)]
    return PolyDataMessage(points=corners @ to_world[:3, :2].T + to_world[:3, 3], lines=np.ravel(lines))


def _pack(message: MessageBase, device: str, stamp: int) -> bytes:
    packed = message.pack()
    version, kind, _, _, body_size, checksum = HEADER.unpack_from(packed)
    return HEADER.pack(version, kind, device.encode(), stamp, body_size, checksum) + packed[HEADER.size :]
