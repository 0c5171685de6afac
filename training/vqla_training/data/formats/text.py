"""Reads label files as people save them."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from vqla.errors import VqlaError
from vqla_training.data.labels import Box

NO_VALUE = {"na", "n/a", "#n/a", "nan", "null"}  # how R, Excel, NumPy and databases write an empty cell


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise VqlaError(f"{path}: is not UTF-8 text; save it as UTF-8") from None


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after its place."""
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if line.strip():
            yield f"{path}, line {number}", line.strip()


def read_table(path: Path, required: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row below the header, after its place."""
    text = read_text(path)
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = (["" if cell.strip().lower() in NO_VALUE else cell.strip() for cell in row] for row in reader)
        try:
            header = next((row for row in map(_column_names, rows) if set(required) <= set(row)), None)
            if header is None:
                continue
            for row in filter(any, rows):
                if any(row[len(header) :]):
                    raise csv.Error("the row has more cells than the header")
                if len(row) <= max(map(header.index, required)):
                    raise csv.Error("the row has fewer cells than the header")
                row += [""] * (len(header) - len(row))
                if _column_names(row) != header:  # tables that were joined repeat it
                    yield f"{path}, line {reader.line_num}", dict(zip(header, row, strict=False))
        except csv.Error as error:
            raise VqlaError(f"{path}, line {reader.line_num}: {error}; correct or remove the row") from None
        return
    raise VqlaError(f"{path}: no header names the columns {', '.join(required)}; see docs/data.md")


def _column_names(row: list[str]) -> list[str]:
    """`Tip X` is `tip_x`."""
    return ["_".join(cell.lower().replace("-", " ").split()) for cell in row]


def parse_number(cell: str) -> float:
    """With a decimal point or a decimal comma."""
    if re.fullmatch(r"[1-9]\d?,\d{3}", cell.strip()):
        raise ValueError(f"{cell!r} could be {cell.replace(',', '')} or {cell.replace(',', '.')}")
    try:
        if math.isfinite(number := float(cell.replace(",", "."))):
            return number
    except ValueError:
        pass
    raise ValueError(f"{cell!r} is not a number")


def parse_size(width: str | None, height: str | None) -> tuple[int, int] | None:
    """None if it is not given, which some tools write as 0."""
    size = (round(parse_number(width or "0")), round(parse_number(height or "0")))
    return size if all(size) else None


def parse_box(cells: Sequence[str]) -> Box:
    if len(cells) != 4:
        raise ValueError(f"the box {','.join(cells)!r} is not four numbers")
    return ordered_box(*map(parse_number, cells))


def ordered_box(x1: float, y1: float, x2: float, y2: float) -> Box:
    if x1 == x2 or y1 == y2:
        raise ValueError("the box has no area")
    return min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)
