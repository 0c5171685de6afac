"""Reads CVAT's own XML, for images or for video."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from lxml import etree

from vqla_training.data.formats.collector import Collector
from vqla_training.data.formats.folder import Folder, split_named
from vqla_training.data.formats.text import ordered_box, parse_box, parse_number, parse_size
from vqla_training.data.formats.voc import parse_xml
from vqla_training.data.labels import Box, Dataset, LabelledFrame


def read_cvat(path: Path) -> Dataset | None:
    folder = Folder(path if path.is_dir() else path.parent)
    files = [file for file in (folder.files(".xml") if path.is_dir() else [path]) if file.suffix.lower() == ".xml"]
    # Pascal VOC's root is `annotation`, and its files are many.
    roots = {file: parse_xml(file) for file in files if b"<annotations" in file.read_bytes()[:1000]}
    collector = Collector(folder.root)
    for file, root in roots.items():
        add_frame = partial(_frame, collector, folder, file)
        for image in root.iterfind("image"):
            with collector.at(f"{file}, line {image.sourceline}"):
                frame = add_frame(image.get("name", ""), image)
            for shape in image.iterchildren(etree.Element):
                _add_shape(collector, file, lambda frame=frame: frame, shape, shape.get("label", ""))  # type: ignore[misc]
        for track in root.iterfind("track"):
            for shape in track.iterfind("*[@outside='0']"):
                name = f"frame_{int(shape.get('frame', '0')):06}"
                _add_shape(collector, file, partial(add_frame, name, track), shape, track.get("label", ""))
    return collector.dataset() if roots else None


def _frame(collector: Collector, folder: Folder, file: Path, name: str, element: etree._Element) -> LabelledFrame:
    image = folder.image_for(file, name) or file.parent / name
    split = split_named(Path(element.get("subset", ""))) or folder.split_of(image, file) or "train"
    return collector.frame(
        image, split, folder.video_of(image), parse_size(element.get("width"), element.get("height"))
    )


def _add_shape(
    collector: Collector, file: Path, frame: Callable[[], LabelledFrame], shape: etree._Element, label: str
) -> None:
    attributes = {it.get("name", "").lower(): it.text or "" for it in shape.iterfind("attribute")}
    with collector.at(f"{file}, line {shape.sourceline}"):
        if shape.tag == "tag":  # of the whole frame
            for kind in attributes.keys() & {"phase", "step"}:
                collector.add_scene_answer(frame(), kind, attributes[kind])
        elif shape.tag not in ("points", "skeleton"):
            collector.add_shape(frame(), label, _box(shape), attributes | {"rotation": shape.get("rotation", "0")})


def _box(shape: etree._Element) -> Box:
    def numbers(*names: str) -> list[float]:
        return [parse_number(shape.get(name, "")) for name in names]

    if shape.tag == "box":
        return parse_box([shape.get(name, "") for name in ("xtl", "ytl", "xbr", "ybr")])
    if shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        return ordered_box(left, top, left + width, top + height)
    if shape.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        return ordered_box(x - across, y - down, x + across, y + down)
    points = np.reshape(list(map(parse_number, re.split("[,;]", shape.get("points", "")))), (-1, 2))
    return ordered_box(*points.min(0).tolist(), *points.max(0).tolist())
