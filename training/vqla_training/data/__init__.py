"""Labelled frames, whatever format they are stored in."""

from pathlib import Path

from vqla.errors import VqlaError
from vqla_training.data.formats.coco import read_coco
from vqla_training.data.formats.cvat import read_cvat
from vqla_training.data.formats.endovis import read_endovis
from vqla_training.data.formats.masks import read_masks
from vqla_training.data.formats.objects_csv import read_objects_csv
from vqla_training.data.formats.voc import read_voc
from vqla_training.data.formats.yolo import read_yolo
from vqla_training.data.labels import Dataset
from vqla_training.data.splits import check_splits

# Each gives None for a path that is not in its format. Those that say more about a frame come first.
READERS = (read_endovis, read_objects_csv, read_coco, read_cvat, read_voc, read_yolo, read_masks)


def read_dataset(path: Path) -> Dataset:
    dataset = read_labels(path)
    check_dataset(dataset)
    return dataset


def read_labels(path: Path) -> Dataset:
    if not path.exists():
        raise VqlaError(f"{path}: no such folder; give the folder of a data set")
    for reader in READERS:
        if dataset := reader(path):
            return dataset
    raise VqlaError(f"{path}: has no objects.csv, nor EndoVis, COCO, CVAT, VOC, YOLO or mask labels; see docs/data.md")


def check_dataset(dataset: Dataset) -> None:
    if missing := [frame for frame in dataset.frames if not frame.image.is_file()]:
        others = f", nor do {len(missing) - 1} more" if missing[1:] else ""
        raise VqlaError(
            f"{missing[0].origin}: the image {missing[0].image} does not exist{others}; add it or remove its labels"
        )
    check_splits(dataset)
