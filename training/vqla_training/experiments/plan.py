"""Which models each table has, and what the papers report for them."""

import csv
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from vqla_training.models import ARCHITECTURES
from vqla_training.models.papers.config import TOKEN_FUSIONS
from vqla_training.train.settings import Settings

OURS = "vqla-rt"
FIRST_PAPER = ("visualbert", "visualbert-resmlp", "gvle-lvit")
BOTH_PAPERS = (*FIRST_PAPER, "mcan", "vqa-deit", "mutan", "mfh", "block-tucker", "cat-vil", "dmpl")


class Variant(NamedTuple):
    model: str
    config: dict[str, Any] = {}  # noqa: RUF012

    def settings(self, common: Settings) -> Settings:
        """Our model trains its own way, for as many passes over the same labels."""
        if self.model == OURS:
            return Settings(
                preset=common.preset,
                epochs=common.epochs,
                seed=common.seed,
                precision=common.precision,
                best_epoch=common.best_epoch,
            )
        return common.changed({"model": self.model, "config": common.config | self.config})


TABLES = {
    "comparison": [Variant(name) for name in (*BOTH_PAPERS, OURS)],
    "external": [Variant(name) for name in (*BOTH_PAPERS, OURS)],
    "fusions": [Variant(name, {"fusion": fusion}) for name in FIRST_PAPER for fusion in TOKEN_FUSIONS],
    "loss": [Variant(name, {"giou": giou}) for giou in (False, True) for name in FIRST_PAPER],
    "prompters": [
        *map(Variant, ("coattn-deit", "cat-vil", "gvle-lvit")),
        *(Variant("dmpl", {"prompters": which}) for which in ("textual", "visual", "both")),
    ],
    "folds": [Variant(name) for name in (*FIRST_PAPER, OURS)],
    "corruptions": [Variant(name) for name in (*FIRST_PAPER, "cat-vil", "dmpl", OURS)],
    "detector": [Variant(name, {"features": "regions"}) for name in BOTH_PAPERS],
}


def variants_of(table: str, models: Sequence[str] | None) -> list[Variant]:
    """A model that no table has, such as a user's own, joins those that have ours."""
    known = {variant.model for variants in TABLES.values() for variant in variants}
    own = [Variant(name) for name in models or () if name not in known and Variant(OURS) in TABLES[table]]
    return [variant for variant in TABLES[table] if not models or variant.model in models] + own


def name_of(settings: Settings) -> str:
    """The model, and how it differs from its preset: `gvle-lvit fusion=aff`."""
    preset = ARCHITECTURES[settings.model].presets[settings.preset].model_dump()
    changes = {key: value for key, value in sorted(settings.config.items()) if preset[key] != value}
    return " ".join([settings.model, *(f"{key}={str(value).lower()}" for key, value in changes.items())])


def published(name: str, fold: int | None = None) -> list[dict[str, Any]]:
    """The papers' rows for a variant, on each of their data sets."""
    return [row for row in _published() if (row["variant"], row["fold"]) == (name, fold)]


@cache
def _published() -> list[dict[str, Any]]:
    with Path(__file__).with_name("published.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    names = ("paper", "data", "variant")
    return [{key: cell if key in names else float(cell) if cell else None for key, cell in row.items()} for row in rows]
