"""Runs a model over labelled frames, for scoring."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from accelerate import PartialState
from tqdm import tqdm

from vqla import Engine, VqlaError
from vqla._util.files import atomic_path
from vqla.backends import is_checkpoint
from vqla.imaging.preprocessing import InputSpec
from vqla.model.instruments import SCORE, Instrument
from vqla.model.metadata import FIRST_CLASS_COLUMN, NOT_VISIBLE, Description, Question
from vqla.model.reading import ResultReader
from vqla.model.results import Outputs, check_finite, choose_answers
from vqla_training.checkpoint import Checkpoint
from vqla_training.data.corruptions import corrupt
from vqla_training.data.labels import Dataset, LabelledFrame, plain_name
from vqla_training.data.provenance import already_seen
from vqla_training.data.questions import trainable_questions
from vqla_training.data.scenes import Scene, load_scenes
from vqla_training.data.synonyms import with_names_of
from vqla_training.evaluation.detection import candidates, score_detections
from vqla_training.evaluation.metrics import Reply, Truth, blind_replies, score
from vqla_training.evaluation.phase import filtered, phase_sequences
from vqla_training.evaluation.queries import score_queries
from vqla_training.models.feature_cache import FeatureCache
from vqla_training.models.wrappers import InferenceWrapper

NO_INPUT = InputSpec(1, 1, "linear")  # for scenes of which only the labels are needed


def truth_of(scenes: Iterable[Scene], questions: Sequence[Question], dataset: Dataset) -> Truth:
    return [[scene.facts(question, dataset.locations_follow_boxes) for question in questions] for scene in scenes]


def run_inference(
    inference: InferenceWrapper, images: Iterable[np.ndarray], features: FeatureCache | None = None
) -> Iterator[Outputs]:
    """The outputs for all of the model's questions, an image at a time."""
    device = inference.table.device
    rows = torch.arange(len(inference.table), device=device)
    for image in images:
        with torch.no_grad():
            cached = torch.tensor(features(image), device=device) if features else None
            tensors = inference(torch.tensor(image, device=device), rows, cached)
        outputs = Outputs(*(tensor.cpu().numpy() for tensor in tensors))
        check_finite(outputs, "the checkpoint")
        yield outputs


def replies_of(outputs: Outputs, description: Description, reader: ResultReader | None = None) -> list[Reply]:
    """What the engine would say, by its own rule, to each of the model's questions."""
    reader = reader or ResultReader(description, description.questions)
    answers, looked = description.answers, reader.status(outputs) == "ok"
    chosen = choose_answers(outputs.probabilities, answers)
    replies = [
        Reply(answers[forced], box, answers[given] if looked else None, float(probabilities[given]))
        for forced, given, box, probabilities in zip(*chosen, outputs.boxes, outputs.probabilities, strict=True)
    ]
    if not (rule := reader.instruments) or (rows := outputs.detections) is None:
        return replies
    rule.name(listed := rule.listed(rows))
    visibility = rule.visibility(rows)
    for column, question in enumerate(description.questions):
        if rule.covers(question):
            forced = given = rule.answer(question, listed, visibility)
            if question.subject and question.kind != "presence" and given.box is None:
                likelihood = (
                    rows[:, SCORE] * rows[:, FIRST_CLASS_COLUMN + rule.detector.classes.index(question.subject)]
                )
                forced = rule.answer_about(question, Instrument(rows[likelihood.argmax()].tolist()), 1)
            box = np.array(forced.box or [0] * 4)
            replies[column] = Reply(forced.answer, box, given.answer if looked else None, given.confidence)
    return replies


def score_outputs(
    description: Description,
    outputs: Sequence[Outputs],
    scenes: Sequence[Scene],
    truth: Truth,
    in_use: Sequence[Sequence[str] | None] | None = None,
    untrained: Sequence[Question] = (),
) -> dict[str, Any]:
    """`in_use` tells the model which tools each scene may hold. `truth` ends with the `untrained`, which it misses."""
    reader_for = cache(partial(ResultReader, description, description.questions))
    readers = [reader_for(tools and tuple(tools)) for tools in in_use or [None] * len(scenes)]
    replies = [replies_of(each, description, reader) for each, reader in zip(outputs, readers, strict=True)]
    misses = [Reply(NOT_VISIBLE, np.zeros(4), question.absent) for question in untrained]
    report = score([*description.questions, *untrained], truth, [own + misses for own in replies])
    if description.detector:
        found = [
            candidates(reader.instruments, each.detections if reader.status(each) == "ok" else None)
            for each, reader in zip(outputs, readers, strict=True)
            if reader.instruments
        ]
        report["detection"] = score_detections(found, scenes, description.detector.threshold)
    return report


class OpenModel(NamedTuple):
    name: str
    description: Description
    infer: Callable[[Iterable[np.ndarray]], Iterator[Outputs]]


def open_model(model: str, backend: str | None = None, features: Path | None = None) -> OpenModel:
    """A checkpoint in PyTorch, or a name or a model file through the engine."""
    if is_checkpoint(Path(model)) and backend is None:
        checkpoint = Checkpoint.load(model)
        wrapper = checkpoint.training_wrapper().to(PartialState().device)
        infer = partial(run_inference, InferenceWrapper(wrapper), features=FeatureCache.of(features, wrapper))
        return OpenModel(model, checkpoint.description, infer)
    engine = Engine(model, backend=backend)
    return OpenModel(model, engine.model.description, partial(map, engine.session().infer))


def score_scenes(model: OpenModel, scenes: Sequence[Scene], dataset: Dataset) -> dict[str, Any]:
    truth, outputs = _answered(model, scenes, dataset)
    return score_outputs(model.description, outputs, scenes, truth)


def _answered(model: OpenModel, scenes: Sequence[Scene], dataset: Dataset) -> tuple[Truth, list[Outputs]]:
    questions = model.description.questions
    truth = truth_of(scenes, questions, dataset)
    if not any(fact.answer for row in truth for facts in row for fact in facts or ()):
        raise VqlaError(f"{dataset.root}: labels nothing that {model.name} was trained on; use the model's own data")
    images = tqdm((scene.image for scene in scenes), total=len(scenes), unit="frame", leave=False, disable=None)
    return truth, list(model.infer(images))


def score_blind(description: Description, scenes: Sequence[Scene], dataset: Dataset, trained_on: Dataset) -> Any:
    """None if `trained_on` has no `train` frames."""
    if not (frames := trained_on.split("train")):
        return None
    questions = description.questions
    replies = blind_replies(questions, truth_of(load_scenes(frames, NO_INPUT), questions, trained_on))
    return score(questions, truth_of(scenes, questions, dataset), [replies] * len(scenes))


def evaluate(
    model: OpenModel, dataset: Dataset, split: str, trained_on: Dataset | None = None, predictions: Path | None = None
) -> dict[str, Any]:
    """A model's scores beside the blind baseline's. `predictions` gets a line of JSON for each frame."""
    description, dataset = model.description, with_names_of(dataset, model.description)
    frames, topics = dataset.required_split(split), {(it.kind, it.subject) for it in description.questions}
    labelled = trainable_questions(replace(dataset, frames=[replace(frame, split="train") for frame in frames]))
    kinds = {kind for kind, _ in topics}  # the papers' models are not asked about presence
    untrained = [
        it
        for it in labelled
        if (it.kind, it.subject) not in topics and (it.kind in kinds or it.kind not in ("presence", "tools"))
    ]
    scenes = load_scenes(frames, description.input_spec)
    _, outputs = _answered(model, scenes, dataset)
    asked = replace(description, questions=(*description.questions, *untrained))
    truth = truth_of(scenes, asked.questions, dataset)
    report = {
        "split": split,
        "frames": len(scenes),
        "statuses": Counter(map(ResultReader(description, description.questions).status, outputs)),
        "model": score_outputs(description, outputs, scenes, truth, untrained=untrained),
        "untrained": [question.text for question in untrained],
        "already_seen": already_seen(frames, description.trained_on),
        "blind": score_blind(asked, scenes, dataset, trained_on or dataset),
    }
    if description.detector and any(scene.indices("tool") for scene in scenes):
        in_use = _tools_in_use(frames, description.detector.tools)
        report["told_tools"] = score_outputs(description, outputs, scenes, truth, in_use, untrained)["detection"]
        learned = load_scenes(with_names_of(trained_on or dataset, description).split("train"), NO_INPUT)
        report["queries"] = score_queries(description, outputs, scenes, learned)
    if predictions:
        reader = ResultReader(description, description.questions)
        with atomic_path(predictions) as scratch, scratch.open("w") as file:
            for number, (frame, scene, each) in enumerate(zip(frames, scenes, outputs, strict=True)):
                print(reader.read(each, scene.roi).to_json(number, frame.time_s, source=str(frame.image)), file=file)
    if description.workflow and any(frame.time_s is not None and frame.scene for frame in frames):
        beliefs, truths = filtered(description.workflow, phase_sequences(description, outputs, frames))
        report["phase_in_order"] = float(truths[np.arange(len(truths)), beliefs.argmax(axis=1)].mean())
    return report


def _tools_in_use(frames: Sequence[LabelledFrame], known: Sequence[str]) -> list[list[str] | None]:
    """What a console would know: a frame's `mounted`, or else the tools that are labelled anywhere in its video."""
    by_video: defaultdict[str | None, set[str]] = defaultdict(set)
    for frame in frames:
        by_video[frame.video].update(item.name for item in frame.objects)
    named = (set(map(plain_name, frame.mounted or by_video[frame.video])) for frame in frames)
    return [[tool for tool in known if plain_name(tool) in names] or None for names in named]


def corrupted_scenes(frames: Sequence[LabelledFrame], spec: InputSpec, name: str, level: int) -> list[Scene]:
    """The same noise each time, so that all models see the same frames."""
    return load_scenes(frames, spec, partial(corrupt, name=name, level=level, rng=np.random.default_rng(level)))
