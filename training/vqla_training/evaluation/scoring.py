"""Runs a model over labelled frames, for scoring."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from accelerate import PartialState
from tqdm import tqdm

from vqla import Engine, VqlaError
from vqla.backends import is_checkpoint
from vqla.imaging.preprocessing import InputSpec
from vqla.model.metadata import Description, Question
from vqla.model.results import Outputs, check_finite, choose_answers
from vqla_training.checkpoint import Checkpoint
from vqla_training.data.corruptions import corrupt
from vqla_training.data.labels import Dataset, LabelledFrame
from vqla_training.data.scenes import Scene, load_scenes
from vqla_training.evaluation.metrics import Reply, Truth, blind_replies, score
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


def replies_of(outputs: Outputs, description: Description) -> list[Reply]:
    answers = description.answers
    looked, chosen = outputs.status == "ok", choose_answers(outputs.probabilities, answers)
    return [
        Reply(answers[forced], box, answers[given] if looked else None, float(probabilities[given]))
        for forced, given, box, probabilities in zip(*chosen, outputs.boxes, outputs.probabilities, strict=True)
    ]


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
    questions = model.description.questions
    truth = truth_of(scenes, questions, dataset)
    if not any(fact.answer for row in truth for facts in row for fact in facts or ()):
        raise VqlaError(f"{dataset.root}: labels nothing that {model.name} was trained on; use the model's own data")
    images = tqdm((scene.image for scene in scenes), total=len(scenes), unit="frame", leave=False, disable=None)
    return score(questions, truth, [replies_of(outputs, model.description) for outputs in model.infer(images)])


def score_blind(description: Description, scenes: Sequence[Scene], dataset: Dataset, trained_on: Dataset) -> Any:
    """None if `trained_on` has no `train` frames."""
    if not (frames := trained_on.split("train")):
        return None
    questions = description.questions
    replies = blind_replies(questions, truth_of(load_scenes(frames, NO_INPUT), questions, trained_on))
    return score(questions, truth_of(scenes, questions, dataset), [replies] * len(scenes))


def evaluate(model: OpenModel, dataset: Dataset, split: str, trained_on: Dataset | None = None) -> dict[str, Any]:
    """A model's scores beside the blind baseline's."""
    scenes = load_scenes(dataset.required_split(split), model.description.input_spec)
    return {
        "split": split,
        "frames": len(scenes),
        "model": score_scenes(model, scenes, dataset),
        "blind": score_blind(model.description, scenes, dataset, trained_on or dataset),
    }


def corrupted_scenes(frames: Sequence[LabelledFrame], spec: InputSpec, name: str, level: int) -> list[Scene]:
    """The same noise each time, so that all models see the same frames."""
    return load_scenes(frames, spec, partial(corrupt, name=name, level=level, rng=np.random.default_rng(level)))
