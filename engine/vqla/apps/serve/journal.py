"""All that has been sampled of one source, as lanes for the page and as files to download."""

import io
import threading
from collections.abc import Iterator, Sequence

import numpy as np

from vqla.imaging.boxes import Rectangle
from vqla.timeline.lanes import STAGE_KINDS, Lane, answer_lane, overview
from vqla.timeline.samples import Packer, Piece, Timeline
from vqla.timeline.tables import INTERVAL_COLUMNS, interval_rows, write_csv


class Journal:
    """One thread adds pieces while others read. Its times are timestamps; those of its lanes count from `start_s`."""

    def __init__(self, name: str, packer: Packer, start_s: float, end_s: float, step_s: float) -> None:
        self.name, self.start_s, self.end_s, self._step_s = name, start_s, end_s, step_s
        self.packer = packer
        self.pieces: list[Piece] = []
        self.version = 0
        self._piece_found: Piece | None = None
        self._lock = threading.Lock()
        self._built: tuple[int, Timeline, list[Lane], dict[int, Lane]] | None = None

    def add(self, piece: Piece) -> None:
        self.end_s = max(self.end_s, piece.end_s)
        self.pieces.append(piece)
        self.version += 1

    def lanes(self, asked: Sequence[int]) -> list[Lane]:
        """A lane for each question, then the overview."""
        questions = self.packer.questions
        asked = [number for number in asked if questions[number].kind not in STAGE_KINDS]  # the overview has those
        with self._lock:
            if not self._built or self._built[0] != self.version:
                version = self.version
                timeline = Timeline.join(list(self.pieces), self.start_s, self.end_s, self._step_s, self.packer)
                self._built = (version, timeline, overview(timeline, all_stages=True), {})
            _, timeline, lanes, answers = self._built
            for number in set(asked) - set(answers):
                answers[number] = answer_lane(timeline, number)
            return [*(answers[number] for number in asked), *lanes]

    def csv(self, asked: Sequence[int]) -> Iterator[str]:
        text = io.StringIO()
        write_csv(text, INTERVAL_COLUMNS, interval_rows(self.name, self.lanes(asked)))
        yield text.getvalue()

    def jsonl(self, asked: Sequence[int]) -> Iterator[str]:
        """With no questions asked, it has all of them."""
        columns = list(asked or range(len(self.packer.questions)))
        stages = {lane.kind: lane for lane in self.lanes([]) if lane.kind in STAGE_KINDS}
        for piece in sorted(self.pieces, key=lambda piece: piece.start_s):
            rows = piece.rows.copy()
            for column in columns:  # a stage is that of its lane, as on its card
                if (lane := stages.get(self.packer.questions[column].kind)) and len(lane.starts):
                    assert lane.confidences is not None
                    at = np.searchsorted(lane.starts[1:], rows["time_s"] - self.start_s, "right")
                    rows["answers"][:, column], rows["confidences"][:, column] = lane.values[at], lane.confidences[at]
            yield "".join(self.packer.json_lines(rows, columns, self.start_s))

    def roi_at(self, time_s: float) -> Rectangle | None:
        """That of the sample which holds then, if it has been scanned."""
        piece = self._piece_found
        if not (piece and piece.start_s <= time_s < piece.end_s):
            piece = self._piece_found = next((it for it in self.pieces if it.start_s <= time_s < it.end_s), None)
        if not (piece and len(piece.rows)):
            return None
        row = piece.rows[np.searchsorted(piece.rows["time_s"][1:], time_s, "right")]
        return Rectangle(*row["roi"].tolist()) if row["roi"].any() else None
