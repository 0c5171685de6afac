"""What is fitted to a vqla-rt once its epochs are over."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vqla_training.calibration import UNCALIBRATED, fit_calibration
from vqla_training.checkpoint import Checkpoint
from vqla_training.data.scenes import Scene
from vqla_training.evaluation import run_answerer
from vqla_training.gate import fit_gate
from vqla_training.models.answerer import Answerer
from vqla_training.validation import Validation


def finish(
    path: Path, validation: Validation, surgery: Sequence[Sequence[Scene]], photographs: Sequence[np.ndarray]
) -> None:
    """It starts from nothing each time, so a resumed run ends as an unbroken one does."""
    if validation.is_large:
        raw = Checkpoint.load(path, UNCALIBRATED)
        outputs = list(run_answerer(Answerer(raw.questioned()), (scene.picture for scene in validation.scenes)))
        fitted = fit_calibration(raw.description, outputs, validation.truth)
        print(f"Calibrated on `val`: {fitted}")
        Checkpoint.load(path, fitted).save(path)
    if photographs:
        checkpoint = Checkpoint.load(path)
        fit_gate(checkpoint, [scenes for scenes in surgery if scenes], photographs)
        checkpoint.save(path)
