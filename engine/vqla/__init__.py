"""Visual question localized-answering in surgery: a frame and a question in, an answer and a box out."""

from vqla.engine import Engine, Session
from vqla.errors import QuestionError, VqlaError
from vqla.model.metadata import Question
from vqla.model.results import Answer, Result, Tool
from vqla.tracking.handover import Answered, Handover
from vqla.tracking.video_session import VideoSession

__all__ = [
    "Answer",
    "Answered",
    "Engine",
    "Handover",
    "Question",
    "QuestionError",
    "Result",
    "Session",
    "Tool",
    "VideoSession",
    "VqlaError",
]
