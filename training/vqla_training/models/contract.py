"""The two steps that every model has. Training, scoring and export know nothing else about a model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn

from vqla.picture import PictureSpec
from vqla_training.data.batches import Targets

PAD_TOKEN = 0
QUESTION_TOKENS = 25
INT8_LEVELS = 64  # of an exported weight on either side of zero, as in ONNX Runtime's reduced range


@dataclass(frozen=True)
class Vocabulary:
    """The sizes that a model takes from its data."""

    tokens: int
    answers: int
    not_visible: int | None  # that answer's number, if it is taught


class Prediction(NamedTuple):
    logits: Tensor  # [B, Q, A]
    boxes: Tensor  # [B, Q, 4], xyxy in 0..1
    details: Any = None  # whatever else the model's own loss needs


class Model(nn.Module, ABC):
    """Built as `Model(config, vocabulary, pretrained)`, where `config` is a dataclass like its presets."""

    presets: ClassVar[Mapping[str, Any]]
    pretrained_modules: ClassVar[tuple[str, ...]]
    heavy_modules: ClassVar[tuple[str, ...]]  # the submodules that do most of the work, and run in INT8 or FP16
    config: Any
    picture: PictureSpec

    @abstractmethod
    def encode_questions(self, tokens: Tensor) -> Tensor:
        """[Q, QUESTION_TOKENS] -> [Q, E]. Runs once, at export."""

    @abstractmethod
    def forward(self, frames: Tensor, encoded: Tensor, allowed: Tensor) -> Prediction:
        """Normalised frames [B, 3, h, w] and encoded questions [Q, E]. Each frame's work is done once.

        `allowed` [Q, A] is added to the logits: 0 for the answers that a question was taught.
        """

    @abstractmethod
    def loss(self, prediction: Prediction, targets: Targets) -> Tensor: ...

    def heavy_layers(self) -> list[nn.Module]:
        return [layer for name in self.heavy_modules for layer in self.get_submodule(name).modules()]

    def folded(self) -> AbstractContextManager[None]:
        """Within this block the model may use merged weights that give the same outputs faster."""
        return nullcontext()
