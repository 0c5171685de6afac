"""Reads instrument masks: `masks/NAME.png` for each image, and a `classes.csv` that names their values."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageColor

from vqla.errors import VqlaError
from vqla.imaging.images import IMAGE_SUFFIXES
from vqla_training.data.formats.collector import Collector
from vqla_training.data.formats.folder import Folder
from vqla_training.data.formats.text import parse_number, read_table
from vqla_training.data.labels import Box, Dataset

SMALLEST_SHARE = 0.002  # of the image; a smaller region is a speck
WIDEST_GAP = 0.02  # of the width; regions that are nearer are one tool, crossed by a thread or a strand of tissue


def read_masks(path: Path) -> Dataset | None:
    folder, collector = Folder(path), Collector(path)
    masks = [file for file in folder.files(*IMAGE_SUFFIXES) if folder.is_mask(file)]
    if not masks:
        return None
    tools = _read_classes(folder, collector)
    for file in masks:
        with collector.at(file):
            image = folder.image_for(file, file.stem) or folder.image_for(file, file.stem.removesuffix("_mask"))
            if image is None:
                raise ValueError("its image does not exist")
            if (split := folder.split_of(image, file)) is None:
                continue
            values = _values(file, by_colour=max(tools) > 0xFFFF)
            frame = collector.frame(image, split, folder.video_of(image), (values.shape[1], values.shape[0]))
            frame.mask = file
            for value in filter(None, np.unique(values).tolist()):
                if value not in tools:
                    shown = f"#{value & 0xFFFFFF:06x}" if value > 0xFFFF else value
                    raise ValueError(f"classes.csv does not name its value {shown}")
                for box in _regions(values == value) if tools[value] else ():
                    collector.add_object(frame, tools[value], box)
    return collector.dataset()


def _read_classes(folder: Folder, collector: Collector) -> dict[int, str]:
    """Colours are numbered above every grey level."""
    path = next((file for file in folder.files(".csv") if file.name.lower() == "classes.csv"), None)
    if path is None:
        raise VqlaError(f"{folder.root}: has masks but no classes.csv, with the columns value and tool; add one")
    tools = {0: ""}
    for origin, row in read_table(path, ("value", "tool")):
        with collector.at(origin):
            if row["value"].startswith("#"):
                tools[int(_numbered(np.array(ImageColor.getrgb(row["value"]))))] = row["tool"]
            else:
                tools[round(parse_number(row["value"]))] = row["tool"]
    return tools


def _numbered(colours: np.ndarray) -> np.ndarray:
    packed = colours[..., :3].astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)
    return np.where(packed > 0, packed + (1 << 24), 0)


def _values(path: Path, by_colour: bool) -> np.ndarray:
    with Image.open(path) as image:
        if image.format == "JPEG":
            raise ValueError("JPEG blurs a mask's values, so it must be a PNG")
        if by_colour:
            return _numbered(np.asarray(image.convert("RGB")))
        return np.asarray(image if len(image.getbands()) == 1 and image.mode != "1" else image.convert("L"))


def _regions(pixels: np.ndarray) -> Iterator[Box]:
    reach = round(WIDEST_GAP * pixels.shape[1]) | 1
    count, regions = cv2.connectedComponents(cv2.dilate(pixels.view(np.uint8), np.ones((reach, reach), np.uint8)))
    for number in range(1, count):
        own = pixels & (regions == number)
        if np.count_nonzero(own) >= SMALLEST_SHARE * own.size:
            left, top, width, height = cv2.boundingRect(own.view(np.uint8))
            yield left, top, left + width, top + height
