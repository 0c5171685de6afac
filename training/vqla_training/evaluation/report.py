"""Lays out `scoring.evaluate`'s scores as tables."""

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
    for mode in ("forced", "delivered"):
        rows = [[mode, "count", *COLUMNS.values(), *EXTRAS[mode].values()]]
        for kind, group in report["model"].items():
            blind = report["blind"][kind] if report["blind"] else None
            rows.append(_row(kind, group, blind, mode))
            rows += [
                _row(f"  {tool}", own, blind and blind["tools"][tool], mode) for tool, own in group["tools"].items()
            ]
        parts.append(aligned(rows))
    return "\n\n".join(parts)


def _row(name: str, group: dict[str, Any], blind: dict[str, Any] | None, mode: str) -> list[str]:
    def values(scores: dict[str, Any] | None) -> list[float | None]:
        answers = (scores and scores[mode]) or {}
        return [*map(answers.get, COLUMNS), *map((scores or {}).get, EXTRAS[mode])]

    cells = [
        "-" if value is None else f"{value:.3f}" + ("" if base is None else f" ({base:.3f})")
        for value, base in zip(values(group), values(blind), strict=True)
    ]
    return [name, str(group["count"]), *cells]
