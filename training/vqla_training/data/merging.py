"""Several data sets as one, in which each frame still knows what its own set labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from vqla.errors import VqlaError
from vqla.model.metadata import UNKNOWN_TOOL
from vqla_training.data.labels import Dataset, Role


def merge(datasets: Sequence[Dataset], surgeries: Mapping[str, Sequence[str]] = {}) -> Dataset:
    """`surgeries` gives each kind of surgery the names of its sets. With none, all are of one kind."""
    kinds = {name: surgery for surgery, names in surgeries.items() for name in names}
    if kinds and sorted(kinds) != sorted(dataset.name for dataset in datasets):
        given = ", ".join(dataset.name for dataset in datasets)
        raise VqlaError(f"the recipe's [surgeries] name the sets {', '.join(kinds)}, not {given}; give just those")
    if len({(it.locations_follow_boxes, it.gives_boxes) for it in datasets}) > 1:
        raise VqlaError("these sets differ in what their locations or boxes mean; train on them one at a time")
    frames = []
    for dataset in datasets:
        surgery = kinds.get(dataset.name, "")
        alike = [other for other in datasets if kinds.get(other.name, "") == surgery]
        unlabelled = (_names(alike, "tool") | _names(alike, "anatomy")) - _names([dataset], "tool", "anatomy")
        changes = {"unlabelled": unlabelled, "surgery": surgery, "surgery_tools": _names(alike, "tool")}
        coverage = replace(dataset.frames[0].coverage, **changes)  # type: ignore[arg-type]
        frames += [replace(frame, coverage=coverage) for frame in dataset.frames]
    return replace(
        datasets[0],
        name=" + ".join(dataset.name for dataset in datasets),
        frames=frames,
        wording={topic: text for dataset in reversed(datasets) for topic, text in dataset.wording.items()},
        workflows=tuple(path for dataset in datasets for path in dataset.workflows),
    )


def with_more_val(datasets: Sequence[Dataset], share: float) -> list[Dataset]:
    """Move each set's last videos from `train` to `val`, until that has this share of the two.

    Videos with near names are often one operation, so they go together. One that another set has too stays.
    """
    sets_with = Counter(video for dataset in datasets for video in {frame.video for frame in dataset.frames})
    changed = []
    for dataset in datasets:
        sizes = Counter(frame.video for frame in dataset.split("train"))
        missing = share * sizes.total() - (1 - share) * len(dataset.split("val"))
        moved = set()
        for video in sorted(filter(None, sizes))[:0:-1]:
            if missing > sizes[video] / 2 and sets_with[video] == 1:
                moved.add(video)
                missing -= sizes[video]
        frames = [replace(frame, split="val") if frame.video in moved else frame for frame in dataset.frames]
        changed.append(replace(dataset, frames=frames))
    return changed


def _names(datasets: Sequence[Dataset], *roles: Role) -> frozenset[str]:
    frames = (frame for dataset in datasets for frame in dataset.frames if frame.split != "test")
    return frozenset(item.name for frame in frames for item in frame.objects if item.role in roles) - {UNKNOWN_TOOL}
