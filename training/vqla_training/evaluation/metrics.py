"""The scores of a model's replies, and the blind baseline that stands beside them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vqla.imaging.boxes import iou, published_iou
from vqla.model.metadata import NOT_VISIBLE, Question
from vqla_training.data.labels import plain_name
from vqla_training.data.scenes import Fact

CALIBRATION_BINS = 10

type Truth = list[list[list[Fact] | None]]  # by frame, then by question; see `Scene.facts`


class Reply(NamedTuple):
    forced: str  # the best answer other than not-visible
    box: np.ndarray  # in 0..1, also when the tool is said to be absent
    delivered: str | None  # what the user is told; None if the frame got no answers
    confidence: float | None = None  # of that


class Pair(NamedTuple):
    question: Question
    facts: list[Fact]
    reply: Reply

    @property
    def fact(self) -> Fact | None:
        """The one right reply, if there is just one and it is known."""
        if self.question.kind == "presence":
            return Fact(self.facts[0].answer if self.facts else self.question.absent, None)
        return self.facts[0] if len(self.facts) == 1 and self.facts[0].answer else None

    @property
    def says_visible(self) -> bool:
        return self.reply.delivered not in (self.question.absent, None)


@dataclass(frozen=True)
class Scores:
    accuracy: float
    macro_f: float
    precision: float  # these two are macro averages too
    recall: float
    miou: float | None  # None for questions without a box
    published_miou: float | None


def score(questions: Sequence[Question], truth: Truth, replies: Sequence[Sequence[Reply]]) -> dict[str, Any]:
    """Scores for each kind of question: over all tools, and under `tools` for each. `all` is the papers' pool."""
    pairs = [
        Pair(question, facts, reply)
        for frame_facts, frame_replies in zip(truth, replies, strict=True)
        for question, facts, reply in zip(questions, frame_facts, frame_replies, strict=True)
        if facts is not None
    ]
    report = {}
    for kind in dict.fromkeys(question.kind for question in questions):
        of_kind = [pair for pair in pairs if pair.question.kind == kind]
        tools = [question.subject for question in questions if question.kind == kind and question.subject]
        report[kind] = _score_group(of_kind) | {
            "tools": {tool: _score_group([pair for pair in of_kind if pair.question.subject == tool]) for tool in tools}
        }
    pooled = [pair for pair in pairs if pair.question.kind not in ("presence", "tools")]
    return report | {"all": _score_group(pooled) | {"tools": {}}}


def blind_replies(questions: Sequence[Question], training_truth: Truth) -> list[Reply]:
    """Each question's commonest training answer and median box, whatever the frame shows."""
    replies = []
    for column, question in enumerate(questions):
        known = [facts for row in training_truth if (facts := row[column]) is not None]
        facts = [fact for group in known for fact in group]
        labels = [fact.answer for fact in facts if fact.answer]
        if question.kind == "presence":
            labels = [group[0].answer or "" if group else question.absent for group in known]
        answers = Counter(labels).most_common(1)
        boxes = [fact.box for fact in facts if fact.box is not None]
        answer = answers[0][0] if answers else NOT_VISIBLE
        replies.append(Reply(answer, np.median(boxes, axis=0) if boxes else np.zeros(4), answer))
    return replies


def macro_scores(truths: Sequence[str], guesses: Sequence[str]) -> list[float]:
    """The mean F-score, precision and recall over the classes that occur in either list. 0 of 0 is 0."""
    hits = Counter(truth for truth, guess in zip(truths, guesses, strict=True) if truth == guess)
    true, guessed = Counter(truths), Counter(guesses)
    totals = {name: ((true[name] + guessed[name]) / 2, guessed[name] or 1, true[name] or 1) for name in true + guessed}
    return np.mean([np.divide(hits[name], counts) for name, counts in totals.items()], axis=0).tolist()


def _score_group(pairs: list[Pair]) -> dict[str, Any]:
    scorable = [pair._replace(facts=[pair.fact]) for pair in pairs if pair.fact]
    return {
        "count": len(scorable),
        "forced": vars(_score_answers(scorable, forced=True)) if scorable else None,
        "delivered": vars(_score_answers(scorable, forced=False)) if scorable else None,
        "presence_count": sum(pair.question.subject is not None for pair in pairs),
        "presence_f1": _presence_f1(pair for pair in pairs if pair.question.subject),
        "calibration_error": _calibration_error(pairs),
        # Most answers are an easy not-visible, which would hide the errors of the rest.
        "calibration_error_when_visible": _calibration_error([pair for pair in pairs if pair.says_visible]),
    }


def _score_answers(pairs: list[Pair], forced: bool) -> Scores:
    truths = [plain_name(str(pair.facts[0].answer)) for pair in pairs]
    guesses = [plain_name(pair.reply.forced if forced else pair.reply.delivered or NOT_VISIBLE) for pair in pairs]
    overlaps: list[float | None] = [None, None]
    if boxed := [pair for pair in pairs if pair.facts[0].box is not None]:
        true_boxes = np.array([pair.facts[0].box for pair in boxed])
        boxes = np.array([pair.reply.box for pair in boxed])
        given = np.array([forced or pair.says_visible for pair in boxed])
        overlaps = [float((measure(boxes, true_boxes) * given).mean()) for measure in (iou, published_iou)]
    return Scores(float(np.mean(np.array(truths) == guesses)), *macro_scores(truths, guesses), *overlaps)


def _presence_f1(pairs: Iterable[Pair]) -> float | None:
    """None where the tool is never in view, and so untested."""
    counts = Counter((bool(pair.facts), pair.says_visible) for pair in pairs)
    hits, misses, false_alarms = counts[True, True], counts[True, False], counts[False, True]
    return 2 * hits / (2 * hits + misses + false_alarms) if hits + misses else None


def _calibration_error(pairs: list[Pair]) -> float | None:
    """The mean gap between confidence and accuracy, in ten bins, over the delivered answers that can be judged."""
    confidences, right = [], []
    for question, facts, reply in pairs:
        if reply.delivered and reply.confidence is not None and all(fact.answer for fact in facts):
            true_answers = [str(fact.answer) for fact in facts] or [question.absent]
            confidences.append(reply.confidence)
            right.append(plain_name(reply.delivered) in map(plain_name, true_answers))
    return calibration_error(confidences, right)


def calibration_error(confidences: Sequence[float], right: Sequence[float]) -> float | None:
    gaps, _ = np.histogram(confidences, CALIBRATION_BINS, (0, 1 + 1e-6), weights=np.subtract(confidences, right))
    return float(np.abs(gaps).sum() / len(right)) if right else None
