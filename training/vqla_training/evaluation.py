"""Runs a model over labelled frames, for scoring."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch

from vqla.description import Description, Question
from vqla.results import Outputs, check_finite, choose_answers
from vqla_training.data.labels import Dataset
from vqla_training.data.scenes import Scene
from vqla_training.metrics import Reply, Truth
from vqla_training.models.answerer import Answerer


def truth_of(scenes: Iterable[Scene], questions: Sequence[Question], dataset: Dataset) -> Truth:
    return [
        [scene.facts(question, dataset.locations_follow_boxes) for question in questions] for scene in scenes
    ]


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
        Reply(answers[forced], box, answers[given] if outputs.has_signal else None)
        for forced, given, box in zip(
            *choose_answers(outputs.probabilities, answers), outputs.boxes, strict=True
        )
    ]
