"""What a model keeps of the one that it starts from."""

from collections.abc import Sequence
from dataclasses import replace

from vqla.model.metadata import Description, Detector, Question
from vqla_training.data.labels import Dataset, plain_name
from vqla_training.data.synonyms import with_names_of


def in_terms_of(dataset: Dataset, source: Description) -> Dataset:
    """With the model's names for its tools. Those that the set never labels are not taken to be absent."""
    dataset = with_names_of(dataset, source)
    own = {item.name for frame in dataset.frames for item in frame.objects}
    lacking = {it.subject for it in source.questions if it.subject} - own
    frames = [
        replace(it, coverage=replace(it.coverage, unlabelled=it.coverage.unlabelled | lacking)) for it in dataset.frames
    ]
    return replace(dataset, frames=frames)


def with_those_of(source: Description, questions: Sequence[Question]) -> tuple[Question, ...]:
    """The source's questions, with any new answers, and then the new questions."""
    merged = {(it.kind, it.subject): it for it in source.questions}
    for question in questions:
        old = merged.setdefault((question.kind, question.subject), question)
        known = set(map(plain_name, old.answers))
        added = tuple(answer for answer in question.answers if plain_name(answer) not in known)
        merged[question.kind, question.subject] = replace(old, answers=old.answers + added)
    return tuple(merged.values())


def with_classes_of(source: Description, detector: Detector | None, questions: Sequence[Question]) -> Detector | None:
    old, asked = source.detector, {question.subject for question in questions}
    if not (old and detector):
        return detector or old
    return Detector(
        tuple(dict.fromkeys(old.classes + detector.classes)),
        tuple(dict.fromkeys(old.tip_classes + detector.tip_classes)),
        {name: model for name, model in old.other_surgery.items() if name not in asked},
    )
