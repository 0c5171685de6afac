"""The colours in which tools are drawn."""

from collections.abc import Iterable
from itertools import cycle

type Colour = tuple[int, int, int]

# Light, for dark text, and unlike tissue.
TOOL_COLOURS = (
    (110, 235, 130),
    (100, 210, 255),
    (255, 225, 90),
    (205, 170, 255),
    (90, 240, 220),
    (255, 180, 100),
    (200, 240, 110),
    (170, 195, 255),
    (255, 160, 225),
    (60, 200, 165),
    (250, 245, 185),
    (150, 150, 255),
    (190, 255, 215),
    (215, 195, 60),
)
NEUTRAL = (225, 225, 225)  # for all that is no tool


def tool_colours(names: Iterable[str]) -> dict[str, Colour]:
    return dict(zip(dict.fromkeys(names), cycle(TOOL_COLOURS)))
