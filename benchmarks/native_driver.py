"""Calls the C library through engine/native/tests/driver.cpp, in a process that has no Python in it."""

import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from vqla import Answer, Result, Tool, VqlaError
from vqla.imaging.boxes import Rectangle
from vqla.imaging.frames import rgb_to_yuv

BUILD = Path(__file__).parents[1] / "build"
# In the order of vqla.h.
FORMATS = (None, "rgb", "bgr", "rgba", "bgra", "nv12", "uyvy", "yuyv")
MATRICES = (None, "bt601", "bt709", "bt2020")
RANGES = (None, False, True)
SEARCH = Rectangle(0, 0, 0, 0)  # has the library find the borders


class Driver:
    def __init__(self, build: Path = BUILD) -> None:
        if not (build / "vqla_driver").exists():
            raise VqlaError(f"the C library is not built in {build}; run .ci/native, which gets ONNX Runtime too")
        self.process: Any = subprocess.Popen(build / "vqla_driver", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.last_ms = 0.0  # that the last call took, by the driver's own clock

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate(timeout=60)
        if self.process.returncode:
            raise VqlaError(f"the driver ended with status {self.process.returncode}")

    def open(self, model: Path, questions: Sequence[int] = (), threads: int = 1) -> None:
        """Close the model and session that are open, if any, and open these."""
        self._call(["open", "cpu", threads, len(questions), *questions, model])

    def use_tools(self, names: Sequence[str]) -> None:
        self._call(["tools", ",".join(names)])

    def answer(
        self,
        pixels: Any,
        roi: Rectangle = SEARCH,
        *,
        pixel_format: str,
        matrix: str | None = None,
        full_range: bool | None = None,
        padding: int = 0,
        repeats: int = 1,
    ) -> Result:
        """`pixels` is as for a Python session, with NV12 as two planes. `padding` bytes follow each row."""
        parts = pixels if isinstance(pixels, tuple) else (pixels, np.empty((1, 0), np.uint8))
        planes = [part.reshape(len(part), -1) for part in parts]
        planes = [np.pad(plane, ((0, 0), (0, padding))) if padding else plane for plane in planes]
        height, width = parts[0].shape[:2]
        words = ["frame", repeats, FORMATS.index(pixel_format), width, height, MATRICES.index(matrix)]
        words += [RANGES.index(full_range), *roi, *(n for plane in planes for n in (plane.size, plane.shape[1]))]
        status, count, *fields = self._call(words, planes)
        rows, listed = list(zip(*[iter(fields)] * 4, strict=True)), 0 if count == "-" else int(count)
        tools = [
            Tool(name, float(share), _numbers(box), _numbers(tip), None) for name, share, box, tip in rows[:listed]
        ]
        answers = [Answer(question, it, float(share), _numbers(box)) for question, it, share, box in rows[listed:]]
        return Result(status, answers, None if count == "-" else tools)

    def _call(self, words: list[Any], planes: Sequence[np.ndarray] = ()) -> list[Any]:
        self.process.stdin.write(f"{' '.join(map(str, words))}\n".encode())
        self.process.stdin.writelines(plane.tobytes() for plane in planes)
        self.process.stdin.flush()
        first, *fields = self.process.stdout.readline().decode().rstrip("\n").split("\t")
        if first in ("error", ""):
            raise VqlaError(fields[0] if fields else "the driver crashed")
        self.last_ms = float(first)
        return fields


def in_format(rgb: np.ndarray, pixel_format: str) -> dict[str, Any]:
    """An image with even sides as a capture card gives it: the arguments of a call about it."""
    if pixel_format[:3] in ("rgb", "bgr"):
        order = [*("rgb".index(colour) for colour in pixel_format[:3]), 0][: len(pixel_format)]
        return {"pixels": np.ascontiguousarray(rgb[..., order]), "pixel_format": pixel_format}
    yuv = rgb_to_yuv(rgb, "bt709")
    luma, chroma = yuv[..., 0].copy(), yuv[:, ::2, 1:].reshape(yuv.shape[:2])
    packed = {"nv12": (luma, chroma[::2].copy()), "uyvy": np.dstack([chroma, luma]), "yuyv": np.dstack([luma, chroma])}
    return {"pixels": packed[pixel_format], "pixel_format": pixel_format, "matrix": "bt709", "full_range": False}


def _numbers(text: str) -> Any:
    return tuple(map(float, text.split())) or None
