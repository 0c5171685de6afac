"""Where a model's inputs and outputs lie in one block of memory."""

import math
from typing import NamedTuple

import numpy as np

from vqla.model.metadata import DETECTIONS, OVERLAY_STRIDE, Description

ALIGNMENT = 256  # what TensorRT asks of a tensor's address


class Slot(NamedTuple):
    dtype: type[np.generic]
    shape: tuple[int, ...]
    offset: int

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def view(self, block: np.ndarray) -> np.ndarray:
        return np.ndarray(self.shape, self.dtype, block, self.offset)


def lay_out(description: Description, questions: int) -> dict[str, Slot]:
    """The outputs come first, so that one short copy brings them all back."""
    spec, screens = description.input_spec, description.screens
    tensors: dict[str, tuple[type[np.generic], tuple[int, ...]]] = {
        "probabilities": (np.float32, (questions, len(description.answers))),
        "boxes": (np.float32, (questions, 4)),
        "signal": (np.float32, (1,)),
        **({"detections": (np.float32, (DETECTIONS, description.detection_columns))} if description.detector else {}),
        **({"overlay": (np.float32, (spec.height // OVERLAY_STRIDE, spec.width // OVERLAY_STRIDE))} if screens else {}),
        "questions": (np.int32, (questions,)),
        "picture": (np.uint8, (spec.height, spec.width, 3)),
    }
    slots, offset = {}, 0
    for name, (dtype, shape) in tensors.items():
        slots[name] = Slot(dtype, shape, offset)
        offset = math.ceil(slots[name].end / ALIGNMENT) * ALIGNMENT
    return slots
