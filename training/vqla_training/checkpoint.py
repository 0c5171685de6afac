"""Checkpoints: safetensors files that describe themselves."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from vqla._util.files import atomic_path
from vqla._util.text import first_line
from vqla.errors import VqlaError
from vqla.model import bundled
from vqla.model.metadata import Description, Question, check_format_version
from vqla_training.data.questions import all_answers
from vqla_training.models import ARCHITECTURES
from vqla_training.models.contract import Model, ModelConfig, TaskSpec
from vqla_training.models.tokens import TokenizedQuestions
from vqla_training.models.wrappers import TrainingWrapper

FORMAT_VERSION = 2
# The starts of version 1's keys, and what they are now. The first that fits applies.
VERSION_1_KEYS = {
    "trunk.fine.": "encoder.p4.",
    "trunk.coarse.": "encoder.p5.",
    "trunk.cues.": "encoder.ood_hidden.",
    "trunk.": "encoder.",
    "places.": "head.",
    "is_surgery.": "ood_output.",
    "read_company.": "read_cooccurrence.",
    "sight.": "image_encoder.",
}


@dataclass(frozen=True)
class Checkpoint:
    model: Model
    description: Description
    text: TokenizedQuestions

    @classmethod
    def untrained(
        cls,
        architecture: str,
        config: ModelConfig,
        questions: tuple[Question, ...],
        text: TokenizedQuestions,
        pretrained: bool,
    ) -> Self:
        answers = all_answers(questions)
        model = _build(architecture, config, questions, answers, text, pretrained)
        return cls(model, Description(architecture, model.input_spec, questions, answers), text)

    @classmethod
    def load(cls, name_or_path: str | Path, changes: dict[str, Any] | None = None) -> Self:
        """`changes` are to its config."""
        path = bundled.resolve(name_or_path, bundled.CHECKPOINT)
        with _opened(path) as file:
            metadata = file.metadata()
            description = Description.from_json(metadata["vqla.description"])
            text = TokenizedQuestions(**json.loads(metadata["vqla.text"]))
            name, questions, answers = description.architecture, description.questions, description.answers
            config = read_config(path).changed(changes or {})
            model = _build(name, config, questions, answers, text, pretrained=False)
            model.load_state_dict(_weights(file))
        return cls(model.eval(), description, text)

    def save(self, path: Path, half: bool = False) -> None:
        weights = {
            name: tensor.to("cpu", torch.float16 if half and _fits_fp16(name, tensor) else None).contiguous()
            for name, tensor in self.model.state_dict().items()
        }
        metadata = {
            "vqla.checkpoint_version": str(FORMAT_VERSION),
            "vqla.description": self.description.to_json(),
            "vqla.config": self.model.config.model_dump_json(),
            "vqla.text": json.dumps(asdict(self.text)),
        }
        with atomic_path(path) as scratch:
            scratch.touch()
            mode = scratch.stat().st_mode
            save_file(weights, scratch, metadata)
            scratch.chmod(mode)  # safetensors makes its files unreadable to other users

    def start_from(self, name_or_path: str) -> None:
        """Take another checkpoint's weights, but for those whose shapes follow from its questions and answers."""
        path, own = bundled.resolve(name_or_path, bundled.CHECKPOINT), self.model.state_dict()
        with _opened(path) as file:
            theirs = {key: it for key, it in _weights(file).items() if not key.startswith(self.model.post_fit_modules)}
        theirs = self.model.remap_classes(theirs, read_description(path).questions)
        fitting = {key: weight for key, weight in theirs.items() if key in own and weight.shape == own[key].shape}
        if unfit := [key for key in own if key.startswith(self.model.pretrained_modules) and key not in fitting]:
            raise VqlaError(f"{path}: has no {unfit[0]} of this shape; start from the same model and preset")
        self.model.load_state_dict(fitting, strict=False)

    def training_wrapper(self) -> TrainingWrapper:
        return TrainingWrapper(self.model, self.description, self.text.tokens)


def read_description(path: Path) -> Description:
    with _opened(path) as file:
        return Description.from_json(file.metadata()["vqla.description"])


def read_config(path: Path) -> ModelConfig:
    architecture = read_description(path).architecture
    with _opened(path) as file:
        return ARCHITECTURES[architecture].presets["full"].changed(json.loads(file.metadata()["vqla.config"]))


def _weights(file: Any) -> dict[str, torch.Tensor]:
    def renamed(key: str) -> str:
        return next((new + key.removeprefix(old) for old, new in VERSION_1_KEYS.items() if key.startswith(old)), key)

    return {renamed(key): file.get_tensor(key) for key in file.keys()}  # noqa: SIM118


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt") as file:
            check_format_version(path, (file.metadata() or {})["vqla.checkpoint_version"], FORMAT_VERSION)
            yield file
    except (SafetensorError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise VqlaError(
            f"{path}: not a whole vqla checkpoint ({first_line(error)}); give a file that vqla-train wrote"
        ) from None


def _fits_fp16(name: str, tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and "running_" not in name  # variances can be out of its range


def _build(
    architecture: str,
    config: ModelConfig,
    questions: tuple[Question, ...],
    answers: tuple[str, ...],
    text: TokenizedQuestions,
    pretrained: bool,
) -> Model:
    task = TaskSpec(questions, answers, text.tokens, len(text.vocabulary))
    return ARCHITECTURES[architecture].model(config, task, pretrained)
