"""Trains and scores what the tables need, each thing once, and keeps it so that a killed command goes on."""

import json
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import torch
from accelerate import PartialState

from vqla._util.files import atomic_path
from vqla.errors import VqlaError
from vqla_training.checkpoint import Checkpoint
from vqla_training.data.corruptions import CORRUPTIONS, LEVELS
from vqla_training.data.labels import Dataset
from vqla_training.data.splits import folds
from vqla_training.evaluation.scoring import corrupted_scenes, evaluate, open_model, score_scenes
from vqla_training.experiments.plan import name_of
from vqla_training.models.wrappers import InferenceWrapper
from vqla_training.train.run import Resources, train
from vqla_training.train.run_folder import RunFolder, frames_hash
from vqla_training.train.settings import Settings

TIMED_FRAMES = 9


class Study:
    def __init__(self, folder: Path, dataset: Dataset, common: Settings, resources: Resources, fold_count: int) -> None:
        self.folder, self.dataset, self.common, self.fold_count = folder, dataset, common, fold_count
        self._resources = replace(resources, features=resources.features or folder / "features")
        self.split = reported_split(dataset)
        dataset.required_split("train"), dataset.required_split(self.split)
        identity = common.model_dump() | {"data": frames_hash(dataset.frames), "tokenizer": str(resources.tokenizer)}
        kept = self._kept("study", lambda: identity)
        if changed := [
            name for name, value in json.loads(json.dumps(identity)).items() if kept.get(name, value) != value
        ]:
            raise VqlaError(f"{folder}: holds experiments with other {', '.join(changed)}; choose another with -o")

    def scores(self, settings: Settings, fold: int | None = None, external: Dataset | None = None) -> dict[str, Any]:
        own = self._data(fold)
        data, split = (external, reported_split(external)) if external else (own, "val" if fold else self.split)

        def measure() -> dict[str, Any]:
            model = open_model(str(self._trained(settings, fold).checkpoint), features=self._resources.features)
            return evaluate(model, data, split, trained_on=own)

        where = f"external {frames_hash(external.frames)[:16]}" if external else split
        return self._kept(f"{self._name(settings, fold)} on {where}", measure)

    def costs(self, settings: Settings) -> dict[str, float]:
        def measure() -> dict[str, float]:
            stages = [self._trained(stage) for stage in (settings, settings.first_stage()) if stage]
            epochs = [json.loads(line) for stage in stages for line in stage.log.read_text().splitlines()]
            checkpoint = Checkpoint.load(stages[0].checkpoint)
            return {
                "parameters_m": sum(weight.numel() for weight in checkpoint.model.parameters()) / 1e6,
                "training_min": sum(epoch["seconds"] for epoch in epochs) / 60,
                "answer_ms": _answer_ms(checkpoint),
            }

        return self._kept(f"{self._name(settings, None)} costs", measure)

    def corrupted(self, variants: Sequence[Settings]) -> Iterator[tuple[Settings, str, int, dict[str, Any]]]:
        """Models that share an image size or a backbone share each corruption's images or features."""
        frames = self.dataset.split(self.split)
        for name, level in product(CORRUPTIONS, LEVELS):
            scenes = cache(partial(corrupted_scenes, frames, name=name, level=level))
            with tempfile.TemporaryDirectory(dir=self.folder) as features:
                for settings in variants:
                    measure = partial(self._score_on, settings, scenes, Path(features))
                    yield settings, name, level, self._kept(f"{self._name(settings, None)} on {name} {level}", measure)

    def _score_on(self, settings: Settings, scenes: Callable, features: Path) -> dict[str, Any]:
        model = open_model(str(self._trained(settings).checkpoint), features=features)
        return score_scenes(model, scenes(model.description.input_spec), self.dataset)["all"]

    def _data(self, fold: int | None) -> Dataset:
        return folds(self.dataset, self.fold_count)[fold - 1] if fold else self.dataset

    def _name(self, settings: Settings, fold: int | None) -> str:
        return name_of(settings) + (f" fold {fold} of {self.fold_count}" if fold else "")

    def _trained(self, settings: Settings, fold: int | None = None) -> RunFolder:
        run = RunFolder(self.folder / "runs" / _file_name(self._name(settings, fold)))
        if run.state.exists() or not run.checkpoint.exists():
            earlier = settings.first_stage()
            resources = replace(
                self._resources, first_stage=self._trained(earlier, fold).checkpoint if earlier else None
            )
            print(f"Training {self._name(settings, fold)}", flush=True)
            data = self._data(fold)
            # The frames that are reported cannot choose its epoch, except by the authors' protocol.
            chooses = data.split("val" if fold else self.split) if settings.best_epoch else []
            frames = data.split("train") + [replace(frame, split="val") for frame in chooses]
            train(replace(data, frames=frames), settings, run, "resume", resources)
            run.state.unlink()  # which marks the run as finished, and is three times the checkpoint's size
        return run

    def _kept(self, name: str, measure: Callable[[], Any]) -> Any:
        path = self.folder / "scores" / f"{_file_name(name)}.json"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            text = json.dumps(measure())
            with atomic_path(path) as scratch:
                scratch.write_text(text)
        return json.loads(path.read_text())


def reported_split(dataset: Dataset) -> str:
    return "test" if dataset.split("test") else "val"


def _file_name(name: str) -> str:
    return re.sub(r"[^\w=.-]+", "_", name)


@torch.no_grad()
def _answer_ms(checkpoint: Checkpoint) -> float:
    """From a prepared image to one answer, in eager PyTorch."""
    device, spec = PartialState().device, checkpoint.description.input_spec
    inference = InferenceWrapper(checkpoint.training_wrapper().to(device))
    image = torch.randint(256, (spec.height, spec.width, 3), dtype=torch.uint8, device=device)
    times = []
    for _ in range(TIMED_FRAMES):
        started = time.perf_counter()
        inference(image, torch.zeros(1, dtype=torch.int32, device=device))[0].cpu()
        times.append(time.perf_counter() - started)
    return 1000 * median(times)
