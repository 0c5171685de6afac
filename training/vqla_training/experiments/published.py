"""One run's scores beside the papers'."""

from vqla_training.data.labels import Dataset
from vqla_training.evaluation.scoring import evaluate, open_model
from vqla_training.experiments.output import markdown
from vqla_training.experiments.plan import name_of
from vqla_training.experiments.rows import BLIND, measured_row, published_rows
from vqla_training.train.run_folder import RunFolder
from vqla_training.train.settings import Settings


def with_published_rows(settings: Settings, dataset: Dataset, run: RunFolder) -> str:
    """For data that the papers did not use, their rows are those on EndoVis-18, and say so."""
    name, report = name_of(settings), evaluate(open_model(str(run.checkpoint), features=run.features), dataset, "val")
    theirs = published_rows(name)
    data = dataset.name if any(row["data"] == dataset.name for row in theirs) else "EndoVis-18"
    return markdown(
        [
            measured_row(name, dataset.name, report["model"]["all"]),
            *(row for row in theirs if row["data"] == data),
            measured_row("-", dataset.name, report["blind"]["all"], BLIND),
        ]
    )
