"""Lays out `scoring.evaluate`'s scores as tables."""

from collections.abc import Iterator
from typing import Any

from vqla._util.text import aligned

COLUMNS = {
    "accuracy": "accuracy",
    "macro_f": "macro F",
    "miou": "mIoU",
    "published_miou": "published formula",
}
EXTRAS = {
    "forced": {"presence_f1": "presence F1"},
    "delivered": {"calibration_error": "calibration error", "calibration_error_when_visible": "when visible"},
}


def format_report(report: dict[str, Any]) -> str:
    parts = [
        f"{report['frames']} `{report['split']}` frames. "
        + ("The blind baseline is in brackets." if report["blind"] else "No blind baseline: add --train-data.")
    ]
    parts += _cautions(report)
    for mode in ("forced", "delivered"):
        rows = [[mode, "count", *COLUMNS.values(), *EXTRAS[mode].values()]]
        for kind, group in report["model"].items():
            if kind == "detection" or not (group["count"] or group["presence_count"]):
                continue
            blind = report["blind"][kind] if report["blind"] else None
            rows.append(_row(kind, group, blind, mode))
            rows += [
                _row(f"  {tool}", own, blind and blind["tools"][tool], mode) for tool, own in group["tools"].items()
            ]
        parts.append(aligned(rows))
    if "told_tools" in report:
        parts.append(_detection_table(report["model"]["detection"], report["told_tools"]))
    if queries := report.get("queries"):
        rows = [
            [
                kind,
                str(it["count"]),
                f"{it['accuracy']:.3f}" + ("" if it["blind"] is None else f" ({it['blind']:.3f})"),
                "-" if it["calibration_error"] is None else f"{it['calibration_error']:.3f}",
            ]
            for kind, it in queries.items()
        ]
        parts.append(aligned([["from the list", "count", "accuracy", "calibration error"], *rows]))
    if "phase_in_order" in report:
        parts.append(f"The phase in order of time, as on video: {report['phase_in_order']:.3f}")
    if others := {status: count for status, count in report["statuses"].items() if status != "ok"}:
        parts.append("Frames with no answers: " + ", ".join(f"{count} {status}" for status, count in others.items()))
    return "\n\n".join(parts)


def format_comparison(reports: dict[str, dict[str, Any]]) -> str:
    """The delivered scores of several models, side by side."""
    columns = [dict(_headline_scores(report["model"])) for report in reports.values()]
    names = dict.fromkeys(name for column in columns for name in column)
    rows = [[name, *(f"{it[name]:.3f}" if name in it else "-" for it in columns)] for name in names]
    cautions = [f"{name}: {text}" for name, report in reports.items() for text in _cautions(report)]
    return "\n\n".join([*cautions, aligned([["delivered", *reports], *rows])])


def _headline_scores(scores: dict[str, Any]) -> Iterator[tuple[str, float]]:
    for kind, group in scores.items():
        for name, own in {kind: group, **{f"{kind}, {tool}": it for tool, it in group["tools"].items()}}.items():
            values = (own.get("delivered") or {}) | own
            titles = {"accuracy": "accuracy", "miou": "mIoU", "f1": "F1, any name", "named_f1": "named F1"}
            yield from (
                (f"{name}: {title}", values[key]) for key, title in titles.items() if values.get(key) is not None
            )


def _cautions(report: dict[str, Any]) -> list[str]:
    def some(items: list[str]) -> str:
        return ", ".join(items[:6]) + (f" and {len(items) - 6} more" if items[6:] else "")

    cautions = []
    if seen := report["already_seen"]:
        cautions.append(
            f"It, or the model that it started from, trained on videos named {some(seen)}. "
            "If these are the same, its scores are too high."
        )
    if untrained := report["untrained"]:
        cautions.append(f"Labels that it was not trained on count as misses: {some(untrained)}")
    return cautions


def _detection_table(scores: dict[str, Any], told: dict[str, Any]) -> str:
    def row(name: str, own: dict[str, Any], own_told: dict[str, Any]) -> list[str]:
        values = (own.get("f1"), own["named_f1"], own_told.get("named_f1"), own["ap50"], own["tip_error"])
        return [name, str(own["count"]), *("-" if value is None else f"{value:.3f}" for value in values)]

    tools = [row(f"  {name}", own, told["tools"].get(name, {})) for name, own in scores["tools"].items()]
    heading = ["detection", "count", "F1, any name", "named", "with --tools", "AP50", "tip error"]
    return aligned([heading, row("all", scores, told), *tools])


def _row(name: str, group: dict[str, Any], blind: dict[str, Any] | None, mode: str) -> list[str]:
    def values(scores: dict[str, Any] | None) -> list[float | None]:
        answers = (scores and scores[mode]) or {}
        return [*map(answers.get, COLUMNS), *map((scores or {}).get, EXTRAS[mode])]

    cells = [
        "-" if value is None else f"{value:.3f}" + ("" if base is None else f" ({base:.3f})")
        for value, base in zip(values(group), values(blind), strict=True)
    ]
    return [name, str(group["count"]), *cells]
