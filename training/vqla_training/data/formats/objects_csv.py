"""Reads an `objects.csv`: a row per box."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from vqla.errors import VqlaError
from vqla_training.data.formats.collector import Collector
from vqla_training.data.formats.folder import split_named
from vqla_training.data.formats.text import parse_box, parse_number, parse_size, read_table
from vqla_training.data.labels import SPLITS, Dataset

CORNERS = ("x1", "y1", "x2", "y2")


def read_objects_csv(path: Path) -> Dataset | None:
    if path.is_dir():
        path = next((file for file in path.iterdir() if file.name.lower() == "objects.csv"), path)
    if not path.is_file() or path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return None
    collector = Collector(path.parent)
    with collector.at(path):
        for origin, row in read_table(path, ("split", "image", *CORNERS)):
            with collector.at(origin):
                _add_row(collector, row, path.parent)
    dataset = collector.dataset()
    _find_masks(dataset, path.parent)
    workflows = path.with_name("workflows.csv")
    return replace(dataset, workflows=(workflows,) if workflows.is_file() else ())


def _find_masks(dataset: Dataset, root: Path) -> None:
    """`images/v1/0001.jpg` has `masks/v1/0001.png`, or `masks/0001.png` if no other image has that name."""
    stems = Counter(frame.image.stem for frame in dataset.frames)
    for frame in dataset.frames if (root / "masks").is_dir() else ():
        folders = frame.image.parent.relative_to(root).parts if frame.image.is_relative_to(root) else ()
        places = [root.joinpath("masks", *folders[start:]) for start in range(len(folders) + 1)]
        frame.mask = next((mask for it in places if (mask := it / f"{frame.image.stem}.png").is_file()), None)
        if frame.mask and frame.mask.parent == places[-1] and stems[frame.image.stem] > 1:
            raise VqlaError(f"{frame.mask}: several images have its name; put it in a folder named as its image's is")


def _add_row(collector: Collector, row: dict[str, str], root: Path) -> None:
    split, image = split_named(Path(row["split"])), root / row["image"].replace("\\", "/")
    if split is None or not row["split"].isalpha():
        raise ValueError(f"the split {row['split']!r} is not one of {', '.join(SPLITS)}")
    size = parse_size(row.get("width"), row.get("height"))
    frame = collector.frame(image, split, row.get("video", "").lower() or None, size)
    for kind in ("phase", "step"):
        collector.add_scene_answer(frame, kind, row.get(kind, ""))
    if row.get("time_s"):
        frame.time_s = parse_number(row["time_s"])
    if row.get("mounted"):
        frame.mounted = tuple(name.strip() for name in row["mounted"].split(";"))
    corners, tool, anatomy = [row[name] for name in CORNERS], row.get("tool", ""), row.get("anatomy", "")
    if tool and anatomy:
        raise ValueError("the row has both a tool and anatomy")
    if anatomy:
        collector.add_object(frame, anatomy, parse_box(corners), role="anatomy")
    elif tool or any(corners):
        x, y = row.get("tip_x", ""), row.get("tip_y", "")
        tip = (parse_number(x), parse_number(y)) if x or y else None
        collector.add_object(frame, tool, parse_box(corners), row.get("action", ""), row.get("target", ""), tip=tip)
