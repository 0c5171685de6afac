"""The steps that every model has. Training, scoring and export know nothing else about a model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import BaseModel
from torch import Tensor, nn

from vqla.imaging.preprocessing import InputSpec
from vqla.model.metadata import Detector, Question
from vqla_training.data.batches import Targets

PAD_TOKEN = 0
QUESTION_TOKENS = 25
OOD_CHANNELS = 64  # in the out-of-distribution head's hidden layer
INT8_LEVELS = 64  # of an exported weight on either side of zero, as in ONNX Runtime's reduced range


class ModelConfig(BaseModel, frozen=True, extra="forbid", serialize_by_alias=True):
    """An architecture's sizes and parts. Where a field has an alias, that is its key in recipes and checkpoints."""

    def changed(self, changes: Mapping[str, Any]) -> Self:
        return self.model_validate(self.model_dump() | dict(changes), strict=True)

    def uncalibrated(self) -> Self:
        """Without what was fitted to one run's weights."""
        return self

    def detector_settings(self) -> dict[str, Any]:
        """Fields of `Detector` that this config sets."""
        return {}


@dataclass(frozen=True)
class TaskSpec:
    """The questions and answers that a model is trained on."""

    questions: tuple[Question, ...]
    answers: tuple[str, ...]
    tokens: Sequence[Sequence[int]]  # a row for each question
    vocabulary: Sequence[str]
    detector: Detector | None = None  # for a model that lists instruments


class Prediction(NamedTuple):
    logits: Tensor  # [B, Q, A]
    boxes: Tensor  # [B, Q, 4], xyxy in 0..1
    details: Any = None  # whatever else the model's own loss needs
    surgery: Tensor | None = None  # logits [B], from a model that can tell surgery from other images
    detections: Tensor | None = None  # [B, DETECTIONS, columns], outside training, if the task has a detector
    overlay: Tensor | None = None  # logits [B, h / 16, w / 16] of panels and insets, likewise


class Model(nn.Module, ABC):
    """Built as `Model(config, task, pretrained)`. It does a question's own work once, and a frame's once."""

    pretrained_modules: ClassVar[tuple[str, ...]]
    heavy_modules: ClassVar[tuple[str, ...]]  # the submodules that do most of the work, and run in INT8 or FP16
    post_fit_modules: ClassVar[tuple[str, ...]] = ()  # fitted to one run's final weights, after its last epoch
    takes_pairs: ClassVar[bool] = False  # `answer` also takes other questions for each frame, as [B, Q, E]
    lists_instruments: ClassVar[bool] = False
    config: Any
    input_spec: InputSpec
    why_not_exportable: str | None = None

    @abstractmethod
    def encode_questions(self, tokens: Tensor) -> Tensor:
        """[Q, QUESTION_TOKENS] -> [Q, E]. Runs once, at export."""

    @abstractmethod
    def encode_image(self, frames: Tensor) -> Any:
        """The features of normalised frames [B, 3, h, w]."""

    @abstractmethod
    def answer(self, features: Any, encoded: Tensor, allowed: Tensor) -> Prediction:
        """`allowed` [Q, A] is added to the logits: 0 for the answers that a question was trained on."""

    @abstractmethod
    def loss(self, prediction: Prediction, targets: Targets) -> Tensor: ...

    def forward(self, frames: Tensor, encoded: Tensor, allowed: Tensor) -> Prediction:
        return self.answer(self.encode_image(frames), encoded, allowed)

    def photometric_normalisation(self, samples: Tensor) -> tuple[Tensor, Tensor] | None:
        """A gain and an offset for each normalised frame, from a sample of its pixels."""
        return None

    def frozen_image_encoder(self) -> nn.Module | None:
        """The module that does all of `encode_image`, if it is frozen, so that its features can be cached."""
        return None

    @classmethod
    def named_axes(cls, task: TaskSpec) -> dict[str, tuple[int, Sequence[object]]]:
        """For the weights whose shapes follow from the task: an axis, and a name for each place along it."""
        return {}

    @classmethod
    def from_version_1(cls, config: dict[str, Any], weights: dict[str, Tensor]) -> None:
        """Bring the config and the weights of a version 1 checkpoint up to date, in place."""

    def ood_features(self, features: Any) -> Tensor:
        """[B, cells, C]: the part of `encode_image`'s result that tells surgery from other images."""
        raise NotImplementedError

    def set_ood_head(self, hidden: nn.Linear, output: nn.Linear) -> None:
        """`hidden` reads each cell of `ood_features`; `output` reads the mean of its ReLUs."""
        raise NotImplementedError

    def take_first_stage(self, trained: "Model") -> None:
        """For an architecture that has one."""
        raise NotImplementedError

    def heavy_layers(self) -> list[nn.Module]:
        within = tuple(f"{name}." for name in self.heavy_modules)
        return [layer for name, layer in self.named_modules() if f"{name}.".startswith(within)]

    def folded(self) -> AbstractContextManager[Any]:
        """Within this block the model may use merged weights that give the same outputs faster."""
        return nullcontext()


@dataclass(frozen=True)
class Architecture:
    model: Any  # a subclass of Model
    presets: Mapping[str, ModelConfig]  # its configs: `full`, `compact` for two cores, and `tiny` for tests
    first_stage: str | None = None  # the architecture that is trained first, for `Model.take_first_stage`
    second_stage_fields: tuple[str, ...] = ()  # of its config, which the first stage does not share
