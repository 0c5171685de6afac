"""Keeps each video on one side of a split. Frames of one operation are so alike that a leak inflates every score."""

from collections import Counter
from dataclasses import replace

from vqla.errors import VqlaError
from vqla_training.data.labels import Dataset, LabelledFrame


def check_splits(dataset: Dataset) -> None:
    firsts: dict[str, LabelledFrame] = {}
    for frame in dataset.frames:
        if frame.video and (first := firsts.setdefault(frame.video, frame)).split != frame.split:
            raise VqlaError(
                f"{frame.origin}: the video {frame.video!r} is in both {first.split} ({first.image.name}) and "
                f"{frame.split} ({frame.image.name}), which inflates every score; move its frames to one of them, "
                "or, if that is no video, name the true ones in an objects.csv"
            )


def folds(dataset: Dataset, count: int) -> list[Dataset]:
    """Each video of `train` and `val` is the `val` of one fold. `test` is in none."""
    frames = dataset.split("train") + dataset.split("val")
    if unknown := next((frame for frame in frames if not frame.video), None):
        raise VqlaError(f"{unknown.origin}: names no video, and folds are by video; see docs/data.md")
    sizes = Counter(frame.video for frame in frames)
    if not 2 <= count <= len(sizes):
        raise VqlaError(f"{dataset.root}: cannot make {count} folds of {len(sizes)} videos; ask for 2 to as many")
    groups: list[list[str | None]] = [[] for _ in range(count)]
    for video, _ in sizes.most_common():
        min(groups, key=lambda group: sum(map(sizes.__getitem__, group))).append(video)
    return [
        replace(dataset, frames=[replace(frame, split="val" if frame.video in group else "train") for frame in frames])
        for group in groups
    ]
