"""A training run from start to end: its stages, and the files that they leave."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from accelerate import Accelerator
from accelerate.utils import set_seed

from vqla._util.files import sole_writer
from vqla.errors import VqlaError
from vqla_training.checkpoint import Checkpoint
from vqla_training.data.labels import Dataset
from vqla_training.data.merging import merge, with_more_val
from vqla_training.data.not_surgery import read_photographs
from vqla_training.data.provenance import mark_of
from vqla_training.data.questions import detector_for, trainable_questions
from vqla_training.data.views import ScopeView, read_views
from vqla_training.models import ARCHITECTURES
from vqla_training.models.feature_cache import FeatureCache, weights_hash
from vqla_training.models.tokens import tokenize
from vqla_training.train.epochs import Epochs
from vqla_training.train.fine_tuning import in_terms_of, with_classes_of, with_those_of
from vqla_training.train.post_fit import calibrated, for_surgery, with_workflow
from vqla_training.train.run_folder import RunFolder, Start, frames_hash, run_identity
from vqla_training.train.screening import with_screening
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
    views: Path | None = None  # a folder with a views.csv, of real frames inside and outside the body
    first_stage: Path | None = None  # its checkpoint, if that is already trained


def _sized_like(source: Checkpoint, start_from: str, settings: Settings) -> Settings:
    """Weights fit only the sizes that they were trained at, so those replace the preset's."""
    if (architecture := source.description.architecture) != settings.model:
        raise VqlaError(f"{start_from}: is a {architecture}, not a {settings.model}; add --model {architecture}")
    return settings.changed({"config": source.model.config.model_dump() | settings.config})


def train(
    data: Dataset | Sequence[Dataset],
    settings: Settings,
    folder: RunFolder,
    start: Start = "new",
    resources: Resources = Resources(),
) -> None:
    """Train a model, leaving the chosen epoch's checkpoint in `folder`."""
    accelerator = Accelerator(mixed_precision=settings.precision)
    folder.check(start)
    with sole_writer(folder.path) if accelerator.is_main_process else nullcontext():
        _train(accelerator, data, settings, folder, start, resources)


def _train(
    accelerator: Accelerator,
    data: Dataset | Sequence[Dataset],
    settings: Settings,
    folder: RunFolder,
    start: Start,
    resources: Resources,
) -> None:
    resources = replace(resources, features=resources.features or folder.features)
    if resources.not_surgery and not ARCHITECTURES[settings.model].model.post_fit_modules:
        raise VqlaError(f"{settings.model} cannot learn not-surgery; leave out --not-surgery")
    if resources.views and not resources.not_surgery:
        raise VqlaError("a few real views are too little to learn not-surgery from; add --not-surgery")
    photographs = read_photographs(resources.not_surgery) if resources.not_surgery else []
    source = Checkpoint.load(resources.start_from) if resources.start_from else None
    if source:
        settings = _sized_like(source, str(resources.start_from), settings)
    dataset = merge(
        with_more_val([data] if isinstance(data, Dataset) else data, settings.val_share), settings.surgeries
    )
    if source and settings.protocol != "paper":
        dataset = in_terms_of(dataset, source.description)
    if settings.train_on_val:
        dataset = dataset.with_val_in_train()
    if (earlier := settings.first_stage()) and not resources.first_stage:
        accelerator.print(f"{settings.model} takes its prompts from {earlier.model}, which is trained first.")
        stage = RunFolder(folder.path / "first-stage")
        train(data, earlier, stage, start, replace(resources, start_from=None))
        resources = replace(resources, first_stage=stage.checkpoint)

    epochs = _epochs(accelerator, dataset, settings, folder, start, resources, photographs, source)
    views = read_views(resources.views, epochs.trainer.model.input_spec) if resources.views else []
    for surgery in settings.surgeries if accelerator.is_main_process and start != "resume" else ():
        folder.of_specialist(surgery).clear()  # or else this run, once resumed, would take up an earlier one's
    epochs.run()
    surgeries, can_calibrate = list(settings.surgeries), epochs.validation.is_large
    if epochs.trainer.model.post_fit_modules and settings.specialist_epochs:
        for surgery in surgeries:
            accelerator.wait_for_everyone()
            epochs = _specialist_epochs(accelerator, surgery, dataset, settings, folder, start, resources, photographs)
            epochs.run()
            _post_fit(epochs, dataset, views, {surgery: folder.of_surgery(surgery)}, can_calibrate)
    elif epochs.trainer.model.post_fit_modules:
        _post_fit(epochs, dataset, views, {it: folder.of_surgery(it) for it in surgeries}, can_calibrate)
    accelerator.print(f"Wrote {folder.checkpoint}")
    accelerator.wait_for_everyone()
    accelerator.end_training()


def _epochs(
    accelerator: Accelerator,
    dataset: Dataset,
    settings: Settings,
    folder: RunFolder,
    start: Start,
    resources: Resources,
    photographs: Sequence[np.ndarray],
    source: Checkpoint | None,
) -> Epochs:
    first_stage = resources.first_stage and Checkpoint.load(resources.first_stage).model
    trained_on = dataset.with_val_in_train() if settings.held_out_share < 1 else dataset
    questions = trainable_questions(trained_on, as_in_papers := settings.protocol == "paper")
    detector = None if as_in_papers else detector_for(questions, trained_on)
    inherited = source.description if source and not as_in_papers else None
    if inherited:
        questions = with_those_of(inherited, questions)
        detector = with_classes_of(inherited, detector, questions)
    text = tokenize([question.text for question in questions], resources.tokenizer)
    identity = run_identity(settings, dataset, text, accelerator.num_processes) | {
        "first stage": first_stage and weights_hash(first_stage),
        "backgrounds": resources.backgrounds and frames_hash(resources.backgrounds.split("train")),
    }
    state = folder.load_state(identity) if start == "resume" else None

    set_seed(settings.seed)
    is_fresh = state is None and not resources.start_from
    checkpoint = Checkpoint.untrained(
        settings.model, settings.architecture_config(), questions, text, is_fresh, detector
    )
    marks = {*map(mark_of, trained_on.split("train")), *(source.description.trained_on if source else ())}
    credits = " ".join(dict.fromkeys(filter(None, [source.description.credits if source else "", settings.credits])))
    checkpoint = checkpoint.described(credits=credits, trained_on=tuple(sorted(marks)))
    if inherited and all(it in questions for it in inherited.questions if it.kind == "phase"):
        checkpoint = checkpoint.described(workflow=inherited.workflow)
    if inherited and (keeps_ood := checkpoint.model.post_fit_modules) and not photographs:
        # The test for `not-surgery` reads the backbone, so neither may change.
        checkpoint = checkpoint.described(screens=inherited.screens and bool(detector))
        for name in (*checkpoint.model.pretrained_modules, *keeps_ood):
            checkpoint.model.get_submodule(name).requires_grad_(False)
    if state is not None:
        checkpoint.model.load_state_dict(state["model"])
    elif source:
        checkpoint.start_from(source)
    if first_stage:
        checkpoint.model.take_first_stage(first_stage)

    features = FeatureCache.of(resources.features, checkpoint.training_wrapper().to(accelerator.device))
    trainer = Trainer(
        accelerator,
        checkpoint,
        dataset,
        settings,
        resources.workers,
        features,
        resources.backgrounds,
        photographs,
        source if inherited else None,
    )
    validation = Validation(
        dataset,
        checkpoint.description,
        not as_in_papers and settings.held_out_share == 1,
        features,
        settings.best_epoch,
    )
    with_workflow(checkpoint, dataset)  # a fault in that table shows now, not after the last epoch
    return Epochs(trainer, validation, folder, identity, state)


def _post_fit(
    epochs: Epochs, dataset: Dataset, views: Sequence[ScopeView], surgeries: dict[str, Path], can_calibrate: bool
) -> None:
    """It starts from nothing each time, so a resumed run ends as an unbroken one does."""
    if not epochs.trainer.accelerator.is_main_process:
        return
    folder = epochs.folder
    final = with_screening(Checkpoint.load(folder.checkpoint), epochs.trainer, views)
    held_out = Checkpoint.load(folder.held_out) if folder.held_out.exists() else final
    if not surgeries:
        final = with_workflow(final, dataset)
        final = calibrated(final, held_out, dataset) if can_calibrate else final
    final.save(folder.checkpoint)
    for surgery, path in surgeries.items():
        own, data = with_workflow(for_surgery(final, dataset, surgery), dataset), dataset.of_surgery(surgery)
        if can_calibrate and data.split("val"):
            own = calibrated(own, for_surgery(held_out, dataset, surgery), data)
        kept = [it for it in own.description.questions if it.reliable or not it.is_anatomy]
        own.with_questions(kept, own.description.detector).save(path)
        print(f"Wrote {path}")


def _specialist_epochs(
    accelerator: Accelerator,
    surgery: str,
    dataset: Dataset,
    settings: Settings,
    folder: RunFolder,
    start: Start,
    resources: Resources,
    photographs: Sequence[np.ndarray],
) -> Epochs:
    """The run's checkpoint trains on, with one kind's questions, and mostly on that kind's frames."""
    settings = settings.changed({"epochs": settings.specialist_epochs, "specialist_epochs": 0})
    own_folder = folder.of_specialist(surgery)
    own_folder.check(start)
    set_seed(settings.seed)
    checkpoint = for_surgery(Checkpoint.load(folder.checkpoint), dataset, surgery)
    identity = run_identity(settings, dataset, checkpoint.text, accelerator.num_processes)
    if state := own_folder.load_state(identity) if start == "resume" else None:
        checkpoint.model.load_state_dict(state["model"])
    trainer = Trainer(
        accelerator,
        checkpoint,
        dataset,
        settings,
        resources.workers,
        None,
        resources.backgrounds,
        photographs,
        speciality=surgery,
    )
    validation = Validation(dataset.of_surgery(surgery), checkpoint.description, False, None)
    return Epochs(trainer, validation, own_folder, identity, state)
