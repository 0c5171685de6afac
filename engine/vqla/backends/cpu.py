"""The frame step of the CPU back ends."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vqla.errors import VqlaError
from vqla.imaging.boxes import Rectangle
from vqla.imaging.frames import DeviceFrame, Frame, HostFrame
from vqla.imaging.preprocessing import InputSpec, preprocess
from vqla.model.results import Outputs

ON_THE_GPU = "the frame is on the GPU, but the back end is not; pass a NumPy array, or see `vqla info`"


@dataclass(frozen=True)
class CpuRunner:
    spec: InputSpec
    infer: Callable[[np.ndarray], Outputs]
    stream = None

    def __call__(self, frame: Frame, roi: Rectangle | None = None) -> tuple[Outputs, Rectangle]:
        assert not isinstance(frame, DeviceFrame)
        model_input, roi = preprocess(frame, self.spec, roi)
        return self.infer(model_input), roi

    def grey(self, frame: DeviceFrame, roi: Rectangle, steps: tuple[int, int]) -> HostFrame:
        raise VqlaError(ON_THE_GPU)
