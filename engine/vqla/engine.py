"""The engine, which holds a model, and its sessions, which hold questions."""

import threading
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from vqla import bundled
from vqla.backends import Runner, open_backend
from vqla.borders import Rectangle
from vqla.description import Question
from vqla.errors import QuestionError, VqlaError
from vqla.frames import Frame, frame_from_array
from vqla.matching import match_question
from vqla.model_file import ModelFile
from vqla.picture import prepare
from vqla.results import Outputs, Result, check_finite, make_result

MAX_QUESTIONS = 1024


class Engine:
    """A loaded model: `robotic`, `laparoscopic`, or the path of a model file.

    With no `backend`, the fastest that works here is used. `threads` caps the cores that inference takes.
    """

    def __init__(self, model: str | Path, *, backend: str | None = None, threads: int | None = None) -> None:
        if threads is not None and threads < 1:
            raise VqlaError(f"threads is {threads}; it must be 1 or more")
        self.model = ModelFile.read(bundled.resolve(model, bundled.INT8))
        self.backend, self._backend = open_backend(self.model, backend, threads)

    @property
    def questions(self) -> tuple[Question, ...]:
        """The questions that the model was taught."""
        return self.model.description.questions

    def session(self, questions: Iterable[str] | str | None = None) -> "Session":
        """Match typed questions to the model's, once, for any number of frames. None asks all of them."""
        if questions is None:
            rows = list(range(len(self.questions)))
        else:
            texts = [questions] if isinstance(questions, str) else list(questions)
            if not 1 <= len(texts) <= MAX_QUESTIONS:
                raise QuestionError(f"{len(texts)} questions were given; ask from 1 to {MAX_QUESTIONS}")
            rows = [match_question(text, self.questions) for text in texts]
        runner = self._backend.runner(np.array(rows, np.int32))
        return Session(self.model, tuple(self.questions[row] for row in rows), runner)


class Session:
    """Answers its questions about any frame. Calls from several threads take turns."""

    def __init__(self, model: ModelFile, questions: tuple[Question, ...], runner: Runner) -> None:
        self.questions = questions
        self._model, self._runner = model, runner
        self._lock = threading.Lock()

    def __call__(self, frame: np.ndarray, *, pixel_format: str) -> Result:
        """`frame` is uint8 [height, width, 3], and `pixel_format` is "rgb" or "bgr"."""
        return self.answer(frame_from_array(frame, pixel_format))

    def answer(self, frame: Frame) -> Result:
        """Answer about a frame from `vqla.video` or `vqla.images`."""
        picture, area = prepare(frame, self._model.description.picture)
        return self.result(self.infer(picture), area)

    def infer(self, picture: np.ndarray) -> Outputs:
        """The model's raw outputs for a prepared picture."""
        with self._lock:
            outputs = Outputs(*map(np.copy, self._runner(picture)))
        check_finite(outputs, self._model.path)
        return outputs

    def result(self, outputs: Outputs, area: Rectangle) -> Result:
        return make_result(outputs, area, self.questions, self._model.description.answers)
