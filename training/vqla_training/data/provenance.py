"""Marks what a model was trained on, without keeping a name, which may be a patient's."""

import hashlib
from collections.abc import Iterable

from vqla_training.data.labels import LabelledFrame


def mark_of(frame: LabelledFrame) -> str:
    """Of its video's name or, if it names none, of its image."""
    return hashlib.sha256(frame.video.encode() if frame.video else frame.image.read_bytes()).hexdigest()[:8]


def already_seen(frames: Iterable[LabelledFrame], marks: Iterable[str]) -> list[str]:
    known = set(marks)
    return sorted({frame.video or frame.image.name for frame in frames if known and mark_of(frame) in known})
