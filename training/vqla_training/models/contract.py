"""The steps that every model has. Training, scoring and export know nothing else about a model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn

from vqla.description import Question
from vqla.picture import PictureSpec
from vqla_training.data.batches import Targets

PAD_TOKEN = 0
QUESTION_TOKENS = 25
INT8_LEVELS = 64  # of an exported weight on either side of zero, as in ONNX Runtime's reduced range


@dataclass(frozen=True)
class Syllabus:
    """What a model is taught."""

    questions: tuple[Question, ...]
    answers: tuple[str, ...]
    tokens: Sequence[Sequence[int]]  # a row for each question
    words: int  # the size of the tokenizer's vocabulary


class Prediction(NamedTuple):
    logits: Tensor  # [B, Q, A]
    boxes: Tensor  # [B, Q, 4], xyxy in 0..1
    details: Any = None  # whatever else the model's own loss needs
    surgery: Tensor | None = None  # logits [B], from a model that can tell surgery from other pictures


class Model(nn.Module, ABC):
    """Built as `Model(config, syllabus, pretrained)`. It does a question's own work once, and a frame's once."""

    pretrained_modules: ClassVar[tuple[str, ...]]
    heavy_modules: ClassVar[tuple[str, ...]]  # the submodules that do most of the work, and run in INT8 or FP16
    fitted_last: ClassVar[tuple[str, ...]] = ()  # the submodules that `finishing` fits, which no other run may reuse
    takes_pairs: ClassVar[bool] = False  # `answer` also takes other questions for each frame, as [B, Q, E]
    config: Any
    picture: PictureSpec
    why_not_exportable: str | None = None

    @abstractmethod
    def encode_questions(self, tokens: Tensor) -> Tensor:
        """[Q, QUESTION_TOKENS] -> [Q, E]. Runs once, at export."""

    @abstractmethod
    def see(self, frames: Tensor) -> Any:
        """The features of normalised frames [B, 3, h, w]."""

    @abstractmethod
    def answer(self, seen: Any, encoded: Tensor, allowed: Tensor) -> Prediction:
        """`allowed` [Q, A] is added to the logits: 0 for the answers that a question was taught."""

    @abstractmethod
    def loss(self, prediction: Prediction, targets: Targets) -> Tensor: ...

    def forward(self, frames: Tensor, encoded: Tensor, allowed: Tensor) -> Prediction:
        return self.answer(self.see(frames), encoded, allowed)

    def levels(self, samples: Tensor) -> tuple[Tensor, Tensor] | None:
        """A gain and an offset for each normalised frame, from a sample of its pixels, if the model wants them."""
        return None

    def frozen_sight(self) -> nn.Module | None:
        """The module that does all of `see`, if training leaves it unchanged, so that its features can be kept."""
        return None

    def adapted(self, weights: dict[str, Tensor], questions: Sequence[Question]) -> dict[str, Tensor]:
        """The weights of a model that was taught those questions, rearranged to suit this one's where they can be."""
        return weights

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
    presets: Mapping[str, Any]  # its configs: `full`, `compact` for two cores, and `tiny` for tests
    first_stage: str | None = None  # the architecture that is trained first, for `Model.take_first_stage`
