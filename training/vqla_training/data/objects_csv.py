"""Reads an `objects.csv` folder: a row per box, from which the questions are generated."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

from vqla.errors import VqlaError
from vqla_training.data.labels import (
    SPLITS,
    Dataset,
    LabelledFrame,
    LabelledObject,
    Topic,
    parse_box,
    plain_name,
    read_label_text,
)

CORNERS = ("x1", "y1", "x2", "y2")
REQUIRED_COLUMNS = ("split", "image", "tool", *CORNERS)
NO_VALUE = {"na", "n/a", "#n/a", "nan"}  # how R, Excel and NumPy write an empty cell
TEMPLATES = {
    "location": "Where is the {} located?",
    "state": "What is the state of the {}?",
    "target": "What is the {} acting on?",
    "phase": "What is the surgical phase?",
}
PHASE = Topic("phase", None)


def read_objects_csv(path: Path) -> Dataset:
    frames: dict[Path, LabelledFrame] = {}
    for line, row in _rows(path):
        try:
            _add_row(frames, row, path.parent)
        except ValueError as error:
            raise VqlaError(f"{path}, line {line}: {error}; correct or remove the row") from None
    if not frames:
        raise VqlaError(f"{path}: has no rows of labels; see docs/data.md")
    topics = {topic for frame in frames.values() for item in frame.objects for topic in item.answers}
    wording = {topic: TEMPLATES[topic.kind].format(topic.subject) for topic in (*topics, PHASE)}
    return Dataset(path.parent, list(frames.values()), wording, locations_follow_boxes=True)


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row below the header, with its line number."""
    text = read_label_text(path)
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = (["" if cell.strip().lower() in NO_VALUE else cell.strip() for cell in row] for row in reader)
        try:
            names = ([cell.lower() for cell in row] for row in rows)
            header = next((row for row in names if set(REQUIRED_COLUMNS) <= set(row)), None)
            if header is None:
                continue
            for row in filter(any, rows):
                if any(row[len(header) :]):
                    raise csv.Error("the row has more cells than the header")
                if len(row) <= max(map(header.index, REQUIRED_COLUMNS)):
                    raise csv.Error("the row has fewer cells than the header")
                row += [""] * (len(header) - len(row))
                yield reader.line_num, dict(zip(header, row, strict=False))
        except csv.Error as error:
            raise VqlaError(f"{path}, line {reader.line_num}: {error}; correct or remove the row") from None
        return
    raise VqlaError(f"{path}: no header names the columns {', '.join(REQUIRED_COLUMNS)}; see docs/data.md")


def _add_row(frames: dict[Path, LabelledFrame], row: dict[str, str], root: Path) -> None:
    split, image = row["split"].lower(), root / row["image"].replace("\\", "/")
    if split not in SPLITS:
        raise ValueError(f"the split {row['split']!r} is not one of {', '.join(SPLITS)}")
    if image not in frames:
        if not image.is_file():
            raise ValueError(f"the image {row['image']!r} does not exist")
        mask = root / "masks" / f"{image.stem}.png"
        frames[image] = LabelledFrame(image, split, mask=mask if mask.is_file() else None, size=_size(row))
    frame = frames[image]
    if frame.split != split:
        raise ValueError(f"{row['image']} is in both {frame.split} and {split}")

    tool, action, target, phase = (plain_name(row.get(name, "")) for name in ("tool", "action", "target", "phase"))
    if phase and frame.scene.setdefault(PHASE, phase) != phase:
        raise ValueError(f"{row['image']} has two phases, {frame.scene[PHASE]!r} and {phase!r}")
    corners = [row[name] for name in CORNERS]
    if tool:
        known = {"location": None, "state": action or None, "target": target or None}
        item = LabelledObject(parse_box(corners), {Topic(kind, tool): answer for kind, answer in known.items()})
        if item not in frame.objects:  # a repeated row is not a second tool
            frame.objects.append(item)
    elif any(corners):
        raise ValueError("the box has no tool")


def _size(row: dict[str, str]) -> tuple[int, int] | None:
    width, height = row.get("width"), row.get("height")
    if not (width and height):
        return None
    try:
        return round(float(width)), round(float(height))
    except (ValueError, OverflowError):
        raise ValueError(f"the size {width!r} by {height!r} is not two numbers") from None
