"""What is worth drawing of a result: one short line for each box, and a few notes."""

from collections.abc import Sequence
from typing import NamedTuple

from vqla.model.metadata import STAGE_KINDS, Description, Question
from vqla.model.queries import Query
from vqla.model.results import Answer, Corners, Result

CONFIDENT = 0.5


class Tag(NamedTuple):
    name: str
    box_xyxy: Corners
    tip_xy: tuple[float, float] | None
    line: str


def is_trusted(question: Question, confidence: float) -> bool:
    return question.reliable and confidence >= CONFIDENT


def captions(description: Description, questions: Sequence[Question], result: Result) -> tuple[list[Tag], list[str]]:
    """What was asked for is always shown. With all of a model's questions, only tools and trusted answers are."""
    if result.status == "other-surgery" and description.detector:
        return [], [description.detector.other_surgery_hint]
    if result.status != "ok":
        return [], [result.status]
    chosen = set(questions) != set(description.questions)
    pairs = dict(zip(questions, result.answers, strict=True))
    queried = {question: answer for question, answer in pairs.items() if isinstance(question, Query)}
    shown = [
        (question, answer)
        for question, answer in pairs.items()
        if question not in queried
        and answer.answer != question.absent
        and (chosen or (is_trusted(question, answer.confidence) and not question.is_anatomy))
    ]
    subjects = {question.subject for question in questions}
    lists_all = not chosen or any(
        it.kind == "tools" or (it in queried and it.kind not in STAGE_KINDS and not it.subject) for it in questions
    )
    tags = [
        Tag(tool.name, tool.box_xyxy, tool.tip_xy, tool.name)
        for tool in result.tools or ()
        if lists_all or tool.name in subjects
    ]
    notes = [f"{question.text} {answer.answer}" for question, answer in queried.items()]
    for question, answer in shown:
        name, detail = question.subject or question.kind, _detail(question, answer)
        if answer.box_xyxy is None:
            if question.kind != "tools" or result.tools is None:
                notes.append(f"{name}: {answer.answer}" if question.subject else answer.answer)
            continue
        # A direct answer has a box of its own, which is nearly that of the others about its tool.
        place = next((at for at, tag in enumerate(tags) if tag.name == name and _near(tag, answer.box_xyxy)), len(tags))
        if place == len(tags):
            tags.append(Tag(name, answer.box_xyxy, None, name))
        tags[place] = tags[place]._replace(line=" ".join(filter(None, [tags[place].line, detail])))
    return tags, notes


def _detail(question: Question, answer: Answer) -> str:
    if question.kind in ("location", "presence"):  # the box says that
        return ""
    return f"on {answer.answer}" if question.kind == "target" else f"· {answer.answer}"


def _near(tag: Tag, box: Corners) -> bool:
    reach = 0.25 * max(box[2] - box[0], box[3] - box[1])
    return all(abs(one - other) <= reach for one, other in zip(tag.box_xyxy, box, strict=True))
