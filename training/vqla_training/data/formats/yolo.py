"""Reads YOLO: a text file for each image, with a class number and a box or an outline in 0..1 on each line."""

from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import yaml
from PIL import ExifTags, Image

from vqla.errors import VqlaError
from vqla_training.data.formats.collector import Collector
from vqla_training.data.formats.folder import Folder, split_named
from vqla_training.data.formats.text import ordered_box, parse_number, read_lines, read_text
from vqla_training.data.labels import SPLITS, Box, Dataset

LARGEST_FRACTION = 2  # boxes may overshoot, but a number past this is in pixels


def read_yolo(path: Path) -> Dataset | None:
    folder = Folder(path if path.is_dir() else path.parent)
    about = next(
        filter(None, map(_about, folder.files(".yaml", ".yml", ".names", ".txt") if path.is_dir() else [path])), None
    )
    if about is None:
        return None
    names = about["names"] if isinstance(about["names"], dict) else dict(enumerate(about["names"]))
    collector, labels = Collector(folder.root), _label_files(folder)
    for image in folder.images:
        file = labels.get(image)  # an image with none has no tools
        with collector.at(file or image):
            if (split := _stated_split(about, image) or folder.split_of(image, file or image)) is None:
                continue
            frame = collector.frame(image, split, folder.video_of(image), size := _displayed_size(image))
        for origin, line in read_lines(file) if file else ():
            with collector.at(origin):
                number, *values = map(parse_number, line.split() if " " in line or "\t" in line else line.split(","))
                if number not in names:
                    raise ValueError(f"no class has the number {number:g}")
                collector.add_object(frame, str(names[number]), _box(values, size))
    return collector.dataset()


def _about(path: Path) -> dict[str, Any] | None:
    """What a file says of the set, if it names the classes."""
    if path.suffix.lower() == ".names" or path.name.lower() == "classes.txt":
        if any(path.parent.glob("*.y*ml")):  # which also gives the splits
            return None
        return {"names": [line for _, line in read_lines(path)]}
    if path.suffix.lower() not in (".yaml", ".yml"):
        return None
    try:
        content = yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        raise VqlaError(f"{path}: is not YAML ({' '.join(str(error).split())}); correct it") from None
    return content if isinstance(content, dict) and isinstance(content.get("names"), list | dict) else None


def _label_files(folder: Folder) -> dict[Path, Path]:
    labels = {}
    for file in folder.files(".txt"):
        with Collector(folder.root).at(file):
            if image := folder.image_for(file, file.stem):
                labels[image] = file
            elif "labels" in map(str.lower, file.parent.parts[-2:]) and not (
                _about(file) or split_named(Path(file.stem))
            ):
                raise ValueError("its image does not exist")
    if not labels:
        raise VqlaError(f"{folder.root}: no image has a .txt file of its name; see docs/data.md")
    return labels


def _stated_split(about: dict[str, Any], image: Path) -> str | None:
    """The stated paths are often another machine's, so only their last two parts count."""
    for split in SPLITS:
        entries = about.get(split) or []
        for entry in entries if isinstance(entries, list) else [entries]:
            ending = "/".join(part for part in PureWindowsPath(str(entry)).parts[-2:] if part != "..")
            if f"/{ending}/" in image.absolute().as_posix() and ending.lower() != "images":
                return split
    return None


def _displayed_size(path: Path) -> tuple[int, int]:
    with Image.open(path) as image:
        return image.size[::-1] if image.getexif().get(ExifTags.Base.Orientation, 1) > 4 else image.size


def _box(values: list[float], size: tuple[int, int]) -> Box:
    if len(values) < 4 or len(values) % 2:
        raise ValueError("expected a class, then the centre's x and y, the width and the height, or an outline")
    if max(map(abs, values)) > LARGEST_FRACTION:
        raise ValueError("the box is in pixels, not in fractions of the image")
    points = np.reshape(values, (-1, 2)) * size
    if len(points) == 2:
        points = points[0] + np.outer((-0.5, 0.5), points[1])
    return ordered_box(*points.min(0).round(2).tolist(), *points.max(0).round(2).tolist())
