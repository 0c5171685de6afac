"""Checks that a labelled image is whole, and the one that its labels were drawn on."""

from pathlib import Path

from PIL import ExifTags, Image

from vqla.errors import VqlaError
from vqla_training.data.labels import LabelledFrame


def displayed_size(path: Path) -> tuple[int, int]:
    with Image.open(path) as image:
        return image.size[::-1] if image.getexif().get(ExifTags.Base.Orientation, 1) > 4 else image.size


def check_stated_size(labels: LabelledFrame, size: tuple[int, int]) -> None:
    if labels.size not in (None, size):
        assert labels.size
        cause = "is turned by its EXIF rotation, or was rotated, and so is" if labels.size == size[::-1] else "is"
        raise VqlaError(
            f"{labels.origin}: {labels.image} {cause} {size[0]}x{size[1]}, but its labels are for "
            f"{labels.size[0]}x{labels.size[1]}; use the labelled frames, saved with no rotation"
        )
