"""Matches typed text to one of a model's questions, or refuses it.

Every word must be accounted for, as the name of one tool or as a way of asking one kind of question: a
confident answer to a different question is worse than a refusal.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from rapidfuzz import fuzz
from rapidfuzz.distance import OSA

from vqla.errors import QuestionError
from vqla.model import phrasing
from vqla.model.metadata import Description, Question

MAX_LENGTH = 300
_REASON_FOR = {word: reason for reason, words in phrasing.REASONS.items() for word in words.split()}


class _RefusalError(Exception):
    pass


def match_question(text: str, questions: Sequence[Question]) -> int:
    """The index of the question that `text` asks."""
    if not isinstance(text, str):
        raise QuestionError(f"a question must be text, not {type(text).__name__}")
    if len(text) > MAX_LENGTH:
        raise QuestionError(f"the question is over the limit of {MAX_LENGTH} characters; shorten it")
    words = _words(text)
    try:
        return _match(words, questions)
    except _RefusalError as refusal:
        nearest = ", ".join(f'"{question.text}"' for question in _nearest(words, questions))
        raise QuestionError(f"the model cannot answer {text!r}: {refusal}. It knows, for example, {nearest}") from None


def match_tools(texts: Iterable[str] | str, description: Description) -> tuple[str, ...]:
    """The tools that these name, as a question would. One text may list several, with commas or semicolons."""
    if not description.detector:
        raise QuestionError("this model lists no instruments, so it cannot be told which are in use; leave them out")
    known = description.detector.tools
    names, tools = _names([it for it in description.questions if it.subject in known]), []
    for text in [texts] if isinstance(texts, str) else texts:
        if not isinstance(text, str) or len(text) > MAX_LENGTH:
            raise QuestionError(f"a tool's name must be text, of at most {MAX_LENGTH} characters")
        for part in filter(None, map(str.strip, re.split("[,;]", text))):
            try:
                tool, rest = _find_subject(_respelled_words(_words(part), names), names)
                if tool is None or _without(" ".join(rest)):
                    raise _RefusalError("it is none of the model's")
            except _RefusalError as refusal:
                raise QuestionError(f"unknown tool {part!r}: {refusal}. It knows {', '.join(known)}") from None
            tools.append(tool)
    if not tools:
        raise QuestionError(f"no tool was named; name those in use, of {', '.join(known)}")
    return tuple(dict.fromkeys(tools))


def _names(questions: Sequence[Question]) -> dict[str, list[list[str]]]:
    return {it.subject: [_words(name) for name in (it.subject, *it.synonyms)] for it in questions if it.subject}


def _respelled_words(words: list[str], names: dict[str, list[list[str]]]) -> list[str]:
    vocabulary = phrasing.KNOWN_WORDS.union(*(name for group in names.values() for name in group))
    return [_respelled(word, vocabulary) for word in words]


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold())


def _match(words: list[str], questions: Sequence[Question]) -> int:
    if not words:
        raise _RefusalError("the question is empty")
    for index, question in enumerate(questions):
        if words == _words(question.text):
            return index

    names = _names(questions)
    words = _respelled_words(words, names)
    subject, rest = _find_subject(words, names)
    kind = _find_kind(" ".join(rest))
    for index, question in enumerate(questions):
        if (question.kind, question.subject) == (kind, subject):
            return index
    if subject is None and any(question.kind == kind for question in questions):
        raise _RefusalError("it names no tool")
    raise _RefusalError(f"it was not trained on the {kind}" + (f" of the {subject}" if subject else ""))


def _respelled(word: str, vocabulary: frozenset[str]) -> str:
    """The one known word that `word` is a slip of a single key away from, or else `word`."""
    if word in vocabulary or word in _REASON_FOR or word in phrasing.NOT_TYPOS or not word.isalpha():
        return word
    candidates = [known for known in vocabulary if _could_be_typo(word, known)]
    if len(candidates) > 1:  # an added "s" or swapped letters are the likelier slips
        candidates = [known for known in candidates if word == known + "s" or sorted(word) == sorted(known)]
    return candidates[0] if len(candidates) == 1 else word


def _could_be_typo(word: str, known: str) -> bool:
    if word[0] != known[0] or OSA.distance(word, known, score_cutoff=1) > 1:
        return False
    if word.endswith("ed") and not known.endswith("ed"):  # "grasped" is a verb
        return False
    # Short words have many real neighbours: swapped letters are safe, a changed one is not.
    return sorted(word) == sorted(known) or len(known) >= (5 if len(word) == len(known) else 4)


def _find_subject(words: list[str], names: dict[str, list[list[str]]]) -> tuple[str | None, list[str]]:
    """The tool named by the longest run of words that names any, and the words with that run replaced."""
    longest = max((len(name) for group in names.values() for name in group), default=0)
    for length in range(min(longest, len(words)), 0, -1):
        for start in range(len(words) - length + 1):
            run = words[start : start + length]
            tools = [tool for tool, group in names.items() if sorted(run) in map(sorted, group)]
            tools = tools or [tool for tool, group in names.items() if _shortens(run, group[0])]
            if len(tools) > 1:
                raise _RefusalError(f"{' '.join(run)!r} fits the {' and the '.join(tools)}")
            if tools:
                return tools[0], [*words[:start], phrasing.TOOL, *words[start + length :]]
    return None, words


def _shortens(run: list[str], name: list[str]) -> bool:
    is_part = len(set(run)) == len(run) and set(run) <= set(name) and not phrasing.GENERIC_WORDS.issuperset(run)
    return is_part and (name[-1] in run or not phrasing.NAMING_WORDS.isdisjoint(run))


def _find_kind(text: str) -> str:
    cued = [kind for kind, ways in phrasing.KINDS.items() if re.search(_whole(ways.cue), text)]
    leftovers = {kind: _without(text, *phrasing.KINDS[kind]) for kind in cued}
    unexplained = min(leftovers.values(), key=len, default=_without(text))
    for word in unexplained:
        if word in _REASON_FOR:
            raise _RefusalError(_REASON_FOR[word])
    kinds = [kind for kind in cued if not leftovers[kind]]
    if kinds == ["presence"]:
        if re.search(phrasing.WHAT_OR_WHICH, text):
            raise _RefusalError("it is not clear what is asked")
    elif "presence" not in cued and re.search(phrasing.YES_OR_NO, text):
        raise _RefusalError("it asks for a yes or a no, which it gives only to whether a tool is visible")
    for pattern, reason in phrasing.OTHER_MEANINGS.items():
        if re.search(pattern, text):
            raise _RefusalError(reason)
    if unexplained:
        raise _RefusalError(f"it does not know what {' '.join(unexplained)!r} means here")
    if len(kinds) != 1 or (kinds != ["presence"] and re.search(phrasing.YES_OR_NO, text)):
        raise _RefusalError("it is not clear what is asked")
    return kinds[0]


def _without(text: str, *patterns: str) -> list[str]:
    known = "|".join([phrasing.FILLER_PHRASES, *patterns, phrasing.FILLER_WORDS])
    return re.sub(_whole(known), " ", text).split()


def _whole(pattern: str) -> str:
    return rf"(?<!\S)(?:{pattern})(?!\S)"


def _nearest(words: list[str], questions: Sequence[Question]) -> list[Question]:
    text = " ".join(words)

    def likeness(question: Question) -> float:
        names = [question.subject, *question.synonyms] if question.subject else []
        named = max((fuzz.token_set_ratio(text, name) for name in names), default=0)
        return fuzz.token_sort_ratio(text, " ".join(_words(question.text))) + named / 2

    return sorted(questions, key=likeness, reverse=True)[:3]
