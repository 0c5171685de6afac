"""Reads a folder of images as a recording."""

import re
from fractions import Fraction
from pathlib import Path

import numpy as np

from vqla.errors import VqlaError
from vqla.imaging.frames import HostFrame
from vqla.imaging.images import IMAGE_SUFFIXES, read_image
from vqla.video.decoding import USUAL_RATE
from vqla.video.recorded.indexed import IndexedReader


class FolderReader(IndexedReader):
    """The images in natural order: `frame2` comes before `frame10`. Without a `rate`, their times are nominal."""

    def __init__(self, folder: Path, rate: Fraction | None = None) -> None:
        images = (path for path in folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES and path.name[0] != ".")
        self.paths = sorted(images, key=_natural_order)
        if not self.paths:
            raise VqlaError(f"{folder}: holds no images; give the folder that has the PNG or JPEG frames")
        self.timed, rate = rate is not None, rate or Fraction(USUAL_RATE)
        super().__init__(str(folder), rate, np.arange(len(self.paths) + 1) / float(rate))

    def close(self) -> None:
        """Nothing stays open between images."""

    def _image(self, number: int) -> HostFrame:
        return read_image(self.paths[number])


def _natural_order(path: Path) -> tuple[list[int | str], str]:
    parts = re.split(r"([0-9]+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name
