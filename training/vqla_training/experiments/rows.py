"""The rows of each table: measured ones, the blind baseline's, and the papers' own."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean, stdev
from typing import Any

from scipy import stats

from vqla_training.data.labels import Dataset
from vqla_training.experiments.plan import name_of, published
from vqla_training.experiments.study import Study
from vqla_training.train.settings import Settings

type Row = dict[str, Any]

MEASURED, BEST_EPOCH, BLIND = "measured", "best epoch on these frames", "blind baseline"
SCORES = ("accuracy", "macro_f", "precision", "recall", "miou", "published_miou")


def table_rows(name: str, study: Study, variants: Sequence[Settings], external: Dataset | None) -> list[Row]:
    if name == "corruptions":
        return list(_corruption_rows(study, variants))
    sets: list[Dataset | None] = [] if name == "external" else [None]  # None is the study's own
    if external and name != "comparison":
        sets.append(external)
    rows: list[Row] = []
    for other in sets:
        data, own = (other or study.dataset).name, []
        for fold in range(1, study.fold_count + 1) if name == "folds" else [None]:
            for settings in variants:
                report = study.scores(settings, fold, other)
                costs = study.costs(settings) if name in ("comparison", "detector") else {}
                own.append(measured_row(name_of(settings), data, report["model"]["all"]) | costs | {"fold": fold})
                own += [row for row in published_rows(name_of(settings), fold) if row["data"] == data]
            own.append(measured_row("-", data, report["blind"]["all"], BLIND) | {"fold": fold})
        rows += own + (_means(own, "fold") if name == "folds" else [])
    return rows


def over_seeds(tables: Sequence[list[Row]]) -> list[Row]:
    """The mean of each score, and in `NAME_interval` the half-width of its 95% confidence interval (Student's t)."""
    if len(tables) == 1:
        return tables[0]
    factor, rows = stats.t.ppf(0.975, len(tables) - 1) / math.sqrt(len(tables)), []
    for group in zip(*tables, strict=True):
        rows.append(row := dict(group[0]))
        for name in SCORES if row["source"] == MEASURED else ():
            if None not in (values := [it.get(name) for it in group]):
                row |= {name: fmean(values), f"{name}_interval": float(factor * stdev(values))}
    return rows


def with_best_epochs(rows: list[Row], best: list[Row]) -> list[Row]:
    pairs = zip(rows, best, strict=True)
    return [it for row, other in pairs for it in (row, *[other | {"source": BEST_EPOCH}] * (row["source"] == MEASURED))]


def measured_row(model: str, data: str, group: dict[str, Any], source: str = MEASURED) -> Row:
    """Forced scores over all kinds of question, as in the papers."""
    return {"model": model, "data": data, "source": source, "pairs": group["count"], **(group["forced"] or {})}


def published_rows(name: str, fold: int | None = None) -> list[Row]:
    return [row | {"model": name, "source": f"{row['paper']} paper", "fold": fold} for row in published(name, fold)]


def _corruption_rows(study: Study, variants: Sequence[Settings]) -> Iterator[Row]:
    data, clean = study.dataset.name, {"corruption": "none", "level": 0}
    for settings in variants:
        yield measured_row(name_of(settings), data, (report := study.scores(settings))["model"]["all"]) | clean
    yield measured_row("-", data, report["blind"]["all"], BLIND) | clean
    rows = [
        measured_row(name_of(settings), data, group) | {"corruption": corruption, "level": level}
        for settings, corruption, level, group in study.corrupted(variants)
    ]
    yield from _means(rows, "corruption") + rows


def _means(rows: list[Row], over: str) -> list[Row]:
    groups = defaultdict(list)
    for row in rows:
        if row["source"] in (MEASURED, BLIND):
            groups[row["model"], row["source"], row.get("level")].append(row)
    return [
        group[0]
        | {over: "mean", "pairs": None}
        | {
            name: fmean(row[name] for row in group)
            for name in SCORES
            if all(row.get(name) is not None for row in group)
        }
        for group in groups.values()
    ]
