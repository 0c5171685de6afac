"""Blacks out the parts of written video where a patient's name or face is likeliest. This is not anonymisation."""

import math
import re
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from vqla.errors import VqlaError
from vqla.imaging.boxes import Rectangle
from vqla.imaging.frames import YuvFrame
from vqla.video.screening import Screened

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


@dataclass(frozen=True)
class Privacy:
    masks: tuple[Mask, ...] = ()
    keep_not_surgery: bool = False
    keep_all: bool = False


def blank(canvas: YuvFrame, screened: Screened) -> None:
    """`canvas` is limited-range 4:2:0, and may differ in size from the frame."""
    (height, width), source, roi = canvas.planes[0].shape, screened.image.planes[0].shape, screened.answered.roi
    if screened.hidden is None:  # a source without a signal often shows a name on black
        fill(canvas, Rectangle(0, 0, width, height))
        return
    across, down = width / source[1], height / source[0]
    fill(canvas, Rectangle(0, 0, width, math.ceil(roi.top * down)))
    fill(canvas, Rectangle(0, round(roi.bottom * down), width, height))
    fill(canvas, Rectangle(0, 0, math.ceil(roi.left * across), height))
    fill(canvas, Rectangle(round(roi.right * across), 0, width, height))
    for fractions in screened.hidden:
        corners = (fractions * (roi.right - roi.left, roi.bottom - roi.top) + roi[:2]) * (across, down)
        for plane, level, step in zip(canvas.planes, _BLACK, (1, 2, 2), strict=True):
            cv2.fillConvexPoly(plane, (corners / step).round().astype(np.int32), (level,))


def fill(canvas: YuvFrame, part: Rectangle) -> None:
    for plane, level, step in zip(canvas.planes, _BLACK, (1, 2, 2), strict=True):
        plane[part.top // step : -(-part.bottom // step), part.left // step : -(-part.right // step)] = level
