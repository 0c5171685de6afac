"""A training run from start to end: its stages, its epochs, and the files that they leave."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from accelerate.utils import set_seed
from tqdm import tqdm

from vqla.errors import VqlaError
from vqla.model import bundled
from vqla_training.checkpoint import Checkpoint, read_config, read_description
from vqla_training.data.labels import Dataset
from vqla_training.data.not_surgery import read_photographs
from vqla_training.data.questions import trainable_questions
from vqla_training.models import ARCHITECTURES
from vqla_training.models.feature_cache import FeatureCache, weights_hash
from vqla_training.models.tokens import tokenize
from vqla_training.train.post_fit import post_fit
from vqla_training.train.run_folder import RunFolder, Start, frames_hash, run_identity
from vqla_training.train.settings import Settings
from vqla_training.train.trainer import Trainer
from vqla_training.train.validation import Validation


@dataclass(frozen=True)
class Resources:
    """What a run draws on, beside its data."""

    tokenizer: Path | None = None
    workers: int = 0
    features: Path | None = None  # where frozen features are kept; by default, in the run's folder
    start_from: str | None = None  # a checkpoint, or a bundled model's name, whose weights the run starts with
    backgrounds: Dataset | None = None  # other surgery, whose tool-free parts augmentation puts behind the tools
    not_surgery: Path | None = None  # a folder of images, from which the model learns that status
    first_stage: Path | None = None  # its checkpoint, if that is already trained


def _sized_like(start_from: str, settings: Settings) -> Settings:
    """Weights fit only the sizes that they were trained at, so those replace the preset's."""
    path = bundled.resolve(start_from, bundled.CHECKPOINT)
    if (architecture := read_description(path).architecture) != settings.model:
        raise VqlaError(f"{path}: is a {architecture}, not a {settings.model}; add --model {architecture}")
    return settings.changed({"config": read_config(path).uncalibrated().model_dump() | settings.config})


def train(
    dataset: Dataset,
    settings: Settings,
    folder: RunFolder,
    start: Start = "new",
    resources: Resources = Resources(),
) -> None:
    """Train a model, leaving the chosen epoch's checkpoint in `folder`."""
    accelerator = Accelerator(mixed_precision=settings.precision)
    folder.check(start)
    resources = replace(resources, features=resources.features or folder.features)
    if resources.not_surgery and not ARCHITECTURES[settings.model].model.post_fit_modules:
        raise VqlaError(f"{settings.model} cannot learn not-surgery; leave out --not-surgery")
    photographs = read_photographs(resources.not_surgery) if resources.not_surgery else []
    if resources.start_from:
        settings = _sized_like(resources.start_from, settings)
    if settings.train_on_val:
        frames = dataset.split("train") + dataset.split("val")
        dataset = replace(dataset, frames=[replace(frame, split="train") for frame in frames])
    if (earlier := settings.first_stage()) and not resources.first_stage:
        accelerator.print(f"{settings.model} takes its prompts from {earlier.model}, which is trained first.")
        stage = RunFolder(folder.path / "first-stage")
        train(dataset, earlier, stage, start, replace(resources, start_from=None))
        resources = replace(resources, first_stage=stage.checkpoint)

    run = _Run(accelerator, dataset, settings, folder, start, resources)
    run.go_through_epochs()
    if accelerator.is_main_process and run.trainer.model.post_fit_modules:
        post_fit(folder.checkpoint, run.validation, [run.trainer.scenes.scenes, run.trainer.backgrounds], photographs)
    accelerator.print(f"Wrote {folder.checkpoint}")
    accelerator.wait_for_everyone()
    accelerator.end_training()


class _Run:
    """One model's epochs, from where its folder left off."""

    def __init__(
        self,
        accelerator: Accelerator,
        dataset: Dataset,
        settings: Settings,
        folder: RunFolder,
        start: Start,
        resources: Resources,
    ) -> None:
        self._accelerator, self._epochs, self._folder = accelerator, settings.epochs, folder
        first_stage = resources.first_stage and Checkpoint.load(resources.first_stage).model
        questions = trainable_questions(dataset, settings.protocol == "paper")
        text = tokenize([question.text for question in questions], resources.tokenizer)
        self._identity = run_identity(settings, dataset, text, accelerator.num_processes) | {
            "first stage": first_stage and weights_hash(first_stage),
            "backgrounds": resources.backgrounds and frames_hash(resources.backgrounds.split("train")),
        }
        state = folder.load_state(self._identity) if start == "resume" else None

        set_seed(settings.seed)
        is_fresh = state is None and not resources.start_from
        checkpoint = Checkpoint.untrained(settings.model, settings.architecture_config(), questions, text, is_fresh)
        checkpoint = replace(checkpoint, description=replace(checkpoint.description, credits=settings.credits))
        if state is not None:
            checkpoint.model.load_state_dict(state["model"])
        elif resources.start_from:
            checkpoint.start_from(resources.start_from)
        if first_stage:
            checkpoint.model.take_first_stage(first_stage)

        features = FeatureCache.of(resources.features, checkpoint.training_wrapper().to(accelerator.device))
        self.trainer = Trainer(
            accelerator, checkpoint, dataset, settings, resources.workers, features, resources.backgrounds
        )
        self.validation = Validation(dataset, checkpoint.description, settings.protocol != "paper", features)
        self._history: list[dict[str, Any]] = []
        if state is not None:
            self.trainer.load_state(state)
            self._history = state["history"]

    def go_through_epochs(self) -> None:
        accelerator, steps, done = self._accelerator, self.trainer.steps_per_epoch, len(self._history)
        accelerator.print(self.validation.plan)
        accelerator.wait_for_everyone()  # all have looked at the folder before it changes
        if accelerator.is_main_process:
            # The state is saved first, so a kill may have come before the files that follow from it.
            self._publish() if done else self._folder.clear()
        hidden = None if accelerator.is_main_process else True
        with tqdm(total=self._epochs * steps, initial=done * steps, unit="step", disable=hidden) as progress:
            for epoch in range(done, self._epochs):
                started = time.perf_counter()
                loss = self.trainer.run_epoch(epoch, progress)
                if accelerator.is_main_process:
                    entry = {"epoch": epoch + 1, "loss": loss}
                    entry |= self.validation.score_epoch(self.trainer.averaged, self._history)
                    self._record(entry | {"seconds": round(time.perf_counter() - started, 2)})
                    validation_score = "" if entry["merit"] is None else f", val {entry['merit']:.3f}"
                    progress.write(f"epoch {epoch + 1}/{self._epochs}: loss {loss:.3f}{validation_score}")

    def _record(self, entry: dict[str, Any]) -> None:
        self._history.append(entry)
        self._folder.save_state(self.trainer.state() | {"identity": self._identity, "history": self._history})
        self._publish()

    def _publish(self) -> None:
        last, averaged = self._history[-1], self.trainer.averaged
        if last["chosen"]:
            described = replace(averaged.description, scores={"val": last["val"]} if last["val"] else {})
            replace(averaged, description=described).save(self._folder.checkpoint)
        self._folder.save_log(self._history)
