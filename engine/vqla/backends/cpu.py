"""The frame step of the CPU back ends."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vqla.borders import Rectangle
from vqla.frames import DeviceFrame, Frame
from vqla.picture import PictureSpec, prepare
from vqla.results import Outputs


@dataclass(frozen=True)
class CpuRunner:
    spec: PictureSpec
    infer: Callable[[np.ndarray], Outputs]
    stream = None

    def __call__(self, frame: Frame, area: Rectangle | None = None) -> tuple[Outputs, Rectangle]:
        assert not isinstance(frame, DeviceFrame)
        picture, area = prepare(frame, self.spec, area)
        return self.infer(picture), area
