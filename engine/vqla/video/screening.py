"""Decides what written video may show of each frame: the endoscopic view, without panels, insets or text."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from vqla.engine import Engine
from vqla.imaging.frames import HostFrame
from vqla.model.metadata import Description
from vqla.model.results import Status
from vqla.tracking.handover import Answered
from vqla.video.text_detection import TextOnset, find_text

STAND_IN = "laparoscopic"  # it judges for a model that cannot, and knows both kinds of surgery
SEARCH_EVERY_S = 1.0
MOST_HELD_PIXELS = 200e6
OVERLAY_PEAK, OVERLAY_EDGE = 0.5, 0.12  # a panel or an inset has a cell over the first, and reaches to the second
OVERLAY_MARGIN = 0.3  # of a cell
RECTANGULAR = 0.7  # the share of its bounding box that such a region fills

logger = logging.getLogger("vqla")


class Screened(NamedTuple):
    answered: Answered
    image: HostFrame
    status: Status
    hidden: list[np.ndarray] | None  # polygons, in 0..1 of the ROI; None is all of it


class Screening:
    """Text is searched for once a second, and whenever strokes appear.

    Frames wait for the next search and lose what either search found, so text is hidden from its first frame.
    """

    def __init__(self, description: Description, keep_not_surgery: bool) -> None:
        engine = None if description.screens else Engine(STAND_IN, backend="openvino", threads=1)
        self._stand_in = engine and engine.session(engine.questions[0].text)
        self._shown = {"ok", "other-surgery", *["not-surgery"] * keep_not_surgery}
        self._onset, self._warned = TextOnset(), keep_not_surgery
        self._held: list[Screened] = []
        self._text: list[np.ndarray] = []  # in the first held frame

    def push(self, answered: Answered, image: HostFrame) -> Iterator[Screened]:
        """The frames that are now ready, in order."""
        status, overlay = self._judged(answered, image)
        if status not in self._shown or (self._held and _is_break(self._held[-1].answered, answered)):
            yield from self.flush()
        if status not in self._shown:
            yield Screened(answered, image, status, None)
            return
        has_new_strokes, held = self._onset(image, answered.roi), self._held
        if (
            has_new_strokes
            or not held
            or answered.time_s - held[0].answered.time_s >= SEARCH_EVERY_S
            or len(held) * np.prod(image.planes[0].shape[:2]) > MOST_HELD_PIXELS
        ):
            yield from self._release(find_text(image, answered.roi))
        insets = [] if overlay is None or status == "not-surgery" else overlay_regions(overlay)
        self._held.append(Screened(answered, image, status, insets))

    def flush(self) -> Iterator[Screened]:
        held = self._held
        yield from self._release(find_text(held[-1].image, held[-1].answered.roi) if held[1:] else [])

    def _release(self, found: list[np.ndarray]) -> Iterator[Screened]:
        held, text, self._held, self._text = self._held, self._text + found, [], found
        # An inset keeps its place, so its neighbours in time make up for a frame in which it is missed.
        insets = list({corners.tobytes(): corners for frame in held for corners in frame.hidden or ()}.values())
        return (frame._replace(hidden=text + insets) for frame in held)

    def _judged(self, answered: Answered, image: HostFrame) -> tuple[Status, np.ndarray | None]:
        status = answered.result.status
        if not self._stand_in or status not in self._shown:
            return status, answered.overlay
        outputs, _ = self._stand_in.run(image, answered.roi)
        if outputs.status == "not-surgery" and not self._warned:
            self._warned = True
            logger.warning("Frames that the %s model takes for no surgery are black; see --keep-not-surgery.", STAND_IN)
        return "not-surgery" if outputs.status == "not-surgery" else status, outputs.overlay


def _is_break(before: Answered, after: Answered) -> bool:
    return before.roi != after.roi or after.time_s - before.time_s > SEARCH_EVERY_S


def overlay_regions(overlay: np.ndarray) -> list[np.ndarray]:
    """Hysteresis thresholding of a model's map. A region becomes one rectangle or, if it is bent, one for each row."""
    if overlay.max() < OVERLAY_PEAK:
        return []
    _, regions, facts, _ = cv2.connectedComponentsWithStats((overlay >= OVERLAY_EDGE).view(np.uint8), connectivity=4)
    boxes = []
    for number in np.unique(regions[overlay >= OVERLAY_PEAK]):
        left, top, width, height, area = facts[number].tolist()
        if area >= RECTANGULAR * width * height:
            boxes.append((left, top, left + width, top + height))
        else:
            runs = np.argwhere(np.diff(regions == number, prepend=False, append=False)).reshape(-1, 4).tolist()
            boxes += [(start, row, stop, row + 1) for row, start, _, stop in runs]
    grown = np.array(boxes) + OVERLAY_MARGIN * np.array([-1, -1, 1, 1])
    return list(grown[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2) / overlay.shape[::-1])
