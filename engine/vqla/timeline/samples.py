"""Sampled answers, packed so that hours of them stay small, and laid out in time."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, get_args

import numpy as np

from vqla.model.instruments import SCORE
from vqla.model.metadata import Question, Workflow
from vqla.model.query_answers import FAINTEST, Listing
from vqla.model.results import Answer, Result, Status, Tool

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

    def __init__(self, questions: Sequence[Question], workflow: Workflow | None = None) -> None:
        self.questions, self.workflow = questions, workflow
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
                ("roi", "i4", (4,)),
                ("phase_evidence", "f4", (len(workflow.shares) if workflow else 0,)),
                ("tools", object),
                ("detections", object),
            ]
        )

    def labels(self, number: int) -> tuple[str, ...]:
        """A question's answers by their numbers. Lists of tools are numbered as they come."""
        return tuple(self._numbers[number])

    def row(
        self,
        time_s: float,
        frame: int,
        result: Result,
        roi: Sequence[int] = (0,) * 4,
        phase_evidence: np.ndarray | None = None,
        listing: Listing | None = None,
    ) -> tuple:
        tools = None if result.tools is None else [tuple(vars(tool).values()) for tool in result.tools]
        if not result.answers:
            return time_s, frame, STATES.index(result.status), 0, 0, 0, roi, 0, tools, None
        pairs = zip(self._numbers, result.answers, strict=True)
        answers = [numbers.setdefault(answer.answer, len(numbers)) for numbers, answer in pairs]
        boxes = [answer.box_xyxy or (np.nan,) * 4 for answer in result.answers]
        detections = listing and listing.rows[listing.rows[:, SCORE] > FAINTEST].astype(np.float32)
        confidences = [answer.confidence for answer in result.answers]
        return (
            time_s,
            frame,
            OK,
            answers,
            confidences,
            boxes,
            roi,
            0 if phase_evidence is None else phase_evidence,
            tools,
            detections,
        )

    def marker(self, time_s: float, state: int) -> tuple:
        """A row for the start of a stretch with no frame to look at."""
        return time_s, -1, state, 0, 0, 0, 0, 0, None, None

    def piece(self, start_s: float, end_s: float, rows: list[tuple]) -> Piece:
        return Piece(start_s, end_s, np.array(rows, self._type))

    def results(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Result]]:
        """Each sampled frame's row, and what it holds."""
        asked = [(question.text, self.labels(column)) for column, question in enumerate(self.questions)]
        for row in rows[rows["state"] < DAMAGED]:
            confidences, boxes = row["confidences"].astype(float).round(4), row["boxes"].astype(float).round(1)
            fields = zip(asked, row["answers"].tolist(), confidences.tolist(), boxes.tolist(), strict=True)
            answers = [
                Answer(text, texts[number], confidence, None if math.isnan(box[0]) else tuple(box))
                for (text, texts), number, confidence, box in (fields if row["state"] == OK else ())
            ]
            yield row, Result(STATUSES[row["state"]], answers, row["tools"] and [Tool(*it) for it in row["tools"]])


def vocabulary(question: Question) -> tuple[str, ...]:
    """A question's answers, numbered so that 0 is the one for an absent tool."""
    return tuple(dict.fromkeys([question.absent, *question.answers]))


@dataclass(frozen=True)
class Timeline:
    """A recording with no holes in it: entry `i` holds from `edges[i]` to `edges[i + 1]`.

    Its times count from the recording's beginning, as players do, where pieces have the frames' own timestamps.
    """

    edges: np.ndarray  # [N + 1]
    rows: np.ndarray  # [N]; their answers mean something where the state is OK
    packer: Packer

    @property
    def states(self) -> np.ndarray:
        return self.rows["state"]

    @classmethod
    def join(cls, pieces: Iterable[Piece], start_s: float, end_s: float, step_s: float, packer: Packer) -> Self:
        """`step_s` is the usual time from one sample to the next. What no piece covers is not scanned."""
        parts: list[np.ndarray] = []

        def mark(time_s: float, state: int) -> None:
            parts.append(packer.piece(time_s, time_s, [packer.marker(time_s, state)]).rows)

        mark(start_s, NO_FRAMES)
        reached = start_s
        for piece in sorted(pieces, key=lambda piece: piece.start_s):
            if piece.start_s > reached:
                mark(reached, NOT_SCANNED)
            parts.append(piece.rows)
            reached = max(reached, piece.end_s)
        if reached < end_s:
            mark(reached, NOT_SCANNED)
        rows = np.concatenate(parts, dtype=parts[0].dtype)
        edges = np.maximum.accumulate(np.append(rows["time_s"], end_s)).clip(max=end_s)

        longest_s = max(SHORTEST_GAP_S, 2 * step_s)
        if len(rows) > 1 and edges[1] - start_s <= longest_s:  # the first frame is often a little late
            edges[1] = start_s
        # A frame does not speak for a long pause in the timestamps after it.
        gaps = np.flatnonzero((np.diff(edges) > longest_s) & (rows["state"] < DAMAGED))
        edges = np.insert(edges, gaps + 1, edges[gaps] + step_s)
        rows = np.insert(rows, gaps + 1, parts[0][0])  # that is a mark for no frames
        lasting = np.diff(edges) > 0
        return cls(np.append(edges[:-1][lasting], end_s) - start_s, rows[lasting], packer)
