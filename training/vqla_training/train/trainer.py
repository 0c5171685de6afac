"""The training loop."""

import ctypes
import math
import platform
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import send_to_device
from timm.utils import ModelEmaV3
from torch.utils.data import DataLoader
from tqdm import tqdm
from transformers.optimization import get_cosine_with_min_lr_schedule_with_warmup_lr_rate

from vqla.errors import VqlaError
from vqla_training.checkpoint import Checkpoint
from vqla_training.data.augment import Augmenter
from vqla_training.data.batches import Batch, TrainingScenes
from vqla_training.data.labels import Dataset, LabelledFrame
from vqla_training.data.scenes import load_scenes
from vqla_training.models.contract import Model
from vqla_training.models.feature_cache import FeatureCache
from vqla_training.train.settings import Settings

MOST_BACKGROUNDS = 600
SPECIALIST_SHARE = 0.9  # of the samples; the rest keep it able to tell other surgery
DETAIL = 3  # times the model's size, up to which frames are kept for augmentation to shrink


class _Stage(NamedTuple):
    is_held_out: bool  # `val` is left out
    is_calm: bool  # augmentation is


class Trainer:
    """The model being trained, its exponential moving average (EMA), and its optimiser."""

    def __init__(
        self,
        accelerator: Accelerator,
        checkpoint: Checkpoint,
        dataset: Dataset,
        settings: Settings,
        workers: int,
        features: FeatureCache | None,
        backgrounds: Dataset | None,
        photographs: Sequence[np.ndarray],
        source: Checkpoint | None = None,
        speciality: str | None = None,
    ) -> None:
        """`source` is the model as fine-tuning found it. `speciality` is the kind of surgery that most samples show."""
        self._source = source
        self.accelerator, self.settings, self.workers = accelerator, settings, workers
        _keep_freed_memory()
        self.photographs, self._train_count = photographs, len(dataset.split("train"))
        frames = dataset.split("train") + (dataset.split("val") if settings.held_out_share < 1 else [])
        spec = checkpoint.description.input_spec
        is_warped = settings.augment and dataset.locations_follow_boxes and spec.filter == "linear"
        scenes = load_scenes(frames, spec, detail=DETAIL if is_warped else 1)
        others = backgrounds.required_split("train") if backgrounds else []
        others = others[:: 1 + len(others) // MOST_BACKGROUNDS]
        self.backgrounds = load_scenes(others, spec)
        self.scenes = TrainingScenes(
            scenes,
            checkpoint.description,
            dataset.locations_follow_boxes,
            seed=settings.seed,
            in_pairs=settings.protocol == "paper" and checkpoint.model.takes_pairs,
            # An augmented image is never the same twice.
            features=features.stacked([scene.image for scene in scenes]) if features and not settings.augment else None,
            weights=_sampling_weights(frames, settings.video_balance, speciality)
            if settings.video_balance or speciality
            else None,
        )
        samples: float = len(self._scenes_of(0).samples)
        if speciality:
            samples = sum(it.coverage.surgery == speciality for it in self._scenes_of(0).scenes) / SPECIALIST_SHARE
        self.steps_per_epoch = math.ceil(samples / settings.batch_size / accelerator.num_processes)
        self.model = checkpoint.model.to(accelerator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        steps = settings.epochs * self.steps_per_epoch
        # The warm-up keeps the average's window to a fifth of the steps so far, so it soon forgets the first weights.
        decay = 1 - 1 / max(1, settings.averaged_share * steps)
        self._ema = ModelEmaV3(self.model, decay, use_warmup=True, warmup_gamma=5, warmup_power=1) if decay else None
        self.averaged = replace(checkpoint, model=self._ema.module if self._ema else self.model)
        optimizer = torch.optim.AdamW(_weight_groups(self.model, settings), fused=True)
        self._schedule = get_cosine_with_min_lr_schedule_with_warmup_lr_rate(
            optimizer, round(settings.warm_up * steps), steps, min_lr_rate=settings.final_rate
        )
        self.objective, self.optimizer = accelerator.prepare(checkpoint.training_wrapper(), optimizer)

    def run_epochs(self, first: int, progress: tqdm) -> Iterator[float]:
        """The loss of each, from `first` on. Alike epochs share a loader, whose workers then run ahead."""
        for _, alike in groupby(range(first, self.settings.epochs), self._stage_of):
            epochs = list(alike)
            batches = iter(self._loader(epochs))
            for epoch in epochs:
                yield self._run_epoch(epoch, batches, progress)

    def _stage_of(self, epoch: int) -> _Stage:
        settings = self.settings
        return _Stage(epoch < settings.held_out_epochs, epoch >= round((1 - settings.calm_share) * settings.epochs))

    def _loader(self, epochs: Sequence[int]) -> DataLoader:
        scenes, accelerator = self._scenes_of(epochs[0]), self.accelerator
        count = self.steps_per_epoch * self.settings.batch_size * accelerator.num_processes
        own = np.s_[accelerator.process_index :: accelerator.num_processes]
        return DataLoader(
            replace(scenes, augmenter=self._augmenter(epochs[0], scenes)),
            self.settings.batch_size,
            sampler=(key for epoch in epochs for key in scenes.epoch_keys(epoch, count)[own]),
            num_workers=self.workers,
            # Forked workers share the scenes' scratch file; any other kind gets its own copy of every image.
            multiprocessing_context="fork" if self.workers and sys.platform == "linux" else None,
            collate_fn=self.scenes.collate,
            pin_memory=accelerator.device.type == "cuda",
            worker_init_fn=_use_one_core,
        )

    def _run_epoch(self, epoch: int, batches: Iterator[Batch], progress: tqdm) -> float:
        accelerator = self.accelerator
        torch.manual_seed(hash((self.settings.seed, epoch, accelerator.process_index)))
        self.objective.train()
        for layer in self.model.modules() if self._source else ():
            if isinstance(layer, torch.nn.BatchNorm2d):  # a few frames' statistics would not fit all others
                layer.eval()
        total = torch.zeros((), device=accelerator.device)
        for step, batch in enumerate(islice(batches, self.steps_per_epoch), epoch * self.steps_per_epoch):
            total += self._step(step, send_to_device(batch, accelerator.device, non_blocking=True))
            progress.update()
        loss = float(accelerator.reduce(total, "mean")) / self.steps_per_epoch
        if not math.isfinite(loss):
            raise VqlaError(f"the loss became {loss} in epoch {epoch + 1}; train again with a lower learning rate")
        return loss

    def result(self) -> Checkpoint:
        """The EMA. After fine-tuning it is blended with the first weights, which keeps what they knew (WiSE-FT)."""
        if not self._source:
            return self.averaged
        blended = self.averaged.with_config({})
        kept = self.averaged.with_config({})
        kept.start_from(self._source)
        with torch.no_grad():
            for weight, first in zip(blended.model.parameters(), kept.model.parameters(), strict=True):
                weight.lerp_(first, self.settings.retention)
        return blended

    def _scenes_of(self, epoch: int) -> TrainingScenes:
        count = self._train_count if self._stage_of(epoch).is_held_out else None
        return replace(self.scenes, scenes=self.scenes.scenes[:count])

    def _augmenter(self, epoch: int, scenes: TrainingScenes) -> Augmenter | None:
        settings = self.settings
        if not settings.augment:
            return None
        changes = settings.augmentation.calmed() if self._stage_of(epoch).is_calm else settings.augmentation
        return Augmenter(changes, scenes.scenes, scenes.locations_follow_boxes, self.backgrounds, self.photographs)

    def _step(self, step: int, batch: Batch) -> torch.Tensor:
        loss = self.objective(batch)
        self.accelerator.backward(loss)
        self.accelerator.clip_grad_norm_(self.model.parameters(), self.settings.largest_gradient)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self._schedule.step()
        if self._ema:
            self._ema.update(self.model, step)
        return loss.detach()

    def _parts(self) -> dict[str, Any]:
        """All that a resumed run needs, but the model, which it must load before any features are computed."""
        parts = {"averaged": self.averaged.model, "optimizer": self.optimizer, "schedule": self._schedule}
        return parts | ({"scaler": self.accelerator.scaler} if self.accelerator.scaler else {})

    def state(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in (self._parts() | {"model": self.model}).items()}

    def load_state(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])


def _use_one_core(worker: int) -> None:
    cv2.setNumThreads(0)


def _keep_freed_memory() -> None:
    """glibc would give large maps back after each step, and faulting them in again takes a seventh of its time."""
    if platform.libc_ver()[0] == "glibc":
        for option in (-1, -3):  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD
            ctypes.CDLL(None).mallopt(option, 1 << 30)


def _weight_groups(model: Model, settings: Settings) -> list[dict[str, Any]]:
    groups = defaultdict(list)
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            share = settings.pretrained_rate if name.startswith(model.pretrained_modules) else 1
            decay = settings.weight_decay if weight.ndim > 1 else 0.0
            groups[share * settings.learning_rate, decay].append(weight)
    return [{"params": weights, "lr": rate, "weight_decay": decay} for (rate, decay), weights in groups.items()]


def _sampling_weights(frames: Sequence[LabelledFrame], video_balance: float, speciality: str | None) -> np.ndarray:
    """How often each frame is drawn."""
    sizes = Counter(frame.video for frame in frames)
    weights = np.array([sizes[frame.video] if frame.video else 1 for frame in frames], float) ** -video_balance
    if speciality is None:
        return weights
    is_own = np.array([frame.coverage.surgery == speciality for frame in frames])
    totals = np.where(is_own, weights[is_own].sum(), weights[~is_own].sum())
    return weights / totals * np.where(is_own, SPECIALIST_SHARE, 1 - SPECIALIST_SHARE)
