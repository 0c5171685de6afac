"""What is fitted to a model once its epochs are over."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vqla_training.checkpoint import Checkpoint, read_config
from vqla_training.data.scenes import Scene
from vqla_training.evaluation.scoring import run_inference
from vqla_training.models.wrappers import InferenceWrapper
from vqla_training.train.calibration import fit_calibration
from vqla_training.train.ood import fit_ood_head
from vqla_training.train.validation import Validation


def post_fit(
    path: Path, validation: Validation, surgery: Sequence[Sequence[Scene]], photographs: Sequence[np.ndarray]
) -> None:
    """It starts from nothing each time, so a resumed run ends as an unbroken one does."""
    if validation.is_large:
        raw = Checkpoint.load(path, read_config(path).uncalibrated().model_dump())
        outputs = list(
            run_inference(InferenceWrapper(raw.training_wrapper()), (scene.image for scene in validation.scenes))
        )
        fitted = fit_calibration(raw.description, outputs, validation.truth)
        print(f"Calibrated on `val`: {fitted}")
        Checkpoint.load(path, raw.model.config.model_dump() | fitted).save(path)
    if photographs:
        checkpoint = Checkpoint.load(path)
        fit_ood_head(checkpoint, [scenes for scenes in surgery if scenes], photographs)
        checkpoint.save(path)
