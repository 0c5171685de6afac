"""Follows instruments from frame to frame: constant velocity, and two rounds of matching as in ByteTrack."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from vqla.imaging.boxes import iou
from vqla.model.instruments import SCORE, Instrument
from vqla.model.metadata import FIRST_CLASS_COLUMN, Detector
from vqla.tracking.smoothing import ANSWER_S, SPEED_S, box_share

KEPT_S = 1.5  # how long a track outlasts its instrument's last sighting
COASTING_S = 0.25  # and for how much of that it goes on moving
NAME_S = 0.25  # the time constant of class probabilities
WEAK = 0.5  # of the threshold: such a detection continues a track, but starts none
REACH, REACH_A_SECOND = 0.1, 0.25  # of the ROI, by which a box may lie off its prediction


@dataclass
class _Track:
    raw: np.ndarray  # its last detection
    smoothed: np.ndarray
    seen_s: float
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(4))
    number: int | None = None  # given when it is first listed
    listed_s: float | None = None  # since when it has been
    is_confirmed: bool = False
    shown: dict[object, int] = field(default_factory=dict)


class Tracker:
    """Without `smooth`, it only numbers each frame's own detections."""

    def __init__(self, detector: Detector, numbers: Iterator[int], smooth: bool) -> None:
        self._threshold, self._numbers, self._smooth = detector.threshold, numbers, smooth
        self._classes = slice(FIRST_CLASS_COLUMN, FIRST_CLASS_COLUMN + len(detector.classes))
        self.reset()

    def reset(self) -> None:
        self._tracks: list[_Track] = []
        self._time_s: float | None = None

    def __call__(self, rows: np.ndarray, time_s: float) -> tuple[list[Instrument], np.ndarray]:
        """The instruments to list, and all rows that speak for a tool being in view. Time must advance."""
        step_s, self._time_s = math.inf if self._time_s is None else time_s - self._time_s, time_s
        self._tracks = [track for track in self._tracks if time_s - track.seen_s <= KEPT_S]
        scores = rows[:, SCORE].tolist()
        matched = self._match(rows, scores, time_s)
        for index, track in matched.items():
            self._update(track, rows[index], time_s, step_s)
        for index, score in enumerate(scores):
            if score >= self._threshold and index not in matched:
                # One frame alone starts no track that shows, unless frames are far apart.
                matched[index] = _Track(rows[index], rows[index].astype(float), time_s, is_confirmed=step_s > ANSWER_S)
                matched[index].smoothed[SCORE] *= -math.expm1(-step_s / ANSWER_S)
                self._tracks.append(matched[index])
        if not self._smooth:
            listed = sorted(index for index in matched if scores[index] >= self._threshold)
            return [Instrument(rows[index].tolist(), self._number(matched[index])) for index in listed], rows

        for track in self._tracks:
            if track.seen_s < time_s:
                track.smoothed[SCORE] *= math.exp(-step_s / ANSWER_S)
            least = self._threshold * (1 if track.listed_s is None else WEAK)
            if not (track.is_confirmed and track.smoothed[SCORE] >= least):
                track.listed_s = None
            elif track.listed_s is None:
                track.listed_s = time_s
        # The longest listed comes first, so that a question about one of two tools stays with it.
        shown = sorted((it for it in self._tracks if it.listed_s is not None), key=lambda it: it.listed_s or 0)
        untracked = [rows[index] for index in range(len(rows)) if index not in matched]
        instruments = [Instrument(track.smoothed.tolist(), self._number(track), track.shown) for track in shown]
        return instruments, np.array([*(track.smoothed for track in self._tracks), *untracked])

    def _number(self, track: _Track) -> int:
        if track.number is None:
            track.number = next(self._numbers)
        return track.number

    def _match(self, rows: np.ndarray, scores: list[float], time_s: float) -> dict[int, _Track]:
        """By the detection's row. Sure detections choose first, and among them the likeliest pairs."""
        candidates = [index for index, score in enumerate(scores) if score >= WEAK * self._threshold]
        if not (candidates and self._tracks):
            return {}
        found, unseen_s = rows[candidates], np.array([[time_s - track.seen_s] for track in self._tracks])
        last = np.array([track.raw for track in self._tracks])
        predicted = last[:, :4] + np.array([it.velocity for it in self._tracks]) * np.minimum(unseen_s, COASTING_S)
        overlap = iou(predicted[:, None], found[:, :4])
        distance = np.abs(predicted[:, None] - found[:, :4]).mean(axis=2) / (REACH + REACH_A_SECOND * unseen_s)
        alike = np.sqrt([track.smoothed[self._classes] for track in self._tracks]) @ np.sqrt(found[:, self._classes]).T
        is_sure = found[:, SCORE] >= self._threshold
        possible = (overlap > 0.4) | (is_sure & (distance < 0.4 + 0.8 * alike))
        is_established = np.array([[track.number is not None] for track in self._tracks])
        affinity = overlap - distance + 0.5 * alike - 0.3 * unseen_s + 0.3 * is_established + 10 * is_sure
        pairs = sorted(zip((-affinity[possible]).tolist(), np.argwhere(possible).tolist(), strict=True))
        matched: dict[int, _Track] = {}
        taken = set()
        for _, (track, candidate) in pairs:
            if track not in taken and candidates[candidate] not in matched:
                matched[candidates[candidate]] = self._tracks[track]
                taken.add(track)
        return matched

    def _update(self, track: _Track, row: np.ndarray, time_s: float, step_s: float) -> None:
        unseen_s = time_s - track.seen_s
        track.velocity -= math.expm1(-unseen_s / SPEED_S) * ((row[:4] - track.raw[:4]) / unseen_s - track.velocity)
        shares = np.full(len(row), -math.expm1(-unseen_s / ANSWER_S))
        shares[:SCORE], shares[SCORE] = box_share(track.velocity, unseen_s), -math.expm1(-step_s / ANSWER_S)
        shares[self._classes] = -math.expm1(-unseen_s / NAME_S)
        track.smoothed += shares * (row - track.smoothed)
        track.raw, track.seen_s, track.is_confirmed = row, time_s, True
