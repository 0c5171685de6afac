"""Reads still images."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from vqla._util.files import check_input
from vqla.errors import VqlaError
from vqla.imaging.frames import SIZE_LIMIT, PackedFrame, check_size, frame_from_array

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")


def read_image(path: Path) -> PackedFrame:
    """The image as a viewer shows it. Pillow, unlike OpenCV, refuses a cut-off file instead of padding it."""
    check_input(path)
    try:
        with _open(path) as image:
            check_size(*image.size, str(path))
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith("I;16"):  # `convert` would clip these to white
                return _rgb_frame(Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)))
            return _rgb_frame(image)
    except UnidentifiedImageError:
        raise VqlaError(f"{path}: not an image; give a PNG or JPEG, or use `vqla stream` for video") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise VqlaError(f"{path}: is over {SIZE_LIMIT}; scale it down") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise VqlaError(f"{path}: cannot be read ({error}); copy or save it again") from None


def is_image(path: Path) -> bool:
    """Pillow knows the header of MPEG video too, and reads none of it."""
    if path.suffix.lower() in IMAGE_SUFFIXES or not path.is_file():
        return True
    try:
        with _open(path) as image:
            return image.format != "MPEG"
    except (OSError, Image.DecompressionBombError, Image.DecompressionBombWarning):
        return False


def _open(path: Path) -> Image.Image:
    with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
        return Image.open(path)


def _rgb_frame(image: Image.Image) -> PackedFrame:
    if image.has_transparency_data:  # what is wholly transparent may hold anything, and is taken for black border
        pixels = np.asarray(image.convert("RGBA"))
        shown = pixels[..., 3:] > 0
        return frame_from_array(pixels[..., :3] * (shown if shown.any() else True), "rgb")
    return frame_from_array(np.asarray(image if image.mode == "RGB" else image.convert("RGB")), "rgb")
