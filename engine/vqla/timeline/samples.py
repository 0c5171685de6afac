"""Sampled answers, packed so that hours of them stay small, and laid out in time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, get_args

import numpy as np

from vqla.model.metadata import Question
from vqla.model.results import Answer, Result, Status

STATUSES: tuple[Status, ...] = get_args(Status)
# What is known of a moment: a frame's status, or why there was no frame to look at.
STATES = (*STATUSES, "damaged", "no-frames", "not-scanned")
OK, DAMAGED, NO_FRAMES, NOT_SCANNED = map(STATES.index, ("ok", "damaged", "no-frames", "not-scanned"))
SHORTEST_GAP_S = 2.0  # a shorter wait for the next frame is only an uneven frame rate


class Piece(NamedTuple):
    """The samples of one stretch of a recording, as rows made by a `Packer`."""

    start_s: float
    end_s: float
    rows: np.ndarray


class Packer:
    """Turns results into rows of an array, and back."""

    def __init__(self, questions: Sequence[Question]) -> None:
        self.questions = questions
        self._numbers = [{text: number for number, text in enumerate(vocabulary(q))} for q in questions]
        count = len(questions)
        self._type = np.dtype(
            [
                ("time_s", "f8"),
                ("frame", "i8"),
                ("state", "u1"),
                ("answers", "i2", (count,)),
                ("confidences", "f4", (count,)),
                ("boxes", "f4", (count, 4)),
            ]
        )

    def row(self, time_s: float, frame: int, result: Result) -> tuple:
        if not result.answers:
            return time_s, frame, STATES.index(result.status), 0, 0, 0
        answers = [numbers[answer.answer] for numbers, answer in zip(self._numbers, result.answers, strict=True)]
        boxes = [answer.box_xyxy or (np.nan,) * 4 for answer in result.answers]
        return time_s, frame, OK, answers, [answer.confidence for answer in result.answers], boxes

    def marker(self, time_s: float, state: int) -> tuple:
        """A row for the start of a stretch with no frame to look at."""
        return time_s, -1, state, 0, 0, 0

    def piece(self, start_s: float, end_s: float, rows: list[tuple]) -> Piece:
        return Piece(start_s, end_s, np.array(rows, self._type))

    def json_lines(self, piece: Piece, columns: Sequence[int]) -> Iterator[str]:
        """A line for each sampled frame, with the answers to the questions in `columns`."""
        rows = piece.rows[piece.rows["state"] < DAMAGED]
        asked = [(self.questions[column].text, vocabulary(self.questions[column])) for column in columns]
        for row in rows:
            numbers = row["answers"][columns].tolist()
            confidences = row["confidences"][columns].astype(float).round(4).tolist()
            boxes = row["boxes"][columns].astype(float).round(1).tolist()
            answers = [
                Answer(text, texts[number], confidence, None if np.isnan(box[0]) else tuple(box))
                for (text, texts), number, confidence, box in zip(asked, numbers, confidences, boxes, strict=True)
            ]
            result = Result(STATUSES[row["state"]], answers if row["state"] == OK else [])
            yield result.to_json(int(row["frame"]), float(row["time_s"])) + "\n"


def vocabulary(question: Question) -> tuple[str, ...]:
    """A question's answers, numbered so that 0 is the one for an absent tool."""
    return tuple(dict.fromkeys([question.absent, *question.answers]))


@dataclass(frozen=True)
class Timeline:
    """A recording with no holes in it: entry `i` holds from `edges[i]` to `edges[i + 1]`.

    Its times count from the recording's beginning, as players do, where pieces have the frames' own timestamps.
    """

    edges: np.ndarray  # [N + 1]
    states: np.ndarray  # [N]
    answers: np.ndarray  # [N, Q], meaningful where the state is OK

    @classmethod
    def join(cls, pieces: Iterable[Piece], start_s: float, end_s: float, step_s: float, questions: int) -> Self:
        """`step_s` is the usual time from one sample to the next. What no piece covers is not scanned."""
        parts: list[tuple] = []

        def mark(time_s: float, state: int) -> None:
            parts.append(([time_s], [state], np.zeros((1, questions), np.int16)))

        mark(start_s, NO_FRAMES)
        reached = start_s
        for piece in sorted(pieces, key=lambda piece: piece.start_s):
            if piece.start_s > reached:
                mark(reached, NOT_SCANNED)
            parts.append((piece.rows["time_s"], piece.rows["state"], piece.rows["answers"]))
            reached = max(reached, piece.end_s)
        if reached < end_s:
            mark(reached, NOT_SCANNED)
        times, states, answers = map(np.concatenate, zip(*parts, strict=True))
        edges = np.maximum.accumulate(np.append(times, end_s)).clip(max=end_s)

        longest_s = max(SHORTEST_GAP_S, 2 * step_s)
        if len(states) > 1 and edges[1] - start_s <= longest_s:  # the first frame is often a little late
            edges[1] = start_s
        # A frame does not speak for a long pause in the timestamps after it.
        gaps = np.flatnonzero((np.diff(edges) > longest_s) & (states < DAMAGED))
        edges = np.insert(edges, gaps + 1, edges[gaps] + step_s)
        states, answers = np.insert(states, gaps + 1, NO_FRAMES), np.insert(answers, gaps + 1, 0, axis=0)
        lasting = np.diff(edges) > 0
        return cls(np.append(edges[:-1][lasting], end_s) - start_s, states[lasting], answers[lasting])
