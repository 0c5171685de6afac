"""What a model says about itself. Checkpoints and model files carry the same description."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from vqla.errors import VqlaError
from vqla.imaging.preprocessing import InputSpec

NOT_VISIBLE = "not-visible"


@dataclass(frozen=True)
class Question:
    text: str
    kind: str  # location, state, target, phase, step, organ, presence or tools
    subject: str | None = None  # the tool that it asks about
    synonyms: tuple[str, ...] = ()  # other names of the subject
    answers: tuple[str, ...] = ()  # those that it was trained on, and so may give
    has_box: bool = True
    absent: str = NOT_VISIBLE  # its answer when the subject is not in view, which has no box


@dataclass(frozen=True)
class Description:
    architecture: str
    input_spec: InputSpec
    questions: tuple[Question, ...]
    answers: tuple[str, ...]
    credits: str = ""
    scores: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> str:
        fields = asdict(self)
        return json.dumps({"picture": fields.pop("input_spec")} | fields)  # by the name of the input that it describes

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        questions = tuple(
            Question(**item | {"synonyms": tuple(item["synonyms"]), "answers": tuple(item["answers"])})
            for item in fields["questions"]
        )
        spec = InputSpec(**fields.pop("picture"))
        return cls(**fields | {"input_spec": spec, "questions": questions, "answers": tuple(fields["answers"])})


def check_format_version(path: Path, found: str | int, supported: int) -> None:
    if int(found) > supported:
        raise VqlaError(f"{path}: has format version {found}, and this vqla reads up to {supported}; upgrade vqla")
