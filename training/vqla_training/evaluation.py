"""Runs a model over labelled frames, for scoring."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import PartialState
from tqdm import tqdm

from vqla import Engine, VqlaError
from vqla.backends import is_checkpoint
from vqla.description import Description, Question
from vqla.results import Outputs, check_finite, choose_answers
from vqla_training.checkpoint import Checkpoint
from vqla_training.data.labels import Dataset
from vqla_training.data.scenes import Scene, load_scenes
from vqla_training.metrics import Reply, Truth, blind_replies, score
from vqla_training.models.answerer import Answerer


def truth_of(scenes: Iterable[Scene], questions: Sequence[Question], dataset: Dataset) -> Truth:
    return [[scene.facts(question, dataset.locations_follow_boxes) for question in questions] for scene in scenes]


def run_answerer(answerer: Answerer, pictures: Iterable[np.ndarray]) -> Iterator[Outputs]:
    """The outputs for all of the model's questions, a picture at a time."""
    device = answerer.table.device
    rows = torch.arange(len(answerer.table), device=device)
    for picture in pictures:
        with torch.no_grad():
            tensors = answerer(torch.tensor(picture, device=device), rows)
        outputs = Outputs(*(tensor.cpu().numpy() for tensor in tensors))
        check_finite(outputs, "the checkpoint")
        yield outputs


def replies_of(outputs: Outputs, description: Description) -> list[Reply]:
    answers = description.answers
    return [
        Reply(answers[forced], box, answers[given] if outputs.status == "ok" else None)
        for forced, given, box in zip(*choose_answers(outputs.probabilities, answers), outputs.boxes, strict=True)
    ]


def evaluate(
    model: str, dataset: Dataset, split: str, backend: str | None = None, blind_data: Dataset | None = None
) -> dict[str, Any]:
    """The scores of a checkpoint or, through the engine, of a model file, beside the blind baseline's."""
    frames = dataset.required_split(split)
    description, infer = _open_model(model, backend)
    questions = description.questions
    scenes = load_scenes(frames, description.picture)
    truth = truth_of(scenes, questions, dataset)
    if not any(facts for row in truth for facts in row):
        raise VqlaError(f"{dataset.root}: `{split}` labels nothing that {model} was taught; use the model's own data")
    pictures = tqdm((scene.picture for scene in scenes), total=len(scenes), unit="frame", leave=False, disable=None)
    replies = [replies_of(outputs, description) for outputs in infer(pictures)]
    blind = _blind_replies(blind_data or dataset, description)
    return {
        "split": split,
        "frames": len(frames),
        "model": score(questions, truth, replies),
        "blind": score(questions, truth, [blind] * len(truth)) if blind else None,
    }


def _blind_replies(dataset: Dataset, description: Description) -> list[Reply]:
    frames, questions = dataset.split("train"), description.questions
    if not frames:
        return []
    return blind_replies(questions, truth_of(load_scenes(frames, description.picture), questions, dataset))


def _open_model(
    model: str, backend: str | None
) -> tuple[Description, Callable[[Iterable[np.ndarray]], Iterator[Outputs]]]:
    if is_checkpoint(Path(model)) and backend is None:
        checkpoint = Checkpoint.load(model)
        answerer = Answerer(checkpoint.questioned().to(PartialState().device))
        return checkpoint.description, partial(run_answerer, answerer)
    engine = Engine(model, backend=backend)
    return engine.model.description, partial(map, engine.session().infer)
