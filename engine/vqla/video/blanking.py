"""Blacks out the parts of written video where a patient's name or face is likeliest. This is not anonymisation."""

import math
import re
from dataclasses import dataclass
from typing import Self

from vqla.errors import VqlaError
from vqla.imaging.boxes import Rectangle
from vqla.imaging.frames import YuvFrame
from vqla.model.results import Status

_BLACK = (16, 128, 128)


@dataclass(frozen=True)
class Mask:
    """Left, top, right and bottom, each in pixels or in per cent of the written frame."""

    text: str
    corners: tuple[tuple[float, bool], ...]  # a number, and whether it is in per cent

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = [re.fullmatch(r"\s*([0-9]{1,6}(?:\.[0-9]+)?)\s*(%?)\s*", part) for part in text.split(",")]
        if len(parts) != 4 or not all(parts):
            raise VqlaError(f"the mask {text!r} is not LEFT,TOP,RIGHT,BOTTOM; write it like 0,0,400,60 or 0,0,100%,8%")
        return cls(text, tuple((float(part[1]), bool(part[2])) for part in parts if part))

    def within(self, width: int, height: int) -> Rectangle:
        left, top, right, bottom = (
            min(side, number * side / 100 if per_cent else number)
            for (number, per_cent), side in zip(self.corners, (width, height) * 2, strict=True)
        )
        if left >= right or top >= bottom:
            raise VqlaError(f"the mask {self.text} covers nothing of {width}x{height}; give LEFT,TOP,RIGHT,BOTTOM")
        return Rectangle(int(left), int(top), math.ceil(right), math.ceil(bottom))


class Blanking:
    """For limited-range 4:2:0 frames of one size."""

    def __init__(self, width: int, height: int, masks: tuple[Mask, ...], keep_not_surgery: bool) -> None:
        self._masks = [mask.within(width, height) for mask in masks]
        self._shown = {"ok", "other-surgery", *["not-surgery"] * keep_not_surgery}

    def apply(self, canvas: YuvFrame, status: Status, roi: Rectangle, source_shape: tuple[int, ...]) -> None:
        """`roi` is the region of interest within a frame of `source_shape`."""
        height, width = canvas.planes[0].shape
        if status not in self._shown:  # a source without a signal often shows a name on black
            _fill(canvas, Rectangle(0, 0, width, height))
            return
        across, down = width / source_shape[1], height / source_shape[0]
        borders = [
            Rectangle(0, 0, width, math.ceil(roi.top * down)),
            Rectangle(0, round(roi.bottom * down), width, height),
            Rectangle(0, 0, math.ceil(roi.left * across), height),
            Rectangle(round(roi.right * across), 0, width, height),
        ]
        for part in borders + self._masks:
            _fill(canvas, part)


def _fill(canvas: YuvFrame, part: Rectangle) -> None:
    for plane, level, step in zip(canvas.planes, _BLACK, (1, 2, 2), strict=True):
        plane[part.top // step : -(-part.bottom // step), part.left // step : -(-part.right // step)] = level
