"""Finds burnt-in text, with the PP-OCR detector that RapidOCR ships. Nothing is read, and nothing is fetched."""

from functools import lru_cache
from importlib.metadata import files
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from vqla.imaging.boxes import Rectangle
from vqla.imaging.frames import HostFrame
from vqla.imaging.preprocessing import InputSpec, preprocess

SHORT_SIDES = (544, 736)  # of its input, for a frame of up to 1080 rows and for a larger one
LONGEST_SIDE = 1600
STRIDE = 32
PIXEL_THRESHOLD, LINE_THRESHOLD = 0.2, 0.5  # the probability of a pixel of text, and its mean over a line
LEAST_ELONGATION = 2.2  # of a line's core; it also takes glints and folds for single characters
UNCLIP = 1.3  # of the core's thickness, by which letters reach beyond it (Differentiable Binarization)
EDGE_LEVELS, EDGE_RISE = 32, 0.1  # a stroke's contrast, and the share of a cell that new strokes fill
CELL = (24, 8)


def find_text(frame: HostFrame, roi: Rectangle) -> list[np.ndarray]:
    """The four corners of each line, in 0..1 of the ROI."""
    width, height = roi.right - roi.left, roi.bottom - roi.top
    short = min(width, height)
    scale = min(1, SHORT_SIDES[short > 1080] / short, LONGEST_SIDE / max(width, height))
    size = [max(1, round(side * scale / STRIDE)) * STRIDE for side in (width, height)]
    rgb, _ = preprocess(frame, InputSpec(size[1], size[0], "linear" if scale > 0.45 else "antialias"), roi)
    blob = cv2.dnn.blobFromImage(rgb, 1 / 127.5, mean=(127.5,) * 3, swapRB=True)
    probabilities = _detector(*size).create_infer_request().infer(blob)[0][0, 0]
    cores, _ = cv2.findContours(
        (probabilities > PIXEL_THRESHOLD).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    lines = []
    for core in cores:
        centre, sides, angle = cv2.minAreaRect(core)
        left, top, across, down = cv2.boundingRect(core)
        own, thickness = probabilities[top : top + down, left : left + across], min(sides) + 1
        if max(sides) + 1 >= LEAST_ELONGATION * thickness and own[own > PIXEL_THRESHOLD].mean() >= LINE_THRESHOLD:
            grown = [side + 2 * UNCLIP * thickness + 2 for side in sides]
            lines.append((cv2.boxPoints((centre, grown, angle)) + 0.5) / size)
    return lines


@lru_cache(maxsize=2)
def _detector(width: int, height: int) -> Any:
    import openvino  # after vqla has turned its telemetry off

    (model,) = (Path(str(file.locate())) for file in files("rapidocr") or () if file.match("*_det_*.onnx"))
    core = openvino.Core()
    graph = core.read_model(model)
    graph.reshape([1, 3, height, width])
    return core.compile_model(graph, "CPU", {"ENABLE_CPU_PINNING": False})


class TextOnset:
    """Notices, at a hundredth of the detector's cost, when a row of sharp strokes comes into view."""

    def __init__(self) -> None:
        self._before: np.ndarray | None = None

    def __call__(self, frame: HostFrame, roi: Rectangle) -> bool:
        plane = frame.planes[0][roi.top : roi.bottom, roi.left : roi.right]
        step = max(1, round(len(plane) / SHORT_SIDES[0]))
        rows = plane[:: 2 * step] if plane.ndim == 2 else frame.grey(plane[:: 2 * step])
        if rows.shape[1] < 3 * CELL[0] * step or len(rows) < CELL[1]:
            return False
        _, edges = cv2.threshold(
            cv2.absdiff(rows[:, 2 * step :], rows[:, : -2 * step]), EDGE_LEVELS, 255, cv2.THRESH_BINARY
        )
        cell = CELL[0] * step, CELL[1] // 2
        whole = edges[: len(edges) // cell[1] * cell[1], : edges.shape[1] // cell[0] * cell[0]]
        density = cv2.resize(whole, None, fx=1 / cell[0], fy=1 / cell[1], interpolation=cv2.INTER_AREA)
        before, self._before = self._before, cv2.dilate(density, np.ones((3, 3), np.uint8))  # glints move a little
        if before is None or before.shape != density.shape:
            return True
        risen = cv2.subtract(density, before) > 255 * EDGE_RISE
        return bool((risen[:, 1:] & risen[:, :-1]).any())
