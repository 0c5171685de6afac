"""Reads COCO's JSON, and makes PSI-AVA-VQA from the files that also have PSI-AVA's phases and steps."""

from pathlib import Path, PureWindowsPath
from typing import Any

from pydantic import BaseModel, FiniteFloat, ValidationError

from vqla.errors import VqlaError
from vqla_training.data.formats.collector import Collector
from vqla_training.data.formats.folder import Folder, split_named, video_named
from vqla_training.data.formats.text import ordered_box, read_text
from vqla_training.data.labels import Dataset

Id = int | str


class Category(BaseModel):
    id: Id
    name: str


class CocoImage(BaseModel):
    id: Id
    file_name: str
    width: int | None = None
    height: int | None = None
    video_id: Id | None = None


class Annotation(BaseModel):
    image_id: Id
    category_id: Id
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]  # left, top, width, height
    phase: Id | None = None
    step: Id | None = None
    attributes: dict[str, Any] | list[Any] | None = None


class Coco(BaseModel):
    images: list[CocoImage]
    annotations: list[Annotation]
    categories: list[Category]
    phase_categories: list[Category] = []
    step_categories: list[Category] = []


def read_coco(path: Path) -> Dataset | None:
    root = path if path.is_dir() else path.parent
    folder = Folder(root.parent if root.name.lower() == "annotations" else root)
    every = Folder(path).files(".json") if path.is_dir() else [path]
    files = [file for file in every if file.suffix.lower() == ".json" and (file == path or _is_coco(file))]
    if not files:
        return None
    if other := next((file for file in every if file not in files and split_named(Path(file.stem))), None):
        raise VqlaError(f"{other}: is empty or not COCO, so its split would be lost; export it again, or remove it")
    collector, is_psi_ava = Collector(folder.root), False
    for file in files:
        coco = _parsed(file)
        if not coco.images:
            raise VqlaError(f"{file}: lists no images, so its split would be lost; export it again, or remove it")
        _add_file(collector, folder, file, coco)
        is_psi_ava |= bool(coco.phase_categories and coco.step_categories)
    return collector.dataset("PSI-AVA" if is_psi_ava else None, gives_boxes=not is_psi_ava)


def _is_coco(path: Path) -> bool:
    content = path.read_bytes()
    return b'"images"' in content or b'"category_id"' in content


def _parsed(path: Path) -> Coco:
    try:
        return Coco.model_validate_json(read_text(path))
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"[{part}]" if isinstance(part, int) else f" {part}" for part in fault["loc"])
        raise VqlaError(f"{path}{place and ','}{place}: {fault['msg']}; correct it") from None


def _add_file(collector: Collector, folder: Folder, path: Path, coco: Coco) -> None:
    split, frames = split_named(path.relative_to(folder.root)) or "train", {}
    for index, image in enumerate(coco.images):
        with collector.at(f"{path}, images[{index}]"):
            name = PureWindowsPath(image.file_name)
            found = folder.image_for(path, image.file_name) or folder.root / name.as_posix()
            # Video numbers often start again in each file, so they can tell videos apart but not show a leak.
            is_local = found.is_file() and found.parent.name != name.parent.name
            video = folder.video_of(found) if is_local else video_named(name)
            video = video or (None if image.video_id is None else f"{path.stem} {image.video_id}")
            size = (image.width, image.height) if image.width and image.height else None
            if str(image.id) in frames:
                raise ValueError(f"the id {image.id} is used twice")
            frames[str(image.id)] = collector.frame(found, split, video, size)
    names = {
        kind: {str(category.id): category.name for category in categories}
        for kind, categories in (
            ("tool", coco.categories),
            ("phase", coco.phase_categories),
            ("step", coco.step_categories),
        )
    }
    for index, annotation in enumerate(coco.annotations):
        with collector.at(f"{path}, annotations[{index}]"):
            frame = _looked_up("image", frames, annotation.image_id)
            left, top, width, height = annotation.bbox
            box = ordered_box(left, top, left + width, top + height)
            attributes = annotation.attributes if isinstance(annotation.attributes, dict) else {}
            collector.add_shape(frame, _looked_up("category", names["tool"], annotation.category_id), box, attributes)
            for kind, number in (("phase", annotation.phase), ("step", annotation.step)):
                if number is not None and names[kind]:
                    collector.add_scene_answer(frame, kind, _looked_up(kind, names[kind], number))


def _looked_up(what: str, table: dict[str, Any], key: Id) -> Any:
    if str(key) not in table:
        raise ValueError(f"no {what} has the id {key}")
    return table[str(key)]
