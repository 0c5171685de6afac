"""Draws answers on a frame. It draws straight on the YUV planes, which saves two full-size conversions."""

from collections.abc import Sequence
from functools import cache, lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from vqla.imaging.colours import NEUTRAL, Colour, tool_colours
from vqla.imaging.frames import ColourMatrix, YuvFrame, rgb_to_yuv
from vqla.model.captions import captions
from vqla.model.metadata import Description, Question
from vqla.model.results import Result

type Window = tuple[int, int, int, int]


class Overlay:
    def __init__(self, description: Description, questions: Sequence[Question], caption: str | None = None) -> None:
        self._description, self._questions, self._caption = description, questions, caption
        self._colours = tool_colours(it.subject for it in description.questions if it.subject and not it.is_anatomy)

    def draw(self, canvas: YuvFrame, result: Result, source_shape: tuple[int, ...]) -> None:
        """`canvas` is limited-range 4:2:0; `source_shape` is that of the frame that the boxes refer to."""
        height, width = canvas.planes[0].shape
        size = max(11, min(height, width) // 44)
        scale = np.array([width / source_shape[1], height / source_shape[0]] * 2)
        tags, notes = captions(self._description, self._questions, result)
        colours = [self._colours.get(tag.name, NEUTRAL) for tag in tags]
        for tag, colour in zip(tags, colours, strict=True):
            _rectangle(canvas, (scale * tag.box_xyxy).tolist(), colour, thickness=max(1, size // 20))
            if tag.tip_xy:
                _rectangle(
                    canvas, (tag.tip_xy * 2 * scale + np.array([-1, -1, 1, 1]) * size / 8).tolist(), colour, cv2.FILLED
                )
        taken: list[Window] = []
        for note in filter(None, [self._caption, *notes]):
            _label(canvas, note, (0, 0, 0, 0), NEUTRAL, size, taken)
        for tag, colour in zip(tags, colours, strict=True):
            _label(canvas, tag.line, tuple((scale * tag.box_xyxy).astype(int).tolist()), colour, size, taken)


def _label(canvas: YuvFrame, text: str, box: Window, colour: Colour, size: int, taken: list[Window]) -> None:
    """Put text above a box or else below it, and further down if an earlier label is in the way."""
    luma = canvas.planes[0]
    ink = _ink(text, size)
    if ink.shape[1] > luma.shape[1]:  # smaller, so that none of it is off the screen
        ink = _ink(text, max(1, size * luma.shape[1] // ink.shape[1] - 1))[:, : luma.shape[1]]
    height, width = ink.shape
    if height > luma.shape[0]:
        return
    left = max(0, min(box[0], luma.shape[1] - width)) // 2 * 2
    top = box[1] - height if box[1] >= height else box[3]
    for other in sorted(taken, key=lambda corners: corners[1]):
        if left < other[2] and other[0] < left + width and top < other[3] and other[1] < top + height:
            top = other[3] + 2
    top = min(top, luma.shape[0] - height) // 2 * 2
    taken.append((left, top, left + width, top + height))
    _rectangle(canvas, (left, top, left + width - 1, top + height - 1), colour, cv2.FILLED)
    patch = luma[top : top + height, left : left + width]
    patch[:] = 16 + (patch - 16) * ink


def _rectangle(canvas: YuvFrame, corners: Sequence[float], colour: Colour, thickness: int) -> None:
    """`thickness` is in chroma samples, which are two pixels wide."""
    for plane, value, step in zip(canvas.planes, _yuv(colour, canvas.matrix), (1, 2, 2), strict=True):
        left, top, right, bottom = (int(corner) // step for corner in corners)
        line = thickness if thickness == cv2.FILLED else thickness * 2 // step
        cv2.rectangle(plane, (left, top), (right, bottom), (value,), line)


@cache
def _yuv(colour: Colour, matrix: ColourMatrix) -> list[int]:
    return rgb_to_yuv(np.array([[colour]], np.uint8), matrix)[0, 0].tolist()


@lru_cache(maxsize=512)
def _ink(line: str, size: int) -> np.ndarray:
    """A line of text as the share of light that is left at each pixel."""
    font, padding = _font(size), size // 3
    image = Image.new("L", ((int(font.getlength(line)) // 2 + padding + 1) * 2, round(size * 0.65) * 2), 255)
    ImageDraw.Draw(image).text((padding, image.height / 2), line, 0, font, anchor="lm", stroke_width=size / 60)
    return np.asarray(image, np.float32) / 255


_font = cache(ImageFont.load_default)
