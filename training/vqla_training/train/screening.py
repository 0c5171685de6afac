"""What written video rests on: the test for `not-surgery`, and the map of panels and insets."""

from collections.abc import Sequence

import numpy as np

from vqla.model.metadata import OVERLAY_STRIDE
from vqla_training.checkpoint import Checkpoint
from vqla_training.data.augment import Augmentation, Augmenter
from vqla_training.data.scenes import Scene
from vqla_training.data.views import ScopeView
from vqla_training.evaluation.scoring import run_inference
from vqla_training.models.wrappers import InferenceWrapper
from vqla_training.train.ood import OodFit
from vqla_training.train.trainer import Trainer

LEAST_OVERLAY_IOU = 0.5


def with_screening(checkpoint: Checkpoint, trainer: Trainer, views: Sequence[ScopeView]) -> Checkpoint:
    """Fitted to what the trainer holds. With no photographs it stays as it is."""
    settings, scenes, photographs = trainer.settings, trainer.scenes.scenes, trainer.photographs
    if not photographs:
        return checkpoint
    kinds = [[it for it in scenes if it.coverage.surgery == surgery] for surgery in settings.surgeries or [""]]
    OodFit(checkpoint, list(filter(None, [*kinds, trainer.backgrounds])), photographs, views).fit()
    if checkpoint.description.detector and settings.augment and settings.augmentation.overlay:
        return checkpoint.described(screens=finds_overlays(checkpoint, scenes, photographs))
    return checkpoint


def finds_overlays(checkpoint: Checkpoint, scenes: Sequence[Scene], photographs: Sequence[np.ndarray]) -> bool:
    """Whether its map of panels and insets is good enough for written video to rest on."""
    rng, augment = (
        np.random.default_rng(0),
        Augmenter(Augmentation(overlay=1, paste=0, background=0), scenes, photographs=photographs),
    )
    drawn = [it for index in rng.integers(len(scenes), size=100) if (it := augment(scenes[index], rng)).is_surgery]
    inference = InferenceWrapper(checkpoint.described(screens=True).training_wrapper())
    found = np.array([it.overlay for it in run_inference(inference, (scene.image for scene in drawn))]) > 0.5
    covered = (
        np.array([it.overlay for it in drawn])[
            :, OVERLAY_STRIDE // 2 :: OVERLAY_STRIDE, OVERLAY_STRIDE // 2 :: OVERLAY_STRIDE
        ]
        > 0
    )
    overlap = int((found & covered).sum()) / max(1, int((found | covered).sum()))
    print(f"The map of panels and insets has an IoU of {overlap:.2f}; written video needs {LEAST_OVERLAY_IOU}.")
    return bool(overlap >= LEAST_OVERLAY_IOU)
