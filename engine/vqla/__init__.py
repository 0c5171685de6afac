"""Visual question localized-answering in surgery: a frame and a question in, an answer and a box out."""

from vqla.description import Question
from vqla.engine import Engine, Session
from vqla.errors import QuestionError, VqlaError
from vqla.handover import Answered, Handover
from vqla.results import Answer, Result
from vqla.video_session import VideoSession

__all__ = [
    "Answer",
    "Answered",
    "Engine",
    "Handover",
    "Question",
    "QuestionError",
    "Result",
    "Session",
    "VideoSession",
    "VqlaError",
]
