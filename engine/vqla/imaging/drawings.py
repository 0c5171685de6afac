"""Drawn instruments on drawn tissue, for the demo and for its model's training. Nothing here is real surgery."""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import cv2
import numpy as np

from vqla.imaging.frames import TimedFrame, YuvFrame, rgb_to_yuv

TOOLS = ("grasper", "scissors", "hook")
SHAFT_COLOURS = {"grasper": (70, 74, 82), "scissors": (52, 70, 112), "hook": (38, 38, 40)}
STEEL = (205, 210, 218)
IVORY = (240, 232, 200)


class Pose(NamedTuple):
    tool: str
    x: float  # of the hinge, in 0..1
    y: float
    angle: float  # radians from pointing right
    size: float  # the jaws' length, as a share of the height
    opening: float  # 0 is closed and 1 wide open

    @property
    def state(self) -> str:
        return "" if self.tool == "hook" else "open" if self.opening > 0.35 else "closed"


def draw_tissue(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    def clouds(cells: int) -> np.ndarray:
        coarse = rng.random((cells, cells * 4 // 3), np.float32)
        return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)[..., None]

    fat = ((clouds(4) - 0.62) * 6).clip(0, 1)
    colour = np.array([175, 72, 76]) * (1 - fat) + np.array([222, 170, 105]) * fat
    vessels = (1 - abs(clouds(7) - 0.5) * 60).clip(0, 1) * clouds(3)
    light = (0.6 + 0.3 * clouds(5) + 0.12 * clouds(24)) * (1 - 0.4 * vessels)
    return (colour * light).clip(0, 255).astype(np.uint8)


def draw_tool(image: np.ndarray, pose: Pose) -> np.ndarray:
    """Draw on RGB, in place. Returns the xyxy box of the tip, in pixels."""
    height, width = image.shape[:2]
    length = pose.size * height
    tip: list[np.ndarray] = []

    def place(points: list[tuple[float, float]], turn: float = 0) -> np.ndarray:
        cos, sin = np.cos(pose.angle + turn), np.sin(pose.angle + turn)
        return np.array(points) @ [[cos, sin], [-sin, cos]] * length + (pose.x * width, pose.y * height)

    def fill(points: np.ndarray, colour: tuple[int, ...]) -> None:
        cv2.fillPoly(image, [(points * 16).astype(np.int32)], colour, cv2.LINE_AA, shift=4)

    shaft = SHAFT_COLOURS[pose.tool]
    fill(place([(-20, -0.5), (-0.3, -0.19), (-0.3, 0.19), (-20, 0.5)]), shaft)
    fill(place([(-20, -0.3), (-0.3, -0.11), (-0.3, -0.05), (-20, -0.1)]), tuple(part + 45 for part in shaft))
    if pose.tool == "hook":
        tip.append(place([(0.3, -0.05), (1, -0.05), (1, 0.45), (0.89, 0.45), (0.89, 0.05), (0.3, 0.05)]))
        fill(tip[-1], STEEL)
        tip.append(place([(-0.35, -0.2), (0.1, -0.2), (0.45, -0.07), (0.45, 0.07), (0.1, 0.2), (-0.35, 0.2)]))
        fill(tip[-1], IVORY)
    else:
        blunt = [(0, 0), (1, 0), (1, 0.17), (0.5, 0.22), (0, 0.14)]
        pointed = [(0, 0), (1.15, 0), (0.5, 0.15), (0, 0.14)]
        for side in (-1, 1):
            jaw = [(x, side * y) for x, y in (blunt if pose.tool == "grasper" else pointed)]
            turn = side * 0.5 * pose.opening
            tip.append(place(jaw, turn))
            fill(tip[-1], STEEL)
            if pose.tool == "grasper":
                fill(
                    place(
                        [(0.4, side * 0.06), (0.88, side * 0.06), (0.88, side * 0.12), (0.4, side * 0.14)],
                        turn,
                    ),
                    shaft,
                )
        tip.append(place([(-0.35, -0.2), (0.08, -0.16), (0.08, 0.16), (-0.35, 0.2)]))
        fill(tip[-1], (150, 155, 165))
    corners = np.vstack(tip)
    return np.hstack([corners.min(0), corners.max(0)]).clip(0, (width, height) * 2)


class Clip:
    """A grasper works throughout, while scissors come in, leave, and give way to a hook."""

    rate = Fraction(30)

    def __init__(self, frame_count: int = 300, width: int = 960, height: int = 720) -> None:
        self.frame_count = frame_count
        self._tissue = draw_tissue(np.random.default_rng(7), width, height)

    def draw(self, number: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """A frame in RGB, and the box of each tool's tip."""
        time = float(number / self.rate)
        away = abs(np.cos(np.pi * time / 5.5)) ** 8  # 1 as the right hand changes tools
        wave = np.sin(time * np.array([0.9, 1.3, 0.7, 2.4, 1.1, 0.8, 4.0]))
        left = Pose("grasper", 0.22 + 0.08 * wave[0], 0.48 + 0.26 * wave[1], 0.3 * wave[2], 0.17, max(0, wave[3]))
        right = Pose(
            "scissors" if time % 11 < 5.5 else "hook",
            0.74 + 0.06 * wave[4] + 0.6 * away,
            0.5 - 0.25 * wave[5],
            np.pi + 0.35 * wave[0],
            0.17,
            max(0, wave[6]),
        )
        image = self._tissue.copy()
        return image, {pose.tool: draw_tool(image, pose) for pose in (left, right)}

    def __iter__(self) -> Iterator[TimedFrame]:
        for number in range(self.frame_count):
            planes = cv2.split(rgb_to_yuv(self.draw(number)[0], "bt709"))
            yield TimedFrame(YuvFrame(tuple(planes), "bt709", full_range=False), float(number / self.rate))
