"""Reads an `objects.csv`: a row per box."""

from pathlib import Path

from vqla_training.data.formats.collector import Collector
from vqla_training.data.formats.folder import split_named
from vqla_training.data.formats.text import parse_box, parse_size, read_table
from vqla_training.data.labels import SPLITS, Dataset

CORNERS = ("x1", "y1", "x2", "y2")


def read_objects_csv(path: Path) -> Dataset | None:
    if path.is_dir():
        path = next((file for file in path.iterdir() if file.name.lower() == "objects.csv"), path)
    if not path.is_file() or path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return None
    collector = Collector(path.parent)
    with collector.at(path):
        for origin, row in read_table(path, ("split", "image", "tool", *CORNERS)):
            with collector.at(origin):
                _add_row(collector, row, path.parent)
    return collector.dataset()


def _add_row(collector: Collector, row: dict[str, str], root: Path) -> None:
    split, image = split_named(Path(row["split"])), root / row["image"].replace("\\", "/")
    if split is None or not row["split"].isalpha():
        raise ValueError(f"the split {row['split']!r} is not one of {', '.join(SPLITS)}")
    size = parse_size(row.get("width"), row.get("height"))
    frame = collector.frame(image, split, row.get("video", "").lower() or None, size)
    if (mask := root / "masks" / f"{image.stem}.png").is_file():
        frame.mask = mask
    for kind in ("phase", "step"):
        collector.add_scene_answer(frame, kind, row.get(kind, ""))
    corners = [row[name] for name in CORNERS]
    if row["tool"] or any(corners):
        collector.add_tool(frame, row["tool"], parse_box(corners), row.get("action", ""), row.get("target", ""))
