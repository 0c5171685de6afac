"""Draws a recording's lanes as a chart. It holds no frame of the recording."""

import math
import unicodedata
from collections.abc import Sequence
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from vqla.model.metadata import Question
from vqla.timeline.lanes import Lane
from vqla.timeline.legend import IN_VIEW, UNSEEN, answer_colours, clock
from vqla.timeline.tables import seen_seconds

WIDTH, MARGIN, TOP, ROW, BAR = 2000, 48, 150, 46, 34
TOTALS_WIDTH = 170
TICKS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)
INK, FAINT, TRACK = "#1b222c", "#66717f", "#eef1f5"

_font = cache(ImageFont.load_default)


def draw_chart(
    title: str, model: str, lanes: Sequence[Lane], questions: Sequence[Question], length_s: float
) -> Image.Image:
    return _Chart(lanes, questions, length_s).draw(title, model)


class _Chart:
    def __init__(self, lanes: Sequence[Lane], questions: Sequence[Question], length_s: float) -> None:
        self._lanes, self._length_s = lanes, length_s
        colours = answer_colours(questions)
        self._colours = colours | {
            "tool": {"": IN_VIEW} | colours.get("state", {}),
            "unseen": {state: it.colour for state, it in UNSEEN.items()},
        }
        self._seen_s = seen_seconds(lanes, length_s)
        self._left = MARGIN + 24 + round(max(_font(22).getlength(_heading(lane)) for lane in lanes))
        self._right, self._bottom = WIDTH - MARGIN - TOTALS_WIDTH, TOP + ROW * len(lanes)
        legend_rows = sum(len(labels) for labels in self._colours.values())  # at the most; the rest is cut off
        self._image = Image.new("RGB", (WIDTH, self._bottom + 200 + 36 * legend_rows), "white")
        self._pen = ImageDraw.Draw(self._image)

    def draw(self, title: str, model: str) -> Image.Image:
        self._text(MARGIN, 56, title, 34)
        length = f"{clock(self._length_s)} long, {clock(self._seen_s)} seen"
        self._text(MARGIN, 100, f"{length}. Answers of the {model} model, for research only.", 20, FAINT)
        self._text(WIDTH - MARGIN, TOP - 20, "of the time seen", 18, FAINT, "rm")
        for number, lane in enumerate(self._lanes):
            self._draw_lane(lane, TOP + number * ROW)
        self._draw_axis()
        return self._image.crop((0, 0, WIDTH, self._draw_legend(self._bottom + 76)))

    def _draw_lane(self, lane: Lane, top: int) -> None:
        middle = top + BAR // 2
        self._text(self._left - 20, middle, _heading(lane), 22, anchor="rm")
        self._pen.rectangle((self._left, top, self._right - 1, top + BAR), TRACK)
        for left, right, _ in self._bars(self._lanes[-1]):  # so that unseen time does not look like absence
            for x in range(left + -left % 6, right, 6):
                self._pen.line((x, top, x, top + BAR), "#c3cad4", 2)
        for left, right, label in self._bars(lane):
            self._pen.rectangle((left, top, max(left, right - 1), top + BAR), self._colours[lane.kind][label])
            if _font(18).getlength(label) + 16 < right - left:
                self._text(left + 8, middle, label, 18, "white" if lane.kind == "unseen" else INK)
        # Where a column stands for more time than the intervals in it, its height is their share.
        shares = lane.coverage(np.linspace(0, self._length_s, self._right - self._left + 1))
        near_full = np.convolve(shares > 0.95, [True] * 3, "same")  # the ends of a long bar stay square
        for column in np.flatnonzero((shares > 0) & ~near_full).tolist():
            x = self._left + column
            self._pen.line((x, top, x, top + round(BAR * min(0.8, 1 - shares[column]))), TRACK)
        seconds = float((lane.ends - lane.starts).sum())
        if lane.kind in ("tool", "unseen"):
            self._text(WIDTH - MARGIN - 72, middle, clock(seconds), 20, INK if seconds else FAINT, "rm")
        if lane.kind == "tool" and self._seen_s:
            self._text(WIDTH - MARGIN, middle, f"{seconds / self._seen_s:.0%}", 20, FAINT, "rm")

    def _draw_axis(self) -> None:
        length_s = self._length_s
        tick = next((tick for tick in TICKS_S if length_s / tick <= 14), int(length_s / 36000 + 1) * 3600)
        for seconds in range(0, int(length_s) + 1, tick):
            x = round(self._x(seconds))
            self._pen.line((x, self._bottom - 6, x, self._bottom + 4), FAINT)
            self._text(x, self._bottom + 22, clock(seconds), 18, FAINT, "mm")

    def _draw_legend(self, y: int) -> int:
        """The labels that occur, a paragraph for each kind of lane. Returns where it ends."""
        for kind in dict.fromkeys(lane.kind for lane in self._lanes):
            labels = sorted({label for lane in self._lanes if lane.kind == kind for _, _, label in lane})
            if not labels:
                continue
            x = self._left
            self._text(x - 20, y, {"tool": "tools", "unseen": "could not see"}.get(kind, kind), 18, FAINT, "rm")
            for label in labels:
                width = 56 + round(_font(18).getlength(label or "in view"))
                if x + width > WIDTH - MARGIN:
                    x, y = self._left, y + 36
                self._pen.rounded_rectangle((x, y - 9, x + 18, y + 9), 4, self._colours[kind][label])
                self._text(x + 27, y, label or "in view", 18)
                x += width
            y += 36
        return y + 12

    def _bars(self, lane: Lane) -> list[tuple[int, int, str]]:
        thinned = lane.thinned(0, self._length_s, self._right - self._left)
        return [(int(self._x(start)), math.ceil(self._x(end)), label) for start, end, label in thinned]

    def _x(self, time_s: float) -> float:
        return self._left + time_s / self._length_s * (self._right - self._left)

    def _text(self, x: int, y: int, text: str, size: int, colour: str = INK, anchor: str = "lm") -> None:
        self._pen.text((x, y), _plain(text), colour, _font(size), anchor=anchor)


def _heading(lane: Lane) -> str:
    return "could not see" if lane.kind == "unseen" else lane.name


def _plain(text: str) -> str:
    """Pillow's own font has no accented letters."""
    letters = "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    return " ".join(letters.encode("ascii", "replace").decode().split())
