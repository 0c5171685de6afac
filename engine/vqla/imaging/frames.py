"""A frame as its source holds it: planes of bytes, and what they mean."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal, NamedTuple, Self

import cv2
import numpy as np

from vqla.errors import VqlaError

MAX_SIDE = 16384
MAX_PIXELS = 8192 * 8192  # two 8K frames
SIZE_LIMIT = f"the limit of {MAX_SIDE} pixels a side and {MAX_PIXELS // 10**6} megapixels"
COLOUR_STEPS = 1024
_DLPACK_GPU_MEMORY = (2, 13)  # kDLCUDA and kDLCUDAManaged


@dataclass(frozen=True)
class PackedFormat:
    channels: int
    rgb_channels: tuple[int, int, int]  # where red, green and blue are
    to_rgb: int | None  # OpenCV's conversion codes
    to_grey: int


PIXEL_FORMATS = {
    "rgb": PackedFormat(3, (0, 1, 2), None, cv2.COLOR_RGB2GRAY),
    "bgr": PackedFormat(3, (2, 1, 0), cv2.COLOR_BGR2RGB, cv2.COLOR_BGR2GRAY),
    "rgba": PackedFormat(4, (0, 1, 2), cv2.COLOR_RGBA2RGB, cv2.COLOR_RGBA2GRAY),
    "bgra": PackedFormat(4, (2, 1, 0), cv2.COLOR_BGRA2RGB, cv2.COLOR_BGRA2GRAY),
}
YUV_FORMATS = ("nv12", "uyvy", "yuyv")

Stereo = Literal["side-by-side", "top-bottom"]
ColourMatrix = Literal["bt601", "bt709", "bt2020"]
_RED_AND_BLUE_WEIGHTS = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}


@dataclass(frozen=True)
class PackedFrame:
    """One plane of interleaved colours."""

    planes: tuple[np.ndarray]
    format: PackedFormat

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.planes[0]), self.planes[0].shape[1]

    def grey(self, samples: np.ndarray) -> np.ndarray:
        """The full-range brightness of samples of the first plane."""
        if samples.strides[0] < samples.strides[1]:  # whole rows that were transposed
            return self.grey(samples.swapaxes(0, 1)).T
        if samples.strides[1] > samples.shape[2]:  # OpenCV would gather them a pixel at a time
            samples = cv2.merge([np.ascontiguousarray(channel) for channel in samples.transpose(2, 0, 1)])
        return cv2.cvtColor(samples, self.format.to_grey)

    def rgb(self, planes: list[np.ndarray]) -> np.ndarray:
        """RGB from this frame's planes, once they have been resized to one size."""
        return planes[0] if self.format.to_rgb is None else cv2.cvtColor(planes[0], self.format.to_rgb)


@dataclass(frozen=True)
class YuvFrame:
    """A decoder's Y, U and V planes. U and V may be smaller than Y."""

    planes: tuple[np.ndarray, ...]
    matrix: ColourMatrix
    full_range: bool

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.planes[0]), self.planes[0].shape[1]

    def grey(self, samples: np.ndarray) -> np.ndarray:
        return samples if self.full_range else (samples - np.float32(16)) * np.float32(255 / 219)

    def rgb(self, planes: list[np.ndarray]) -> np.ndarray:
        # A quarter step breaks ties upwards, so that OpenCV's integer and float paths give preprocess.h's bytes.
        return cv2.transform(cv2.merge(planes), np.add(self.colour_weights(), (0, 0, 0, 0.25)) / COLOUR_STEPS)

    def colour_weights(self) -> np.ndarray:
        """[3, 4]: R, G and B as whole-number weights of Y, U and V and an offset, in COLOUR_STEPS."""
        return (_yuv_to_rgb(self.matrix, self.full_range) * COLOUR_STEPS).round().astype(int)


@dataclass(frozen=True)
class DeviceFrame:
    """Interleaved colours in GPU memory."""

    address: int
    shape: tuple[int, int]  # height and width
    strides: tuple[int, int, int]  # bytes between rows, pixels and colours
    format: PackedFormat
    owner: object  # keeps the memory alive
    span: tuple[int, int] = field(default=(0, 0), kw_only=True)  # the first of its bytes, and their count

    def top_left(self, height: int, width: int) -> Self:
        return replace(self, shape=(height, width))

    def moved(self, shift: int, owner: object) -> Self:
        return replace(self, address=self.address + shift, owner=owner, span=(self.span[0] + shift, self.span[1]))


HostFrame = PackedFrame | YuvFrame
Frame = HostFrame | DeviceFrame


class TimedFrame(NamedTuple):
    frame: HostFrame
    time_s: float


@cache
def _yuv_to_rgb(matrix: ColourMatrix, full_range: bool) -> np.ndarray:
    """[3, 4]: the weights of Y, U and V, then an offset."""
    red, blue = _RED_AND_BLUE_WEIGHTS[matrix]
    green = 1 - red - blue
    weights = np.array(
        [
            [1, 0, 2 * (1 - red)],
            [1, -2 * blue * (1 - blue) / green, -2 * red * (1 - red) / green],
            [1, 2 * (1 - blue), 0],
        ]
    )
    if not full_range:
        weights *= (255 / 219, 255 / 224, 255 / 224)
    return np.column_stack([weights, -weights @ (0 if full_range else 16, 128, 128)])


def rgb_to_yuv(rgb: np.ndarray, matrix: ColourMatrix) -> np.ndarray:
    """An RGB image as interleaved, limited-range YUV."""
    inverse = np.linalg.inv(np.vstack([_yuv_to_rgb(matrix, False), (0, 0, 0, 1)]))
    return cv2.transform(rgb, inverse[:3])


def host_frame(pixels: Any, pixel_format: str, matrix: ColourMatrix | None, full_range: bool | None) -> HostFrame:
    """Wrap a caller's pixels, in any format, without copying them."""
    if pixel_format not in YUV_FORMATS:
        return frame_from_array(pixels, pixel_format)
    if matrix not in _RED_AND_BLUE_WEIGHTS or full_range not in (False, True):
        raise VqlaError(
            f"{pixel_format} needs matrix (one of {', '.join(_RED_AND_BLUE_WEIGHTS)}) and full_range (True or False); "
            'HD capture cards usually give matrix="bt709", full_range=False'
        )
    planes = _nv12_planes(pixels) if pixel_format == "nv12" else _packed_422_planes(pixels, pixel_format)
    check_size(planes[0].shape[1], planes[0].shape[0], "the frame")
    return YuvFrame(planes, matrix, bool(full_range))


def frame_from_array(pixels: np.ndarray, pixel_format: str) -> PackedFrame:
    """Wrap an array of interleaved colours without copying it."""
    _check_array(pixels)
    return PackedFrame((pixels,), checked_format(pixels.dtype, pixels.shape, pixel_format))


def _nv12_planes(pixels: Any) -> tuple[np.ndarray, ...]:
    parts = pixels if isinstance(pixels, tuple) else (pixels,)
    for part in parts:
        _check_array(part)
    shapes = [part.shape for part in parts]
    if len(parts) == 1 and parts[0].ndim == 2:
        parts = tuple(np.split(parts[0], [len(parts[0]) * 2 // 3]))
    if len(parts) == 2 and parts[0].ndim == 2 and parts[0].size:
        luma, chroma = parts
        height, width = ((side + 1) // 2 for side in luma.shape)
        if chroma.shape in ((height, 2 * width), (height, width, 2)):
            chroma = chroma.reshape(height, width, 2)
            return luma, chroma[..., 0], chroma[..., 1]
    raise VqlaError(
        f"the frame's shape is {' and '.join(map(str, shapes))}; nv12 needs (height * 3 / 2, width), "
        "or a tuple of the Y and UV planes"
    )


def _packed_422_planes(pixels: np.ndarray, pixel_format: str) -> tuple[np.ndarray, ...]:
    _check_array(pixels)
    if pixels.ndim != 3 or pixels.shape[2] != 2 or pixels.shape[1] % 2 or not pixels.size:
        raise VqlaError(f"the frame's shape is {pixels.shape}; {pixel_format} needs (height, even width, 2)")
    luma = pixel_format.index("y")
    return pixels[..., luma], pixels[:, ::2, 1 - luma], pixels[:, 1::2, 1 - luma]


def _check_array(pixels: object) -> None:
    if not isinstance(pixels, np.ndarray):
        raise VqlaError(f"the frame is a {type(pixels).__name__}; pass a NumPy array of uint8")
    _check_type(pixels.dtype)


def _check_type(dtype: np.dtype) -> None:
    if dtype != np.uint8:
        raise VqlaError(f"the frame's type is {dtype}; pass uint8, from 0 to 255")


def checked_format(dtype: np.dtype, shape: tuple[int, ...], pixel_format: str) -> PackedFormat:
    if pixel_format not in PIXEL_FORMATS:
        known = ", ".join([*PIXEL_FORMATS, *YUV_FORMATS])
        raise VqlaError(f"unknown pixel format {pixel_format!r}; use one of {known}")
    layout = PIXEL_FORMATS[pixel_format]
    _check_type(dtype)
    if len(shape) != 3 or shape[2] != layout.channels or 0 in shape:
        raise VqlaError(f"the frame's shape is {shape}; {pixel_format} needs (height, width, {layout.channels})")
    check_size(shape[1], shape[0], "the frame")
    return layout


def is_on_gpu(pixels: object) -> bool:
    if isinstance(pixels, np.ndarray):
        return False
    if hasattr(pixels, "__dlpack_device__"):
        return pixels.__dlpack_device__()[0] in _DLPACK_GPU_MEMORY
    return hasattr(pixels, "__cuda_array_interface__")


def check_size(width: int, height: int, name: str) -> None:
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise VqlaError(f"{name}: {width}x{height} is over {SIZE_LIMIT}; scale it down")
