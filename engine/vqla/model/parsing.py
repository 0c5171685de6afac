"""Reads typed words as concepts, in every way that a model's own names allow."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice, product
from typing import NamedTuple

from rapidfuzz.distance import OSA

from vqla.model import grammar
from vqla.model.metadata import STAGE_KINDS, Question

MOST_READINGS = 256
REASON_FOR = {word: reason for reason, words in grammar.REASONS.items() for word in words.split()}

type Words = tuple[str, ...]


class RefusalError(Exception):
    """Its text is the reason."""


class Concept(NamedTuple):
    name: str
    value: str = ""
    is_plural: bool = False


def words_of(text: str) -> Words:
    return tuple(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold()))


class Parser:
    def __init__(self, questions: Sequence[Question]) -> None:
        self._tools = {it.subject: list(map(words_of, (it.subject, *it.synonyms))) for it in questions if it.subject}
        self._phrases: defaultdict[Words, list[Concept]] = defaultdict(list)
        for concept, phrases in grammar.LEXICON.items():
            for phrase in phrases.split(", "):
                self._add(phrase, Concept(concept, is_plural=phrase in ("tools", "instruments")))
        for axis, places in grammar.PLACES.items():
            for phrase, place in places.items():
                self._add(phrase, Concept(axis, place))
        slots = dict.fromkeys(STAGE_KINDS, "stage") | {"state": "action", "target": "target"}
        for kind, slot in slots.items():
            for answer in (answer for it in questions if it.kind == kind for answer in it.present_answers):
                others = grammar.OTHER_NAMES.get(answer, "").split(", ")
                for phrase in filter(None, [*(inflections(answer) if slot == "action" else [answer]), *others]):
                    self._add(phrase, Concept(slot, answer))
        self._tool_words = {word for names in self._tools.values() for name in names for word in name}
        self._vocabulary = self._tool_words.union(*self._phrases)
        self._longest = max(map(len, [*self._phrases, *(name for names in self._tools.values() for name in names)]))

    def readings(self, words: Words) -> Iterator[list[Concept]]:
        """Each accounts for every word."""
        words, spans, unknown, start = tuple(map(self._respelled, words)), [], list[str](), 0
        while start < len(words):
            runs = (words[start : start + length] for length in range(min(self._longest, len(words) - start), 0, -1))
            run, meanings = next(
                ((it, found) for it in runs if (found := self._meanings(it))), (words[start : start + 1], [])
            )
            unknown += [] if meanings else run
            spans.append(meanings)
            start += len(run)
        if unknown:
            reasons = filter(None, map(REASON_FOR.get, unknown))
            raise RefusalError(next(reasons, f"it does not know what {' '.join(unknown)!r} means here"))
        return ([it for it in reading if it.name] for reading in islice(product(*spans), MOST_READINGS))

    def _add(self, phrase: str, concept: Concept) -> None:
        if concept not in (meanings := self._phrases[words_of(phrase)]):
            meanings.append(concept)

    def _meanings(self, run: Words) -> list[Concept]:
        is_plural = run[-1] not in self._tool_words and self._is_plural(run[-1])
        singular = (*run[:-1], run[-1][:-1]) if is_plural else run
        tools = [tool for tool, names in self._tools.items() if sorted(singular) in map(sorted, names)]
        tools = tools or [tool for tool, names in self._tools.items() if _shortens(singular, names[0])]
        if len(tools) > 1:
            raise RefusalError(f"{' '.join(run)!r} fits the {' and the '.join(tools)}")
        return [*(Concept("tool", tool, is_plural) for tool in tools), *self._phrases.get(run, ())]

    def _is_plural(self, word: str) -> bool:
        stem = word.removesuffix("s")
        return stem != word and stem[-1:] != "s" and stem in self._tool_words and word not in grammar.NOT_TYPOS

    def _respelled(self, word: str) -> str:
        """The one known word that `word` is a slip of a single key away from, or else `word`."""
        is_known = word in self._vocabulary or word in REASON_FOR or word in grammar.NOT_TYPOS or self._is_plural(word)
        if is_known or not word.isalpha():
            return word
        candidates = [known for known in self._vocabulary if _could_be_typo(word, known)]
        if len(candidates) > 1:  # an added "s" or swapped letters are the likelier slips
            candidates = [known for known in candidates if word == known + "s" or sorted(word) == sorted(known)]
        return candidates[0] if len(candidates) == 1 else word


parser_for = lru_cache(maxsize=8)(Parser)


def inflections(action: str) -> list[str]:
    """The first is the one that follows "is"."""
    if action in grammar.ADJECTIVES or not action.isalpha() or action.endswith(("ing", "ion")):
        return [action]
    stem = action + action[-1] if re.fullmatch("[^aeiou]+[aeiou][bdgmnpt]", action) else action.removesuffix("e")
    return [f"{stem}ing", "cut" if action == "cut" else f"{stem}ed"]


def _could_be_typo(word: str, known: str) -> bool:
    if word[0] != known[0] or OSA.distance(word, known, score_cutoff=1) > 1:
        return False
    if word.endswith("ed") and not known.endswith("ed"):  # "grasped" is a verb
        return False
    # Short words have many real neighbours: swapped letters are safe, a changed one is not.
    return sorted(word) == sorted(known) or len(known) >= (5 if len(word) == len(known) else 4)


def _shortens(run: Words, name: Words) -> bool:
    is_part = len(set(run)) == len(run) and set(run) <= set(name) and not grammar.GENERIC_WORDS.issuperset(run)
    return is_part and (name[-1] in run or not grammar.NAMING_WORDS.isdisjoint(run))
