"""The questions that pages ask by number: the model's own, and then the queries that have been typed."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace

from vqla.errors import QuestionError
from vqla.imaging.boxes import Rectangle
from vqla.model.instruments import RawAnswer
from vqla.model.matching import match_question
from vqla.model.metadata import Description, Question
from vqla.model.queries import TIME_KINDS
from vqla.model.query_answers import Listing
from vqla.model.reading import ResultReader
from vqla.model.results import Answer, Result

MOST_QUERIES = 200


class QuestionTable:
    """Queries are answered from what the model's own questions leave, so a new one needs no new scan."""

    def __init__(self, description: Description, tools: Sequence[str] | None) -> None:
        self.description, self.tools = description, tools
        self.all: tuple[Question, ...] = description.questions
        self._lock, self._reader = threading.Lock(), self.reader([])

    def add(self, text: str) -> int:
        question = match_question(text, self.description, over_time=True)
        with self._lock:
            if question not in self.all:
                if len(self.all) >= len(self.description.questions) + MOST_QUERIES:
                    raise QuestionError(f"the server holds {MOST_QUERIES} typed questions; start it again for more")
                self.all += (question,)
                self._reader = self.reader(self.all[len(self.description.questions) :])
            return self.all.index(question)

    def numbers(self, items: Iterable[str | int]) -> list[int]:
        numbers = list(dict.fromkeys(map(int, items)))
        if not all(0 <= number < len(self.all) for number in numbers):
            raise ValueError("there is no question of that number")
        return numbers

    def reader(self, queries: Sequence[Question]) -> ResultReader:
        return ResultReader(self.description, [it for it in queries if it.kind not in TIME_KINDS], self.tools)

    def with_queries(self, result: Result, listing: Listing | None, roi: Rectangle) -> list[Answer | None]:
        """A frame's answers by number. A question about the whole recording has none."""
        reader = self._reader
        if not (result.answers and reader.questions):
            return list(result.answers)
        found = dict(zip(reader.questions, self.answers(reader, result, listing, roi).answers, strict=True))
        return [*result.answers, *map(found.get, self.all[len(result.answers) :])]

    def answers(self, reader: ResultReader, result: Result, listing: Listing | None, roi: Rectangle) -> Result:
        """`result` answers the model's own questions."""
        if not result.answers:
            return result
        by_kind = {it.kind: answer for it, answer in zip(self.all, result.answers, strict=False)}
        stages = {row: by_kind[reader.questions[row].kind] for row in reader.direct}
        direct = {row: RawAnswer(it.answer, it.confidence, None) for row, it in stages.items()}
        return replace(reader.result(direct, listing, roi), tools=result.tools)
