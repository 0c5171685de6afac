"""Works out the questions and answers that a data set's `train` split labels."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from vqla.errors import VqlaError
from vqla.model.metadata import NO, NO_TOOLS, NOT_VISIBLE, QUADRANTS, UNKNOWN_TOOL, YES, Detector, Question
from vqla_training.data.labels import Dataset, Topic, plain_name
from vqla_training.data.synonyms import synonyms_of

KIND_ORDER = ("location", "state", "target", "phase", "step", "organ")


def trainable_questions(dataset: Dataset, as_in_papers: bool = False) -> tuple[Question, ...]:
    """In the papers, any question may get any answer, and none gets not-visible."""
    answers: defaultdict[Topic, set[str]] = defaultdict(set)
    boxless: set[Topic] = set()
    anatomy: set[str] = set()
    spelling = {plain_name(name): name for name in QUADRANTS}
    for frame in dataset.required_split("train"):
        boxless.update(frame.scene)
        anatomy.update(item.name for item in frame.objects if item.role == "anatomy")
        for known in frame.labels:
            for topic, answer in known.items():
                if topic.subject == UNKNOWN_TOOL:
                    continue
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
            is_anatomy=topic.subject in anatomy,
            from_box=topic.kind == "location" and dataset.locations_follow_boxes and dataset.gives_boxes,
        )
        for topic in sorted(answers, key=lambda topic: (KIND_ORDER.index(topic.kind), topic.subject or ""))
    )
    return questions if as_in_papers else questions + _presence_questions(questions)


def _presence_questions(questions: tuple[Question, ...]) -> tuple[Question, ...]:
    """These need no labels of their own: a tool is visible where it has a location."""
    located = [question for question in questions if question.kind == "location"]
    each = [
        replace(it, text=f"Is the {it.subject} visible?", kind="presence", answers=(YES, NO), absent=NO, from_box=False)
        for it in located
    ]
    tools = [str(question.subject) for question in located if not question.is_anatomy]
    which = Question("Which tools are visible?", "tools", answers=(NO_TOOLS, *tools), has_box=False)
    return (*each, which) if tools else tuple(each)


def subject_of(question: Question) -> str | None:
    """What must be found to answer it."""
    return question.subject or (question.kind if question.has_box else None)


def classes_of(questions: Sequence[Question], detector: Detector | None) -> tuple[list[str], list[str]]:
    """The instruments that a model tells apart, and the anatomy that it finds."""
    instruments, anatomy = (
        list(dict.fromkeys(filter(None, (subject_of(it) for it in questions if it.is_anatomy == wanted))))
        for wanted in (False, True)
    )
    return list(detector.classes) if detector else instruments or ["nothing"], anatomy


def detector_for(questions: Sequence[Question], dataset: Dataset) -> Detector | None:
    """None unless each box is a tool's own, whichever question asks: in EndoVis, a state has another."""
    objects = [(frame, item) for frame in dataset.split("train") for item in frame.objects if item.role == "tool"]
    tools = [str(it.subject) for it in questions if it.kind == "location" and not it.is_anatomy and it.has_box]
    if not tools or not all(Topic("location", item.name) in item.answers for _, item in objects):
        return None
    with_tips = {item.name for frame, item in objects if item.tip or frame.mask}
    return Detector(tuple(tools), tuple(tool for tool in tools if tool in with_tips))


def tool_list(tools: Iterable[str | None]) -> str:
    return ", ".join(sorted(set(filter(None, tools)))) or NO_TOOLS


def tools_in_answer(answer: str) -> list[str]:
    return answer.split(", ")


def all_answers(questions: tuple[Question, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(answer for question in questions for answer in question.answers))
