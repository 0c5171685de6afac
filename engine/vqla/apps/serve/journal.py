"""All that has been sampled of one source, as lanes for the page and as files to download."""

import io
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from vqla.apps.serve.questions import QuestionTable
from vqla.imaging.boxes import Rectangle
from vqla.model.metadata import STAGE_KINDS
from vqla.model.queries import TIME_KINDS, Query
from vqla.model.results import Answer, Result
from vqla.timeline.lanes import Lane, answer_lane, overview
from vqla.timeline.over_time import TimeAnswer, answer_over_time
from vqla.timeline.samples import OK, Packer, Piece, Timeline
from vqla.timeline.tables import INTERVAL_COLUMNS, interval_rows, write_csv


class Journal:
    """One thread adds pieces while others read. Its times are timestamps; those of its lanes count from `start_s`."""

    def __init__(self, name: str, packer: Packer, start_s: float, end_s: float, step_s: float) -> None:
        self.name, self.start_s, self.end_s, self._step_s = name, start_s, end_s, step_s
        self.packer = packer
        self.pieces: list[Piece] = []
        self.version = 0
        self._piece_found: Piece | None = None
        self._lock = threading.RLock()
        self._built: tuple[int, Timeline, list[Lane], dict[int, Lane]] | None = None
        self._queried: dict[int, tuple[Packer, dict[float, Piece]]] = {}  # each query's own pieces, by their start

    def add(self, piece: Piece) -> None:
        self.end_s = max(self.end_s, piece.end_s)
        self.pieces.append(piece)
        self.version += 1

    def lanes(self, table: QuestionTable, asked: Sequence[int]) -> list[Lane]:
        """A lane for each question about frames, then the overview, which has the stages."""
        asked = [number for number in asked if table.all[number].kind not in (*STAGE_KINDS, *TIME_KINDS)]
        with self._lock:
            _, timeline, lanes, answers = self._current()
            for number in set(asked) - set(answers):
                is_own = number < len(self.packer.questions)
                answers[number] = answer_lane(timeline, number) if is_own else self._query_lane(table, number)
            return [*(answers[number] for number in asked), *lanes]

    def over_time(self, table: QuestionTable, asked: Sequence[int]) -> dict[int, TimeAnswer]:
        queries = {n: it for n in asked if isinstance(it := table.all[n], Query) and it.kind in TIME_KINDS}
        lanes = overview(self._current()[1], doubtful=True) if queries else []
        return {number: answer_over_time(question, lanes) for number, question in queries.items()}

    def csv(self, table: QuestionTable, asked: Sequence[int]) -> Iterator[str]:
        text = io.StringIO()
        write_csv(text, INTERVAL_COLUMNS, interval_rows(self.name, self.lanes(table, asked)))
        yield text.getvalue()

    def jsonl(self, table: QuestionTable, asked: Sequence[int]) -> Iterator[str]:
        """With no questions about frames asked, it has all of the model's."""
        own = range(len(self.packer.questions))
        columns = [number for number in asked if table.all[number].kind not in TIME_KINDS] or own
        stages = {lane.kind: lane for lane in self.lanes(table, []) if lane.kind in STAGE_KINDS and len(lane.starts)}
        reader = table.reader([table.all[number] for number in columns if number not in own])
        for piece in sorted(self.pieces, key=lambda piece: piece.start_s):
            lines = []
            for row, result in self.packer.results(piece.rows):
                time_s = round(float(row["time_s"]) - self.start_s, 6)
                if result.answers:
                    answers = [
                        _of_lane(stages.get(it.kind), time_s, answer)
                        for it, answer in zip(table.all, result.answers, strict=False)
                    ]
                    listing, roi = reader.listing(row["detections"]), Rectangle(*row["roi"].tolist())
                    queried = iter(table.answers(reader, Result("ok", answers), listing, roi).answers)
                    result = replace(result, answers=[answers[n] if n in own else next(queried) for n in columns])
                lines.append(result.to_json(int(row["frame"]), time_s) + "\n")
            yield "".join(lines)

    def roi_at(self, time_s: float) -> Rectangle | None:
        """That of the sample which holds then, if it has been scanned."""
        piece = self._piece_found
        if not (piece and piece.start_s <= time_s < piece.end_s):
            piece = self._piece_found = next((it for it in self.pieces if it.start_s <= time_s < it.end_s), None)
        if not (piece and len(piece.rows)):
            return None
        row = piece.rows[np.searchsorted(piece.rows["time_s"][1:], time_s, "right")]
        return Rectangle(*row["roi"].tolist()) if row["roi"].any() else None

    def _current(self) -> tuple[int, Timeline, list[Lane], dict[int, Lane]]:
        with self._lock:
            if not self._built or self._built[0] != self.version:
                version = self.version
                timeline = Timeline.join(list(self.pieces), self.start_s, self.end_s, self._step_s, self.packer)
                self._built = (version, timeline, overview(timeline, all_stages=True), {})
            return self._built

    def _query_lane(self, table: QuestionTable, number: int) -> Lane:
        reader = table.reader([table.all[number]])
        packer, done = self._queried.setdefault(number, (Packer(reader.questions), {}))

        def packed(row: np.ndarray) -> tuple:
            if row["state"] != OK:
                return packer.marker(float(row["time_s"]), int(row["state"]))
            result = reader.result({}, reader.listing(row["detections"]), Rectangle(*row["roi"].tolist()))
            return packer.row(float(row["time_s"]), -1, replace(result, tools=None))

        for piece in (pieces := list(self.pieces)):
            if piece.start_s not in done:
                done[piece.start_s] = packer.piece(piece.start_s, piece.end_s, list(map(packed, piece.rows)))
        own = [done[piece.start_s] for piece in pieces]
        return answer_lane(Timeline.join(own, self.start_s, self.end_s, self._step_s, packer), 0)


def _of_lane(lane: Lane | None, time_s: float, answer: Answer) -> Answer:
    """A stage is that of its lane, as on its card."""
    if lane is None or lane.confidences is None:
        return answer
    at = np.searchsorted(lane.starts[1:], time_s + 1e-5, "right")
    return replace(answer, answer=lane.labels[lane.values[at]], confidence=float(lane.confidences[at]))
