"""Scores of the list of instruments: detection F1, AP50 and tip error."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from vqla.imaging.boxes import iou
from vqla.model.instruments import SCORE, Instrument, InstrumentList
from vqla.model.metadata import UNKNOWN_TOOL
from vqla_training.data.scenes import Scene

MATCH_IOU = 0.5


class Match(NamedTuple):
    """A detection, and the labelled instrument that it found."""

    instrument: Instrument
    label: int | None  # its index in the scene


def match(instruments: Sequence[Instrument], scene: Scene, named: bool = False) -> Iterator[Match]:
    """One to one, in the order given. A label of `unknown` fits any name."""
    free = scene.indices("tool")
    for instrument in instruments:
        fitting = [it for it in free if not named or scene.instances[it].name in (instrument.name, UNKNOWN_TOOL)]
        overlaps = iou(np.array(instrument.row[:4]), scene.boxes[fitting])
        label = fitting[int(overlaps.argmax())] if fitting and overlaps.max() >= MATCH_IOU else None
        free = [it for it in free if it != label]
        yield Match(instrument, label)


def candidates(reader: InstrumentList, rows: np.ndarray | None) -> list[Instrument]:
    """Every detection of a frame, named, whatever its score. None is a frame that got no answers."""
    instruments = [] if rows is None else [Instrument(row) for row in rows.tolist() if row[SCORE] > 0.01]
    reader.name(instruments)
    return instruments


def score_detections(
    found: Sequence[Sequence[Instrument]], scenes: Sequence[Scene], threshold: float
) -> dict[str, Any]:
    """`found` has each scene's `candidates`. AP50 is the mean over the labelled tools."""
    counts: defaultdict[str | None, np.ndarray] = defaultdict(lambda: np.zeros(3))  # labelled, listed, right
    ranked: defaultdict[str | None, list[tuple[float, bool]]] = defaultdict(list)
    tips = defaultdict(list)
    for instruments, scene in zip(found, scenes, strict=True):
        if "tool" not in scene.coverage.roles:
            continue
        listed = [it for it in instruments if it.row[SCORE] >= threshold]
        for index in scene.indices("tool"):
            counts[scene.instances[index].name][0] += 1
        for instrument, label in match(listed, scene, named=True):
            counts[instrument.name if label is None else scene.instances[label].name] += (0, 1, label is not None)
        for instrument, label in match(listed, scene):
            counts[None] += (0, 1, label is not None)
            if label is not None and scene.instances[label].has_tip:
                offset = np.subtract(instrument.tip, scene.tips[label]) * (1, 1 / scene.aspect)
                tips[scene.instances[label].name].append(float(np.hypot(*offset)))
        for instrument, label in match(sorted(instruments, key=lambda it: -it.confidence), scene, named=True):
            if label is None or scene.instances[label].name != UNKNOWN_TOOL:
                ranked[instrument.name].append((instrument.confidence, label is not None))
    any_name = counts.pop(None, np.zeros(3))
    total = sum(counts.values(), np.zeros(3))
    tools = {
        str(name): {
            "count": int(own[0]),
            "named_f1": _f1(*own),
            "ap50": _average_precision(ranked[name], own[0]) if own[0] and name != UNKNOWN_TOOL else None,
            "tip_error": float(np.median(tips[name])) if tips[name] else None,
        }
        for name, own in sorted(counts.items())
    }
    precisions = [it["ap50"] for it in tools.values() if it["ap50"] is not None]
    errors = [error for own in tips.values() for error in own]
    return {
        "count": int(total[0]),
        "f1": _f1(total[0], *any_name[1:]),
        "named_f1": _f1(*total),
        "ap50": float(np.mean(precisions)) if precisions else None,
        "tip_error": float(np.median(errors)) if errors else None,
        "tools": tools,
    }


def _f1(labelled: float, listed: float, right: float) -> float | None:
    return float(2 * right / (labelled + listed)) if labelled else None


def _average_precision(ranked: list[tuple[float, bool]], labelled: float) -> float:
    """The area under the interpolated precision-recall curve, as in Pascal VOC since 2010."""
    right = np.array([is_right for _, is_right in sorted(ranked, key=lambda it: -it[0])], bool)
    precision = right.cumsum() / np.arange(1, len(right) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1][right].sum() / labelled)
