"""Reads a `workflows.csv`: when each phase and each tool began and ended, in operations that need no frames."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from vqla.errors import VqlaError
from vqla.model.metadata import Workflow
from vqla_training.data.formats.text import parse_number, read_table
from vqla_training.data.labels import plain_name

UNSEEN_CHANGES = 0.5  # of each kind, so that no order of phases is impossible
UNSEEN_S = 60.0  # of each phase, half of it with each tool


def read_workflow(paths: Sequence[Path], phases: Sequence[str], tools: Sequence[str]) -> Workflow:
    """Phases and tools that the model lacks are passed over."""
    spans: defaultdict[tuple[Path, str, str], list[tuple[float, float, str]]] = defaultdict(list)
    for path in paths:
        for origin, row in read_table(path, ("video", "kind", "name", "start_s", "end_s")):
            try:
                start, end = parse_number(row["start_s"]), parse_number(row["end_s"])
                if end < start or row["kind"].lower() not in ("phase", "tool"):
                    raise ValueError("expected the kind phase or tool, and an end after the start")
            except ValueError as error:
                raise VqlaError(f"{origin}: {error}; correct or remove it") from None
            spans[path, row["video"].lower(), row["kind"].lower()].append((start, end, plain_name(row["name"])))

    numbers, tool_names = {plain_name(name): at for at, name in enumerate(phases)}, {plain_name(it): it for it in tools}
    if not any(name in numbers for (*_, kind), rows in spans.items() if kind == "phase" for *_, name in rows):
        raise VqlaError(f"{paths[0]}: has none of the labelled phases ({', '.join(phases)}); correct or remove it")
    seconds, changes = np.full(len(phases), UNSEEN_S), UNSEEN_CHANGES * (1 - np.eye(len(phases)))
    in_view: defaultdict[str, np.ndarray] = defaultdict(lambda: np.full(len(phases), UNSEEN_S / 2))
    for (path, video, kind), rows in spans.items():
        own = sorted(
            (start, end, numbers[name]) for start, end, name in set(rows) if kind == "phase" and name in numbers
        )
        for (*_, before), (*_, after) in pairwise(own):
            changes[before, after] += before != after
        for start, end, phase in own:
            seconds[phase] += end - start
            for first, last, name in set(spans.get((path, video, "tool"), ())):
                if name in tool_names:
                    in_view[tool_names[name]][phase] += max(0, min(end, last) - max(start, first))
    return Workflow(
        (seconds / seconds.sum()).round(5).tolist(),
        (changes / seconds[:, None]).round(8).tolist(),
        {name: (in_view[name] / seconds).clip(max=0.99).round(4).tolist() for name in sorted(in_view)},
    )
