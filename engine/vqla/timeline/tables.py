"""Rows of CSV: intervals, their totals, and the instruments of frames."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

import numpy as np

from vqla.model.metadata import STAGE_KINDS
from vqla.model.results import Tool
from vqla.timeline.lanes import Lane

type Row = Sequence[str | float]

INTERVAL_COLUMNS = ("recording", "kind", "name", "detail", "start_s", "end_s", "duration_s", "confidence")
TOTAL_COLUMNS = ("recording", "kind", "name", "detail", "intervals", "duration_s", "share_of_seen")
TOOL_COLUMNS = ("frame", "time_s", "track", "name", "confidence", "x1", "y1", "x2", "y2", "tip_x", "tip_y")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def interval_rows(recording: str, lanes: Iterable[Lane]) -> Iterator[Row]:
    for lane in lanes:
        confidences = [""] * len(lane.starts) if lane.confidences is None else lane.confidences.tolist()
        for (start, end, label), confidence in zip(lane, confidences, strict=True):
            name, detail = (label, "") if lane.kind in (*STAGE_KINDS, "unseen") else (lane.name, label)
            start, end = round(start, 3), round(end, 3)
            yield recording, lane.kind, name, detail, start, end, round(end - start, 3), confidence


def total_rows(recording: str, lanes: Sequence[Lane], length_s: float) -> Iterator[Row]:
    """Every tool and phase has a row, so that one which never came is a zero."""
    seen_s = seen_seconds(lanes, length_s)

    def row(kind: str, name: str, detail: str, starts: np.ndarray, ends: np.ndarray) -> Row:
        count = len(starts) - int((starts[1:] == ends[:-1]).sum())  # a change of action is not a new appearance
        seconds = float((ends - starts).sum())
        share = round(seconds / seen_s, 4) if seen_s and kind != "unseen" else ""
        return recording, kind, name, detail, count, round(seconds, 3), share

    yield recording, "recording", "length", "", "", round(length_s, 3), ""
    yield recording, "recording", "seen", "", "", seen_s, ""
    for lane in lanes:
        if lane.kind == "tool":
            yield row("tool", lane.name, "", lane.starts, lane.ends)
        for value, label in enumerate(lane.labels[1:], start=1):
            own = lane.values == value
            if lane.kind == "tool" and own.any():
                yield row("action", lane.name, label, lane.starts[own], lane.ends[own])
            elif lane.kind in STAGE_KINDS or own.any():
                yield row(lane.kind, label, "", lane.starts[own], lane.ends[own])


def seen_seconds(lanes: Iterable[Lane], length_s: float) -> float:
    unseen_s = sum(float((lane.ends - lane.starts).sum()) for lane in lanes if lane.kind == "unseen")
    return max(0.0, round(length_s - unseen_s, 3))


def tool_rows(frame: int, time_s: float | None, tools: Iterable[Tool]) -> Iterator[Row]:
    for it in tools:
        yield frame, "" if time_s is None else time_s, it.track or "", it.name, it.confidence, *it.box_xyxy, *it.tip_xy


def csv_lines(rows: Iterable[Row]) -> str:
    """Without the last one's end."""
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(map(inert, row) for row in rows)
    return text.getvalue().removesuffix("\n")


def write_csv(file: TextIO, columns: Row, rows: Iterable[Row]) -> None:
    writer = csv.writer(file)
    writer.writerow(columns)
    writer.writerows([inert(cell) for cell in row] for row in rows)


def inert(cell: str | float) -> str | float:
    """A spreadsheet would run text that looks like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell
