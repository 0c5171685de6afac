"""What a model says about itself. Checkpoints and model files carry the same description."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from vqla.errors import VqlaError
from vqla.imaging.preprocessing import InputSpec

NOT_VISIBLE = "not-visible"
UNKNOWN_TOOL = "unknown"
YES, NO, NO_TOOLS = "yes", "no", "none"
QUADRANTS = ("left-top", "right-top", "left-bottom", "right-bottom")
OVERLAY_STRIDE = 16  # pixels of the input for each cell of that output
STAGE_KINDS = ("phase", "step")
DETECTIONS = 10  # rows of that output
FIRST_CLASS_COLUMN = 7  # of a detection, after its box, its tip and its score


@dataclass(frozen=True)
class Question:
    text: str
    kind: str  # location, state, target, phase, step, organ, presence or tools
    subject: str | None = None  # the tool or the anatomy that it asks about
    synonyms: tuple[str, ...] = ()  # other names of the subject
    answers: tuple[str, ...] = ()  # those that it was trained on, and so may give
    has_box: bool = True
    absent: str = NOT_VISIBLE  # its answer when the subject is not in view, which has no box
    is_anatomy: bool = False
    from_box: bool = False  # in its labels, the answer is the quadrant of the box's centre
    reliable: bool = True  # false if it did not beat the blind baseline on held-out operations

    @property
    def present_answers(self) -> tuple[str, ...]:
        return tuple(answer for answer in self.answers if answer != self.absent)


@dataclass(frozen=True)
class Detector:
    """How to read the `detections` of a model that lists instruments."""

    classes: tuple[str, ...]
    tip_classes: tuple[str, ...] = ()  # for the rest, the tip is the centre of the box
    other_surgery: dict[str, str] = field(default_factory=dict)  # classes that have no questions, and their model
    threshold: float = 0.5  # the score from which an instrument is listed
    naming_threshold: float = 0.0  # the class probability under which it is `unknown`
    other_surgery_threshold: float = 0.5  # the share of the instruments in view
    visible_scale: float = 1.0  # Platt scaling, from a tool being boxed rightly to its being in view at all
    visible_shift: float = 0.0
    quadrant_scale: float = 30.0  # logits, for a centre that lies a whole ROI from the middle

    @property
    def tools(self) -> tuple[str, ...]:
        return tuple(name for name in self.classes if name not in self.other_surgery)

    @property
    def other_surgery_hint(self) -> str:
        names = " or ".join(dict.fromkeys(self.other_surgery.values()))
        return f"these instruments are of another kind of surgery; use the {names} model"

    def is_attribute(self, question: Question) -> bool:
        """Whether each detection carries its own answer to it."""
        return question.subject in self.classes and question.kind != "presence" and not question.from_box


@dataclass(frozen=True)
class Workflow:
    """A hidden Markov model of the phases, in the order of the phase question's answers."""

    shares: list[float]  # of an operation's time
    rates: list[list[float]]  # changes a second, from each phase to each other
    tools: dict[str, list[float]]  # the probability that a tool is in view, in each phase
    image_weight: float = 1.0  # of the two kinds of evidence
    tool_weight: float = 0.5
    independent_s: float = 10.0  # frames that are nearer in time share their evidence


@dataclass(frozen=True)
class Description:
    architecture: str
    input_spec: InputSpec
    questions: tuple[Question, ...]
    answers: tuple[str, ...]
    credits: str = ""
    scores: dict[str, Any] = field(default_factory=dict)
    detector: Detector | None = None
    workflow: Workflow | None = None
    screens: bool = False  # it knows `not-surgery` and gives `overlay`, so it can judge what written video may show
    trained_on: tuple[str, ...] = ()  # short hashes of the videos' names

    @property
    def output_names(self) -> list[str]:
        return ["probabilities", "boxes", "signal", *["detections"] * bool(self.detector), *["overlay"] * self.screens]

    @property
    def detection_columns(self) -> int:
        if not self.detector:
            return 0
        attributes = filter(self.detector.is_attribute, self.questions)
        return FIRST_CLASS_COLUMN + len(self.detector.classes) + sum(len(it.present_answers) for it in attributes)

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
        if detector := fields.get("detector"):
            fields["detector"] = Detector(
                **detector | {key: tuple(detector[key]) for key in ("classes", "tip_classes")}
            )
        if workflow := fields.get("workflow"):
            fields["workflow"] = Workflow(**workflow)
        spec = InputSpec(**fields.pop("picture"))
        listed = {key: tuple(fields.get(key, ())) for key in ("answers", "trained_on")}
        return cls(**fields | listed | {"input_spec": spec, "questions": questions})


def check_format_version(path: Path, found: str | int, supported: int) -> None:
    if int(found) > supported:
        raise VqlaError(f"{path}: has format version {found}, and this vqla reads up to {supported}; upgrade vqla")
