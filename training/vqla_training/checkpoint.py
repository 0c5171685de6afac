"""Checkpoints: safetensors files that describe themselves."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from vqla._util.files import atomic_path
from vqla._util.text import first_line
from vqla.errors import VqlaError
from vqla.model import bundled
from vqla.model.metadata import Description, Detector, Question, check_format_version
from vqla_training.data.formats.collector import TEMPLATES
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
        detector: Detector | None = None,
    ) -> Self:
        model_class, answers = ARCHITECTURES[architecture].model, all_answers(questions)
        detector = (
            replace(detector, **config.detector_settings()) if detector and model_class.lists_instruments else None
        )
        model = model_class(config, TaskSpec(questions, answers, text.tokens, text.vocabulary, detector), pretrained)
        return cls(model, Description(architecture, model.input_spec, questions, answers, detector=detector), text)

    @classmethod
    def load(cls, name_or_path: str | Path, changes: dict[str, Any] | None = None) -> Self:
        """`changes` are to its config."""
        path = bundled.resolve(name_or_path, bundled.CHECKPOINT)
        description = read_description(path)
        if description.architecture not in ARCHITECTURES:
            raise VqlaError(f"{path}: is a {description.architecture}; install the package that adds that architecture")
        with _opened(path) as file:
            metadata, weights = file.metadata(), {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            architecture, stored = ARCHITECTURES[description.architecture], json.loads(metadata["vqla.config"])
            if metadata["vqla.checkpoint_version"] == "1":
                weights = {_renamed(key): weight for key, weight in weights.items()}
                architecture.model.from_version_1(stored, weights)
            config = architecture.presets["full"].changed(stored | (changes or {}))
            text = TokenizedQuestions(**json.loads(metadata["vqla.text"]))
            empty = cls.untrained(
                description.architecture, config, description.questions, text, False, description.detector
            )
            empty.model.load_state_dict(weights)
        return cls(empty.model.eval(), replace(description, detector=empty.description.detector), text)

    @property
    def task(self) -> TaskSpec:
        described, text = self.description, self.text
        return TaskSpec(described.questions, described.answers, text.tokens, text.vocabulary, described.detector)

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

    def with_config(self, changes: Mapping[str, Any]) -> Self:
        described = self.description
        return self._rebuilt(self.model.config.changed(changes), described.questions, described.detector)

    def with_questions(self, questions: Sequence[Question], detector: Detector | None) -> Self:
        """Some of its own."""
        return self._rebuilt(self.model.config, questions, detector)

    def _rebuilt(self, config: ModelConfig, questions: Sequence[Question], detector: Detector | None) -> Self:
        tokens = {it.text: row for it, row in zip(self.description.questions, self.text.tokens, strict=True)}
        text = replace(self.text, tokens=[tokens[question.text] for question in questions])
        other = self.untrained(self.description.architecture, config, tuple(questions), text, False, detector)
        other.start_from(self)
        other.model.eval()
        kept = {
            name: getattr(self.description, name) for name in ("credits", "scores", "workflow", "screens", "trained_on")
        }
        return replace(other, description=replace(other.description, **kept))

    def start_from(self, source: "Checkpoint") -> None:
        """Take another's weights. Those of a class, an answer or a word go to the one of the same name."""
        theirs, own = source.model.state_dict(), self.model.state_dict()
        their_axes = source.model.named_axes(source.task)
        for key, (axis, names) in self.model.named_axes(self.task).items():
            places = {name: place for place, name in enumerate(their_axes[key][1])}
            rows, weight = theirs[key].movedim(axis, 0), own[key].clone()
            for place, name in enumerate(names):
                if name in places and rows.shape[1:] == weight.movedim(axis, 0).shape[1:]:
                    weight.movedim(axis, 0)[place] = rows[places[name]]
            theirs[key] = weight
        fitting = {key: weight for key, weight in theirs.items() if key in own and weight.shape == own[key].shape}
        if unfit := [key for key in own if key.startswith(self.model.pretrained_modules) and key not in fitting]:
            raise VqlaError(f"the checkpoint has no {unfit[0]} of this shape; start from the same model and preset")
        self.model.load_state_dict(fitting, strict=False)

    def described(self, **changes: Any) -> Self:
        return replace(self, description=replace(self.description, **changes))

    def training_wrapper(self) -> TrainingWrapper:
        return TrainingWrapper(self.model, self.description, self.text.tokens)


def read_description(path: Path) -> Description:
    with _opened(path) as file:
        description = Description.from_json(file.metadata()["vqla.description"])
        if file.metadata()["vqla.checkpoint_version"] == "1":
            return _with_detector(description, json.loads(file.metadata()["vqla.config"]))
        return description


def _with_detector(description: Description, config: dict[str, Any]) -> Description:
    """Version 1 does not say whose boxes are the tools' own, but those are the sets with generated questions."""
    located = [it for it in description.questions if it.kind == "location"]
    generated = all(it.has_box and it.text == TEMPLATES["location"].format(it.subject) for it in located)
    if not (located and generated and ARCHITECTURES[description.architecture].model.lists_instruments):
        return description
    questions = tuple(replace(it, from_box=it in located) for it in description.questions)
    detector = Detector(tuple(str(it.subject) for it in located), threshold=config.get("least_chance", 0.5))
    return replace(description, questions=questions, detector=detector)


def _renamed(key: str) -> str:
    return next((new + key.removeprefix(old) for old, new in VERSION_1_KEYS.items() if key.startswith(old)), key)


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
