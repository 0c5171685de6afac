"""Reads a `views.csv`: real frames, each marked as inside the body or not."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from vqla.errors import VqlaError
from vqla.imaging.images import read_image
from vqla.imaging.preprocessing import InputSpec, preprocess
from vqla_training.data.formats.text import read_table

IS_INSIDE = {"inside": True, "outside": False, "menu": False, "black": None, "unclear": None}


class ScopeView(NamedTuple):
    video: str
    image: np.ndarray  # preprocessed
    is_inside: bool


def read_views(folder: Path, spec: InputSpec) -> list[ScopeView]:
    views = []
    for origin, row in read_table(folder / "views.csv", ("video", "image", "view")):
        if (view := row["view"].lower()) not in IS_INSIDE:
            raise VqlaError(f"{origin}: the view {row['view']!r} is not one of {', '.join(IS_INSIDE)}; correct it")
        if (is_inside := IS_INSIDE[view]) is not None:
            image, _ = preprocess(read_image(folder / row["image"].replace("\\", "/")), spec)
            views.append(ScopeView(row["video"], image, is_inside))
    if not views:
        raise VqlaError(f"{folder / 'views.csv'}: has no view that is inside, outside or a menu; add some")
    return views
