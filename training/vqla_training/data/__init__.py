"""Labelled frames, whatever layout they are stored in."""

from pathlib import Path

from vqla.errors import VqlaError
from vqla_training.data.endovis import label_files, read_endovis
from vqla_training.data.labels import Dataset
from vqla_training.data.objects_csv import read_objects_csv


def read_dataset(path: Path) -> Dataset:
    if path.is_file() and path.suffix.lower() == ".csv":
        return read_objects_csv(path)
    if not path.is_dir():
        raise VqlaError(f"{path}: no such folder; give the folder of a data set")
    if label_files(path):
        return read_endovis(path)
    if (path / "objects.csv").exists():
        return read_objects_csv(path / "objects.csv")
    raise VqlaError(f"{path}: has neither objects.csv nor EndoVis's vqla/label folders; see docs/data.md")
