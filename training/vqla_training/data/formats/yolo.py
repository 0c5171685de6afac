"""Reads YOLO: a text file for each image, with a class number and a box or an outline in 0..1 on each line."""

from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import yaml

from vqla.errors import VqlaError
from vqla_training.data.formats.collector import Collector
from vqla_training.data.formats.folder import Folder, split_named
from vqla_training.data.formats.text import ordered_box, parse_number, read_lines, read_text
from vqla_training.data.image_checks import displayed_size
from vqla_training.data.labels import SPLITS, Box, Dataset

LARGEST_FRACTION = 2  # boxes may overshoot, but a number past this is in pixels

type About = dict[str, Any]


def read_yolo(path: Path) -> Dataset | None:
    folder = Folder(path if path.is_dir() else path.parent)
    candidates = folder.files(".yaml", ".yml", ".names", ".txt") if path.is_dir() else [path]
    exports = {file.parent: about for file in reversed(candidates) if (about := _about(file))}
    if not exports:
        return None
    collector, labels = Collector(folder.root), _label_files(folder)
    stated = {place: _stated_splits(about, place, folder) for place, about in exports.items() if _states_splits(about)}
    for image in folder.images:
        file = labels.get(image)  # an image with none has no tools
        with collector.at(file or image):
            above = [place for place in (file or image).parents if place in exports]
            if not above and any(_names(it) != _names(exports[min(exports)]) for it in exports.values()):
                if file:
                    raise ValueError("several lists of classes differ, and none lies in a folder above it")
                continue
            place = above[0] if above else min(exports)
            of_splits = next((stated[it] for it in [*above, place] if it in stated), None)
            if (split := of_splits.get(image) if of_splits else folder.split_of(image, file or image)) is None:
                continue
            frame = collector.frame(image, split, folder.video_of(image), size := displayed_size(image))
        names, keypoints = _names(exports[place]), int(np.prod(exports[place].get("kpt_shape") or 0))
        for origin, line in read_lines(file) if file else ():
            with collector.at(origin):
                number, *values = map(parse_number, line.split() if " " in line or "\t" in line else line.split(","))
                if number not in names:
                    raise ValueError(f"no class has the number {number:g}")
                collector.add_object(frame, str(names[number]), _box(values, size, keypoints))
    return collector.dataset()


def _about(path: Path) -> About | None:
    """What a file says of the set, if it names the classes."""
    if path.suffix.lower() == ".names" or path.name.lower() == "classes.txt":
        if any(map(_about, path.parent.glob("*.y*ml"))):  # which also gives the splits
            return None
        return {"names": [line for _, line in read_lines(path)]}
    if path.suffix.lower() not in (".yaml", ".yml"):
        return None
    try:
        content = yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        raise VqlaError(f"{path}: is not YAML ({' '.join(str(error).split())}); correct it") from None
    if not (isinstance(content, dict) and isinstance(content.get("names"), list | dict)):
        return None
    return {split_named(Path(key)) or key: value for key, value in content.items() if isinstance(key, str)}


def _names(about: About) -> dict[Any, Any]:
    return about["names"] if isinstance(about["names"], dict) else dict(enumerate(about["names"]))


def _states_splits(about: About) -> bool:
    return any(map(about.get, SPLITS))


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


def _stated_splits(about: About, place: Path, folder: Folder) -> dict[Path, str]:
    """The images that the folders and lists name. One that is named for several splits is in the first."""
    splits: dict[Path, str] = {}
    for split in SPLITS:
        entries = about.get(split) or []
        for entry in entries if isinstance(entries, list) else [entries]:
            # The stated paths are often another machine's, so their longest ending that exists here counts.
            parts = [part for part in PureWindowsPath(str(entry)).parts if part.strip(".\\")]
            endings = (place.joinpath(*parts[start:]) for start in range(len(parts) or 1))
            found = next((it for it in endings if it.exists()), None)
            if found is None and split == "train":
                return {}
            if found is not None and found.is_file():
                splits = dict.fromkeys(folder.listed_in(found), split) | splits
            elif found is not None:
                splits = {image: split for image in folder.images if image.is_relative_to(found)} | splits
    return splits


def _box(values: list[float], size: tuple[int, int], keypoints: int) -> Box:
    """A track's number or a confidence may follow, as may keypoints."""
    values = values[:4] if len(values) in (5, 4 + keypoints, 5 + keypoints) else values
    if len(values) == 6 and values[5] > LARGEST_FRACTION and values[5].is_integer():
        values = values[:4]
    if len(values) < 4 or len(values) % 2:
        raise ValueError("expected a class, then the centre's x and y, the width and the height, or an outline")
    if max(map(abs, values)) > LARGEST_FRACTION:
        raise ValueError("the box is in pixels, not in fractions of the image")
    points = np.reshape(values, (-1, 2)) * size
    if len(points) == 2:
        points = points[0] + np.outer((-0.5, 0.5), points[1])
    return ordered_box(*points.min(0).round(2).tolist(), *points.max(0).round(2).tolist())
