"""Writes a table's rows as Markdown, as CSV and as a plot."""

import csv
import re
from pathlib import Path

from matplotlib.figure import Figure

from vqla._util.files import atomic_path
from vqla._util.text import aligned
from vqla.timeline.tables import inert
from vqla_training.experiments.rows import BLIND, MEASURED, Row

HEADINGS = {
    "model": "model",
    "data": "data",
    "fold": "fold",
    "corruption": "corruption",
    "level": "level",
    "source": "source",
    "pairs": "pairs",
    "accuracy": "accuracy",
    "macro_f": "macro F",
    "precision": "precision",
    "recall": "recall",
    "miou": "true mIoU",
    "published_miou": "published formula",
    "parameters_m": "parameters (M)",
    "training_min": "training (min)",
    "answer_ms": "one answer (ms)",
}
PLOTTED = ("accuracy", "macro_f", "miou", "published_miou")


def markdown(rows: list[Row]) -> str:
    def cell(name: str, row: Row) -> str:
        if (value := row.get(name)) is not None and f"{name}_interval" in row:
            return f"{value:.4f} ± {row[f'{name}_interval']:.4f}"
        if isinstance(value, float):
            return f"{value:.1f}" if name.endswith(("_m", "_min", "_ms")) else f"{value:.4f}"
        return "" if value is None else re.sub(r"([|<\[*`\\])", r"\\\1", str(value))

    names = _columns(rows)
    lines = [[HEADINGS[name] for name in names], ["---"] * len(names)]
    lines += [[cell(name, row) for name in names] for row in rows]
    return aligned([["", *line, ""] for line in lines], " | ").replace("\n |", "\n|").lstrip()


def write_table(rows: list[Row], stem: Path, settings: str) -> str:
    """Returns the Markdown, which leaves single corruptions to the CSV."""
    summary = [row for row in rows if row.get("corruption") in (None, "none", "mean")]
    intervals = dict.fromkeys(name for row in rows for name in row if name.endswith("_interval"))
    with atomic_path(stem.with_suffix(".csv")) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, [*_columns(rows), *intervals, "settings"], extrasaction="ignore")
        table.writeheader()
        table.writerows(row | {"data": inert(row["data"]), "settings": settings} for row in rows)
    with atomic_path(stem.with_suffix(".md")) as scratch:
        scratch.write_text((text := f"{markdown(summary)}\n\n{settings}") + "\n", encoding="utf-8")
    with atomic_path(stem.with_suffix(".png")) as scratch:
        _plot([row for row in summary if row.get("fold") in (None, "mean")], f"{stem.name}\n{settings}").savefig(
            scratch, dpi=120
        )
    return text


def _columns(rows: list[Row]) -> list[str]:
    return [name for name in HEADINGS if any(row.get(name) is not None for row in rows)]


def _plot(rows: list[Row], title: str) -> Figure:
    """A line of panels for each data set: bars, or curves over the levels of corruption."""
    scores = [name for name in PLOTTED if name in _columns(rows)]
    sets = list(dict.fromkeys(row["data"] for row in rows))
    figure = Figure((3.5 * len(scores) + 2, 4 * len(sets)), layout="constrained")
    figure.suptitle(title, fontsize=10, wrap=True, parse_math=False)
    for data, panels in zip(sets, figure.subplots(len(sets), len(scores), squeeze=False, sharey="row"), strict=True):
        measured = [row for row in rows if (row["data"], row["source"]) == (data, MEASURED)]
        blind = next(row for row in rows if (row["data"], row["source"]) == (data, BLIND))
        for name, panel in zip(scores, panels, strict=True):
            panel.set_title(f"{HEADINGS[name]}, {data}", parse_math=False, fontsize=10)
            if "level" in blind:
                for model in dict.fromkeys(row["model"] for row in measured):
                    points = [(row["level"], row[name]) for row in measured if row["model"] == model]
                    panel.plot(*zip(*points, strict=True), marker="o", label=model)
                panel.set(xlabel="level of corruption", ylim=(0, 1))
            else:
                bars = panel.barh(
                    [row["model"] for row in measured],
                    [row.get(name) or 0 for row in measured],
                    xerr=[row.get(f"{name}_interval", 0) for row in measured],
                )
                panel.bar_label(bars, fmt="%.3f", padding=2, fontsize=8)
                panel.set(xlim=(0, 1.1), ylim=(len(measured) - 0.4, -0.6))
            line = panel.axhline if "level" in blind else panel.axvline
            line(blind.get(name) or 0, color="black", linestyle="--", linewidth=1, label=BLIND)
    figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=7, frameon=False)
    return figure
