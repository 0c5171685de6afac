"""Visual question localized-answering in surgery: a frame and a question in, an answer and a box out."""

from vqla.description import Question
from vqla.engine import Engine, Session
from vqla.errors import QuestionError, VqlaError
from vqla.results import Answer, Result

__all__ = ["Answer", "Engine", "Question", "QuestionError", "Result", "Session", "VqlaError"]
