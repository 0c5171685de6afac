"""The engine, which holds a model, and its sessions, which hold questions."""

import copy
import math
import threading
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from vqla._util.text import first_line
from vqla.backends import Runner, all_backends, open_backend
from vqla.backends.cpu import ON_THE_GPU
from vqla.errors import BackendError, QuestionError, VqlaError
from vqla.imaging.boxes import Rectangle
from vqla.imaging.frames import ColourMatrix, DeviceFrame, Frame, HostFrame, frame_from_array, host_frame, is_on_gpu
from vqla.model.matching import match_question, match_tools
from vqla.model.metadata import STAGE_KINDS, Question
from vqla.model.model_file import ModelFile
from vqla.model.reading import ResultReader
from vqla.model.results import Outputs, Result, check_finite

MAX_QUESTIONS = 1024


class Engine:
    """A loaded model: `robotic`, `laparoscopic`, or the path of a model file.

    With no `backend`, the fastest that works here is used, and `backend` then names it.
    `threads` caps the cores that inference takes.
    """

    def __init__(self, model: str | Path, *, backend: str | None = None, threads: int | None = None) -> None:
        if threads is not None and threads < 1:
            raise VqlaError(f"threads is {threads}; it must be 1 or more")
        self.threads = threads
        self.backend, self.model, self._loaded = open_backend(model, backend, threads)

    @property
    def questions(self) -> tuple[Question, ...]:
        """The questions that the model was trained on."""
        return self.model.description.questions

    def frame_buffer(self, shape: tuple[int, ...]) -> np.ndarray:
        """A uint8 array to capture frames into. For a GPU it is pinned, which spares the host a copy of each."""
        if not all_backends()[self.backend].needs_gpu:
            return np.empty(shape, np.uint8)
        from vqla.backends.cuda.driver import pinned_bytes

        return pinned_bytes(math.prod(shape)).reshape(shape)

    def on_one_core(self) -> "Engine":
        """Another of the same model, for work side by side."""
        other = copy.copy(self)
        other.threads, other._loaded = 1, all_backends()[self.backend].load(self.model, 1)
        return other

    def session(
        self, questions: Iterable[str] | str | None = None, *, tools: Iterable[str] | str | None = None
    ) -> "Session":
        """Match typed questions to the model's, once, for any number of frames. None asks all of them.

        `tools` are the only ones in use, so that no instrument gets another's name.
        """
        in_use = None if tools is None else match_tools(tools, self.model.description)
        if questions is None:
            asked = self.questions
        else:
            texts = [questions] if isinstance(questions, str) else list(questions)
            if not 1 <= len(texts) <= MAX_QUESTIONS:
                raise QuestionError(f"{len(texts)} questions were given; ask from 1 to {MAX_QUESTIONS}")
            asked = tuple(match_question(text, self.model.description) for text in texts)
        # A query needs no row of the model's table, unless it is about the stage.
        numbers = {question: row for row, question in enumerate(self.questions)}
        by_kind = {question.kind: row for row, question in enumerate(self.questions) if question.kind in STAGE_KINDS}
        rows = [numbers.get(question, by_kind.get(question.kind, 0)) for question in asked]
        distinct, order = np.unique(np.array(rows, np.int32), return_inverse=True)
        try:
            runner = self._loaded.runner(distinct)
        except Exception as error:  # the runtimes' own errors share no narrower base
            raise BackendError(self.model.path, {self.backend: first_line(error)}) from error
        return Session(self.model, asked, runner, order, in_use)


class Session:
    """Answers its questions about any frame. Calls from several threads take turns."""

    def __init__(
        self,
        model: ModelFile,
        questions: tuple[Question, ...],
        runner: Runner,
        order: np.ndarray,
        tools: tuple[str, ...] | None,
    ) -> None:
        self.tools, self.reader = tools, ResultReader(model.description, questions, tools)
        self.questions, self.answers = questions, model.description.answers
        self._model, self._runner, self._order = model, runner, order
        self._lock = threading.Lock()
        self.is_on_gpu = runner.stream is not None

    def __call__(
        self, frame: Any, *, pixel_format: str, matrix: ColourMatrix | None = None, full_range: bool | None = None
    ) -> Result:
        """`frame` is uint8, with any strides, in NumPy or on the GPU.

        "rgb", "bgr", "rgba" and "bgra" are [height, width, 3 or 4]. "uyvy" and "yuyv" are [height, width, 2], and
        "nv12" is [height * 3 / 2, width] or a tuple of its two planes in NumPy; these need `matrix` and `full_range`.
        """
        return self.answer(self.wrap(frame, pixel_format, matrix, full_range))

    def wrap(self, frame: Any, pixel_format: str, matrix: ColourMatrix | None, full_range: bool | None) -> Frame:
        """A caller's pixels as a frame, without a copy."""
        if not is_on_gpu(frame):
            return host_frame(frame, pixel_format, matrix, full_range)
        if self._runner.stream is None:
            raise VqlaError(ON_THE_GPU)
        from vqla.backends.cuda.device_frames import frame_from_device  # needs packages that the plain install lacks

        with self._lock:  # its stream is made to wait
            return frame_from_device(frame, pixel_format, self._runner.stream, matrix, full_range)

    def sample(self, frame: Frame, roi: Rectangle, steps: tuple[int, int] = (1, 1)) -> HostFrame:
        """Every few rows and columns of `roi`, on the host. Only their brightness may be read."""
        if isinstance(frame, DeviceFrame):
            with self._lock:
                return self._runner.grey(frame, roi, steps)
        plane = frame.planes[0][roi.top : roi.bottom : steps[0], roi.left : roi.right : steps[1]]
        return replace(frame, planes=(plane,))

    def answer(self, frame: Frame) -> Result:
        """Answer about a frame from `vqla.video` or `vqla.images`."""
        return self.result(*self.run(frame, None))

    def infer(self, model_input: np.ndarray) -> Outputs:
        """The model's raw outputs for an input that is already preprocessed."""
        return self.run(
            frame_from_array(model_input, "rgb"), Rectangle(0, 0, model_input.shape[1], model_input.shape[0])
        )[0]

    def result(self, outputs: Outputs, roi: Rectangle) -> Result:
        return self.reader.read(outputs, roi)

    def run(self, frame: Frame, roi: Rectangle | None) -> tuple[Outputs, Rectangle]:
        """The model's raw outputs for `roi`, or else for the region of interest that it finds."""
        with self._lock:
            (probabilities, boxes, *of_frame), roi = self._runner(frame, roi)
            outputs = Outputs(
                probabilities[self._order], boxes[self._order], *(it.copy() for it in of_frame if it is not None)
            )
        check_finite(outputs, self._model.path)
        return outputs, roi
