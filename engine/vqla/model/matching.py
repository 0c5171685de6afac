"""Matches typed text to a question that a model can answer, or refuses it.

Every word must be accounted for by one rule of the grammar: a confident answer to a different question is worse than
a refusal.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

from rapidfuzz import fuzz

from vqla.errors import QuestionError
from vqla.model import grammar
from vqla.model.metadata import STAGE_KINDS, Description, Question
from vqla.model.parsing import Concept, RefusalError, Words, parser_for, words_of
from vqla.model.queries import TIME_KINDS, query

MAX_LENGTH = 300
FILTERS = ("across", "down", "action", "target", "stage")


def match_question(text: str, description: Description, over_time: bool = False) -> Question:
    """One of the model's own, or a `Query`. With `over_time`, it may be about a whole recording."""
    if not isinstance(text, str):
        raise QuestionError(f"a question must be text, not {type(text).__name__}")
    if len(text) > MAX_LENGTH:
        raise QuestionError(f"the question is over the limit of {MAX_LENGTH} characters; shorten it")
    words = words_of(text)
    try:
        question = _match(words, description)
        if question.kind in TIME_KINDS and not over_time:
            raise RefusalError("one frame has no past; ask `vqla ask RECORDING` or the replay page")
        return question
    except RefusalError as refusal:
        nearest = ", ".join(f'"{question.text}"' for question in _nearest(words, description.questions))
        raise QuestionError(f"the model cannot answer {text!r}: {refusal}. It knows, for example, {nearest}") from None


def match_tools(texts: Iterable[str] | str, description: Description) -> tuple[str, ...]:
    """The tools that these name, as a question would. One text may list several, with commas or semicolons."""
    if not description.detector:
        raise QuestionError("this model lists no instruments, so it cannot be told which are in use; leave them out")
    known, tools = description.detector.tools, []
    for text in [texts] if isinstance(texts, str) else texts:
        if not isinstance(text, str) or len(text) > MAX_LENGTH:
            raise QuestionError(f"a tool's name must be text, of at most {MAX_LENGTH} characters")
        for part in filter(None, map(str.strip, re.split("[,;]", text))):
            try:
                named = [
                    it for it in next(parser_for(description.questions).readings(words_of(part))) if it.name != "ANY"
                ]
                if len(named) != 1 or named[0].name != "tool" or named[0].value not in known:
                    raise RefusalError("it is none of the model's")
            except RefusalError as refusal:
                raise QuestionError(f"unknown tool {part!r}: {refusal}. It knows {', '.join(known)}") from None
            tools.append(named[0].value)
    if not tools:
        raise QuestionError(f"no tool was named; name those in use, of {', '.join(known)}")
    return tuple(dict.fromkeys(tools))


def _match(words: Words, description: Description) -> Question:
    if not words:
        raise RefusalError("the question is empty")
    if own := next((it for it in description.questions if words == words_of(it.text)), None):
        return own
    readings = [_slots(it, words) for it in parser_for(description.questions).readings(words)]
    refusals = []
    for kind, needed, optional in grammar.RULES:
        groups = [set(group.split("|")) for group in needed.split()]
        allowed = {"FRAME", "PLURAL", *optional.split()}.union(*groups)
        for slots in readings:
            if slots.keys() <= allowed and all(group & slots.keys() for group in groups):
                try:
                    return _question(kind, slots, description)
                except RefusalError as refusal:
                    refusals.append(refusal)
    raise refusals[0] if refusals else RefusalError(_why_unclear(readings[0]))


def _slots(reading: list[Concept], words: Words) -> dict[str, str]:
    """A reading that no rule may take gets a concept that none has."""
    slots: dict[str, str] = {}
    for before, concept in pairwise([Concept(""), *reading]):
        if (before.name, concept.name) == ("tool", "ANY") and not concept.is_plural:  # "the hook tool"
            continue
        if slots.setdefault(concept.name, concept.value) != concept.value:
            slots["TWO"] = f"the {slots[concept.name]} and the {concept.value}"
        if concept.name == "tool" and before.name in grammar.NOT_BEFORE_A_TOOL:
            slots["OBJECT"] = ""
        if concept.is_plural:
            slots["PLURAL"] = ""
    if words[0] in grammar.YES_OR_NO_VERBS and not grammar.ASKING & slots.keys():
        slots["IS"] = ""
    return slots


def _why_unclear(slots: dict[str, str]) -> str:
    reasons = {
        f"it takes one at a time of {slots.get('TWO')}": "TWO" in slots,
        "it asks what acts on the tool": "OBJECT" in slots,
        "of the past it knows only when tools were in view, what they did, and the phases": "PAST" in slots,
        "it names no tool": not {"tool", "ANY", "stage"} & slots.keys(),
        "it cannot give a yes or a no to that": "IS" in slots,
    }
    return next((reason for reason, holds in reasons.items() if holds), "it is not clear what is asked")


def _question(kind: str, slots: dict[str, str], description: Description) -> Question:
    subject, filters = slots.get("tool"), {name: slots[name] for name in FILTERS if name in slots}
    trained = {(it.kind, it.subject): it for it in description.questions}
    tools = description.detector.tools if description.detector else ()
    of_all = kind == "location" and ("PLURAL" in slots or not (subject or filters)) and subject in (None, *tools)
    is_plain = not (filters or of_all or kind in ("count", "tip", "name", "check", *TIME_KINDS))
    if is_plain or (kind in ("state", "target") and subject):
        own = _trained(trained, kind, subject)
        if is_plain:
            return own
    basis = [it for it in description.questions if it.kind in STAGE_KINDS and filters.get("stage") in it.answers]
    if kind == "check" and basis:
        asked = query(basis[0].kind, **filters)  # type: ignore[arg-type]
        return replace(asked, answers=basis[0].answers, reliable=basis[0].reliable)
    if kind not in TIME_KINDS and not tools:
        raise RefusalError("it lists no instruments, so it cannot count them or pick one out")
    if subject and any(it.is_anatomy for it in description.questions if it.subject == subject):
        raise RefusalError(f"of the {subject} it knows only where it is, and whether it is visible")
    for name, of_kind in (("action", "state"), ("target", "target")):
        if subject and name in filters:
            basis.append(own := _trained(trained, of_kind, subject))
            if filters[name] not in own.answers:
                raise RefusalError(f"the {name}s that it knows for the {subject} are {', '.join(own.present_answers)}")
        elif name in filters or kind == of_kind:
            basis += [it for it in description.questions if it.kind == of_kind and subject in (None, it.subject)]
            if not any(it.kind == of_kind for it in basis):
                raise RefusalError(f"it was not trained on the {of_kind}")
    return replace(query(kind, subject, of_all, **filters), reliable=all(it.reliable for it in basis))


def _trained(questions: dict[tuple[str, str | None], Question], kind: str, subject: str | None) -> Question:
    with suppress(KeyError):
        return questions[kind, subject]
    raise RefusalError(f"it was not trained on the {kind}" + (f" of the {subject}" if subject else ""))


def _nearest(words: Words, questions: Sequence[Question]) -> list[Question]:
    text = " ".join(words)

    def likeness(question: Question) -> float:
        names = [question.subject, *question.synonyms] if question.subject else []
        named = max((fuzz.token_set_ratio(text, name) for name in names), default=0)
        return fuzz.token_sort_ratio(text, " ".join(words_of(question.text))) + named / 2

    return sorted(questions, key=likeness, reverse=True)[:3]
