"""Works out the questions and answers that a data set's `train` split labels."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations, takewhile
from math import comb

from vqla.errors import VqlaError
from vqla.model.metadata import NOT_VISIBLE, Question
from vqla_training.data.labels import QUADRANTS, Dataset, Topic, plain_name
from vqla_training.data.synonyms import synonyms_of

KIND_ORDER = ("location", "state", "target", "phase", "step", "organ")
YES, NO, NO_TOOLS = "yes", "no", "none"
MOST_LISTED = 5  # kinds of tool in one answer to "Which tools are visible?"
MOST_LISTS = 2048  # of one length


def trainable_questions(dataset: Dataset, as_in_papers: bool = False) -> tuple[Question, ...]:
    """In the papers, any question may get any answer, and none gets not-visible."""
    answers: defaultdict[Topic, set[str]] = defaultdict(set)
    boxless: set[Topic] = set()
    spelling = {plain_name(name): name for name in QUADRANTS}
    for frame in dataset.required_split("train"):
        boxless.update(frame.scene)
        for known in frame.labels:
            for topic, answer in known.items():
                if topic.kind == "location" and dataset.locations_follow_boxes:
                    answers[topic].update(QUADRANTS)
                elif answer:
                    answers[topic].add(spelling.setdefault(plain_name(answer), answer))
    if not answers:
        raise VqlaError(f"{dataset.root}: the `train` frames have no labels; see docs/data.md")

    subjects = {topic.subject for topic in answers if topic.subject}
    every_answer = tuple(sorted(set().union(*answers.values())))
    questions = tuple(
        Question(
            text=dataset.wording[topic],
            kind=topic.kind,
            subject=topic.subject,
            synonyms=synonyms_of(topic.subject, subjects) if topic.subject else (),
            answers=every_answer
            if as_in_papers
            else (*sorted(answers[topic]), *([NOT_VISIBLE] if topic.subject else [])),
            has_box=dataset.gives_boxes and topic not in boxless,
        )
        for topic in sorted(answers, key=lambda topic: (KIND_ORDER.index(topic.kind), topic.subject or ""))
    )
    return questions if as_in_papers else questions + _presence_questions(questions)


def _presence_questions(questions: tuple[Question, ...]) -> tuple[Question, ...]:
    """These need no labels of their own: a tool is visible where it has a location."""
    located = [question for question in questions if question.kind == "location"]
    tools = [str(question.subject) for question in located]
    each = [
        replace(question, text=f"Is the {tool} visible?", kind="presence", answers=(YES, NO), absent=NO)
        for tool, question in zip(tools, located, strict=True)
    ]
    sizes = list(takewhile(lambda size: comb(len(tools), size) <= MOST_LISTS, range(MOST_LISTED + 1)))
    lists = tuple(tool_list(some) for size in sizes for some in combinations(tools, size))
    # With so many tools that not even three can be listed, a list would often be wrong.
    which = (
        [Question("Which tools are visible?", "tools", answers=lists, has_box=False)] if tools and 3 in sizes else []
    )
    return (*each, *which)


def tool_list(tools: Iterable[str | None]) -> str:
    return ", ".join(sorted(set(filter(None, tools)))) or NO_TOOLS


def tools_in_answer(answer: str) -> list[str]:
    return answer.split(", ")


def all_answers(questions: tuple[Question, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(answer for question in questions for answer in question.answers))
