"""The training loop."""

import copy
import math
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import send_to_device, set_seed
from torch.utils.data import DataLoader
from tqdm import tqdm

from vqla.errors import VqlaError
from vqla_training.checkpoint import Checkpoint
from vqla_training.data.batches import TrainingScenes
from vqla_training.data.labels import Dataset
from vqla_training.data.questions import taught_questions
from vqla_training.data.scenes import load_scenes
from vqla_training.models.contract import Model
from vqla_training.run_folder import RunFolder, Start, run_identity
from vqla_training.settings import Settings
from vqla_training.tokens import tokenize
from vqla_training.validation import Validation

WARM_UP_SHARE = 0.03
LARGEST_GRADIENT_NORM = 10.0


def train(
    dataset: Dataset,
    settings: Settings,
    folder: RunFolder,
    start: Start = "new",
    tokenizer: Path | None = None,
    workers: int = 0,
) -> None:
    """Train a model, leaving the chosen epoch's checkpoint in `folder`."""
    accelerator = Accelerator(mixed_precision=settings.precision)
    folder.check(start)
    questions = taught_questions(dataset)
    text = tokenize([question.text for question in questions], tokenizer)
    identity = run_identity(settings, dataset, text, accelerator.num_processes)
    state = folder.load_state(identity) if start == "resume" else None

    set_seed(settings.seed)
    checkpoint = Checkpoint.untrained(settings.model, settings.model_config(), questions, text, state is None)
    checkpoint = replace(checkpoint, description=replace(checkpoint.description, credits=settings.credits))
    trainer = Trainer(accelerator, checkpoint, dataset, settings, workers)
    validation = Validation(dataset, checkpoint.description)
    accelerator.print(validation.plan)
    history: list[dict[str, Any]] = []

    def publish() -> None:
        if history[-1]["chosen"]:
            scores = {"val": history[-1]["val"]} if history[-1]["val"] else {}
            described = replace(checkpoint.description, scores=scores)
            replace(trainer.averaged, description=described).save(folder.checkpoint)
        folder.save_log(history)

    accelerator.wait_for_everyone()  # all have looked at the folder before it changes
    if state is not None:
        trainer.load_state(state)
        history = state["history"]
    if accelerator.is_main_process:
        # The state is saved first, so a kill may have come before the files that follow from it.
        publish() if history else folder.clear()

    with tqdm(
        total=settings.epochs * trainer.steps_per_epoch,
        initial=len(history) * trainer.steps_per_epoch,
        unit="step",
        disable=None if accelerator.is_main_process else True,
    ) as progress:
        for epoch in range(len(history), settings.epochs):
            started = time.perf_counter()
            loss = trainer.run_epoch(epoch, progress)
            if accelerator.is_main_process:
                entry = {"epoch": epoch + 1, "loss": loss} | validation.judge(trainer.averaged, history)
                history.append(entry | {"seconds": round(time.perf_counter() - started, 2)})
                folder.save_state(trainer.state() | {"identity": identity, "history": history})
                publish()
                merit = "" if entry["merit"] is None else f", val {entry['merit']:.3f}"
                progress.write(f"epoch {epoch + 1}/{settings.epochs}: loss {loss:.3f}{merit}")
    accelerator.print(f"Wrote {folder.checkpoint}")
    accelerator.wait_for_everyone()
    accelerator.end_training()


class Trainer:
    """The model being trained, its moving average, and its optimiser."""

    def __init__(
        self,
        accelerator: Accelerator,
        checkpoint: Checkpoint,
        dataset: Dataset,
        settings: Settings,
        workers: int,
    ) -> None:
        self.accelerator, self.settings, self.workers = accelerator, settings, workers
        scenes = load_scenes(dataset.split("train"), checkpoint.description.picture)
        self.scenes = TrainingScenes(
            scenes,
            checkpoint.description,
            settings.augmentation,
            dataset.locations_follow_boxes,
            settings.seed,
        )
        self.steps_per_epoch = math.ceil(len(scenes) / settings.batch_size / accelerator.num_processes)
        self.model = checkpoint.model.to(accelerator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.averaged = replace(checkpoint, model=copy.deepcopy(self.model))
        optimizer = torch.optim.AdamW(_weight_groups(self.model, settings), fused=True)
        self.objective, self.optimizer = accelerator.prepare(checkpoint.questioned(), optimizer)

    def run_epoch(self, epoch: int, progress: tqdm) -> float:
        accelerator, batch_size = self.accelerator, self.settings.batch_size
        keys = self.scenes.epoch_keys(epoch, self.steps_per_epoch * batch_size * accelerator.num_processes)
        own_keys = keys[accelerator.process_index :: accelerator.num_processes]
        torch.manual_seed(hash((self.settings.seed, epoch, accelerator.process_index)))
        loader = DataLoader(
            self.scenes,
            batch_size,
            sampler=own_keys,
            num_workers=self.workers,
            collate_fn=self.scenes.collate,
        )
        self.objective.train()
        total = torch.zeros((), device=accelerator.device)
        for step, batch in enumerate(loader, epoch * self.steps_per_epoch):
            total += self._step(step, send_to_device(batch, accelerator.device))
            progress.update()
        loss = float(accelerator.reduce(total, "mean")) / self.steps_per_epoch
        if not math.isfinite(loss):
            raise VqlaError(f"the loss became {loss} in epoch {epoch + 1}; train again with a lower learning rate")
        return loss

    def _step(self, step: int, batch: Any) -> torch.Tensor:
        steps = self.settings.epochs * self.steps_per_epoch
        decay = (1 - self.settings.final_rate) * (1 - math.cos(math.pi * step / steps)) / 2
        rate = min(1, (step + 1) / (WARM_UP_SHARE * steps)) * (1 - decay)
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak_lr"] * rate
        loss = self.objective(*batch)
        self.accelerator.backward(loss)
        self.accelerator.clip_grad_norm_(self.model.parameters(), LARGEST_GRADIENT_NORM)
        self.optimizer.step()
        self.optimizer.zero_grad()

        # The window starts short, so that the average soon forgets the untrained weights.
        window = max(1, min(self.settings.averaged_share * steps, step / 5))
        pairs = zip(self.averaged.model.state_dict().values(), self.model.state_dict().values(), strict=True)
        for average, current in pairs:
            if average.is_floating_point():
                average.lerp_(current, 1 / window)
        return loss.detach()

    def _parts(self) -> dict[str, Any]:
        parts = {"model": self.model, "averaged": self.averaged.model, "optimizer": self.optimizer}
        return parts | ({"scaler": self.accelerator.scaler} if self.accelerator.scaler else {})

    def state(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])


def _weight_groups(model: Model, settings: Settings) -> list[dict[str, Any]]:
    groups = defaultdict(list)
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            share = settings.pretrained_rate if name.startswith(model.pretrained_modules) else 1
            decay = settings.weight_decay if weight.ndim > 1 else 0.0
            groups[share * settings.learning_rate, decay].append(weight)
    return [{"params": weights, "peak_lr": rate, "weight_decay": decay} for (rate, decay), weights in groups.items()]
