"""Notices a source that keeps sending one frame."""

import cv2
import numpy as np

from vqla.imaging.frames import HostFrame

SAMPLES = (96, 54)
MOVED_LEVELS, MOVED_SHARE = 16, 0.002  # so many samples changing by so much is movement
DRIFT_LEVELS = 2  # and so is this mean change; less is what encoding a picture again does to it
MEMORY_S = 0.4
REPEAT_SHARE = 0.05  # of samples that may differ in a repeated frame; a sensor's noise changes most


class FreezeWatch:
    """A frozen source does not move and mostly repeats exactly. A still scene has the sensor's noise."""

    def __init__(self, after_s: float) -> None:
        self._after_s = after_s
        self._reference: np.ndarray = np.empty(0, np.uint8)
        self._previous = self._reference
        self.since = self._previous_at = self._score = 0.0
        self._frozen = False

    def is_frozen(self, frame: HostFrame, now: float) -> bool:
        samples = cv2.resize(frame.planes[0], SAMPLES, interpolation=cv2.INTER_NEAREST)
        previous, step_s = self._previous, now - self._previous_at
        self._previous, self._previous_at = samples, now
        if self._moved(samples):
            self._reference, self.since, self._score, self._frozen = samples, now, 0, False
            return False
        repeat = int(np.count_nonzero(samples != previous)) < REPEAT_SHARE * samples.size
        self._score += (repeat - self._score) * min(1, step_s / MEMORY_S)  # about the share of repeats of late
        self._frozen |= self._score > 0.5 and now - self.since >= self._after_s
        return self._frozen

    def _moved(self, samples: np.ndarray) -> bool:
        if samples.shape != self._reference.shape:
            return True
        change = cv2.absdiff(samples, self._reference)
        return bool((change > MOVED_LEVELS).mean() > MOVED_SHARE or change.mean() > DRIFT_LEVELS)
