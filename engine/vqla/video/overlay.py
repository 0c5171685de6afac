"""Draws answers on a frame. It draws straight on the YUV planes, which saves two full-size conversions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from vqla.imaging.colours import Colour, tool_colours
from vqla.imaging.frames import ColourMatrix, YuvFrame, rgb_to_yuv
from vqla.model.metadata import Question
from vqla.model.results import Result

Corners = tuple[int, int, int, int]

NOTE_COLOUR = (225, 225, 225)
SAME_BOX_SHARE = 0.05  # of the frame's width


@dataclass
class _Tag:
    """A box, and a line of text for each answer about it."""

    name: str
    box: np.ndarray
    lines: list[str]


class Overlay:
    def __init__(self, questions: Sequence[Question], caption: str | None = None) -> None:
        self._questions, self._caption = questions, caption
        self._subjects = {question.subject for question in questions if question.subject}
        self._colours = tool_colours(question.subject or question.kind for question in questions)

    def draw(self, canvas: YuvFrame, result: Result, source_shape: tuple[int, ...]) -> None:
        """`canvas` is limited-range 4:2:0; `source_shape` is that of the frame that the boxes refer to."""
        height, width = canvas.planes[0].shape
        size = max(11, min(height, width) // 36)
        scale = np.array([width / source_shape[1], height / source_shape[0]] * 2)
        tags, notes = self.arrange(result, source_shape[1])
        for tag in tags:
            _rectangle(canvas, tuple(tag.box * scale), self._colours[tag.name], thickness=max(1, size // 12))
        taken: list[Corners] = []
        for note in notes:
            _label(canvas, note, (0, 0, 0, 0), NOTE_COLOUR, size, taken)
        for tag in tags:
            box = tuple((tag.box * scale).astype(int).tolist())
            _label(canvas, "\n".join([tag.name, *tag.lines]), box, self._colours[tag.name], size, taken)

    def arrange(self, result: Result, width: int) -> tuple[list[_Tag], list[str]]:
        """The answers that have a box, grouped by it, and notes for all else."""
        notes = [self._caption] if self._caption else []
        if result.status != "ok":
            return [], [*notes, result.status]
        tags: list[_Tag] = []
        unboxed: dict[str, list[str]] = {}
        pairs = zip(self._questions, result.answers, strict=True)
        for question, answer in sorted(pairs, key=lambda pair: pair[0].kind == "presence"):
            name, line = question.subject or question.kind, f"{answer.answer} {answer.confidence:.0%}"
            if answer.answer == question.absent:
                continue
            if question.kind == "presence":
                if name in unboxed or any(tag.name == name for tag in tags):
                    continue  # the other answers about it show that it is there
                line = f"visible {answer.confidence:.0%}"
            elif question.kind == "target":
                line = f"on {line}"
            if answer.box_xyxy is None:
                unboxed.setdefault(name, []).append(line)
                continue
            box = np.array(answer.box_xyxy)
            near = (tag for tag in tags if tag.name == name and abs(tag.box - box).max() < SAME_BOX_SHARE * width)
            if (tag := next(near, None)) is None:
                tags.append(tag := _Tag(name, box, []))
            tag.lines.append(line)
        notes += [f"{name}: {', '.join(lines)}" for name, lines in unboxed.items()]
        if self._subjects and not tags and not unboxed.keys() & {*self._subjects, "tools"}:
            notes.append("none of the tools asked about is visible")
        return tags, notes


def _label(canvas: YuvFrame, text: str, box: Corners, colour: Colour, size: int, taken: list[Corners]) -> None:
    """Put text above a box or else below it, and further down if an earlier label is in the way."""
    luma = canvas.planes[0]
    lines = [_ink(line, size)[:, : luma.shape[1]] for line in text.split("\n")]
    height, width = sum(map(len, lines)), max(line.shape[1] for line in lines)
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
    for line in lines:
        patch = luma[top : top + len(line), left : left + line.shape[1]]
        patch[:] = 16 + (patch - 16) * line
        top += len(line)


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
