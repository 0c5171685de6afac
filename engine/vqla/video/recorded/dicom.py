"""Reads DICOM: frames that are stored one by one, or a video stream within. Only pixels and times leave it."""

import io
import warnings
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, BinaryIO

import numpy as np
import pydicom
from pydicom.encaps import parse_fragments
from pydicom.pixels import apply_color_lut, as_pixel_options, get_decoder
from pydicom.uid import MPEGTransferSyntaxes

from vqla._util.files import VirtualFile
from vqla.errors import VqlaError
from vqla.imaging.frames import HostFrame, Stereo, TimedFrame, check_size, frame_from_array
from vqla.video.decoding import USUAL_RATE
from vqla.video.recorded.base import Reader
from vqla.video.recorded.indexed import IndexedReader
from vqla.video.recorded.reader import VideoReader

PIXEL_DATA = b"\xe0\x7f\x10\x00"  # its tag
ITEM_HEADER = 8  # bytes
MOST_FRAMES = 20_000_000

warnings.filterwarnings("ignore", module="pydicom")  # its warnings quote the values of tags


def open_dicom(file: BinaryIO, threads: int | None) -> Reader:
    """The reader closes the file."""
    name = str(file.name)
    try:
        tags = pydicom.dcmread(file, stop_before_pixels=True)
        syntax = tags.file_meta.TransferSyntaxUID
        if file.read(8 if syntax.is_implicit_VR else 12)[:4] != PIXEL_DATA:
            raise VqlaError(f"{name}: is DICOM that holds no frames, or is cut off; give a whole recording")
        check_size(tags.Columns, tags.Rows, name)
        if syntax in MPEGTransferSyntaxes:
            return _Video(file, tags, threads)
        if not get_decoder(syntax).is_available:
            raise VqlaError(f"{name}: its frames are {syntax.name}; run `pip install 'pylibjpeg[all]'` to read them")
        return _Frames(file, tags)
    except VqlaError:
        raise
    except Exception as error:  # pydicom's errors share no narrower base, and their text may quote a tag
        raise VqlaError(f"{name}: is DICOM that cannot be read ({type(error).__name__}); export it again") from None


def _steps(tags: pydicom.Dataset, unstated_s: float) -> np.ndarray:
    """How long each frame lasts."""
    count = int(tags.get("NumberOfFrames") or 1)
    if not 0 < count <= MOST_FRAMES:
        raise ValueError
    since_last = np.array(tags.get("FrameTimeVector") or [], float, ndmin=1) / 1000
    if len(since_last) == count > 1 and since_last[1:].min() > 0:
        return np.append(since_last[1:], since_last[-1])
    rate = float(tags.get("CineRate") or tags.get("RecommendedDisplayFrameRate") or 0)
    step_s = float(tags.get("FrameTime") or 0) / 1000 or (1 / rate if rate else unstated_s)
    if not 0 < step_s < np.inf:
        raise ValueError
    return np.full(count, step_s)


def _rate(steps: np.ndarray) -> Fraction:
    return Fraction(1 / float(np.median(steps))).limit_denominator(1001)


def _fragments(file: BinaryIO) -> tuple[list[int], list[int]]:
    """Where the items after the offset table begin, and their sizes."""
    start, starts, sizes = file.tell(), parse_fragments(file)[1][1:], []
    for offset in starts:
        file.seek(offset + 4)
        sizes.append(int.from_bytes(file.read(4), "little"))
    file.seek(start)
    return starts, sizes


class _Frames(IndexedReader):
    def __init__(self, file: BinaryIO, tags: pydicom.Dataset) -> None:
        steps, syntax = _steps(tags, 1 / USUAL_RATE), tags.file_meta.TransferSyntaxUID
        super().__init__(str(file.name), _rate(steps), np.append(0, steps.cumsum()))
        self._file, self._tags, self._start, self._decoder = file, tags, file.tell(), get_decoder(syntax)
        self._options = as_pixel_options(tags, pixel_keyword="PixelData")
        if syntax.is_encapsulated and len((found := _fragments(file))[0]) == self.frame_count:
            # Without this table, each frame is looked for from the first.
            self._options["extended_offsets"] = ([offset - found[0][0] for offset in found[0]], found[1])

    def close(self) -> None:
        self._file.close()

    def _image(self, number: int) -> HostFrame:
        self._file.seek(self._start)
        try:
            pixels, _ = self._decoder.as_array(self._file, index=number, **self._options)
        except (ValueError, RuntimeError, IndexError, OSError):
            raise VqlaError(f"{self.name}: frame {number} is damaged or missing") from None
        colours, bits = self._tags.PhotometricInterpretation, self._tags.BitsStored
        if colours == "PALETTE COLOR":
            pixels = apply_color_lut(pixels, self._tags)[..., :3]
            bits = 8 * pixels.itemsize
        pixels = (pixels >> max(0, bits - 8)).astype(np.uint8, copy=False)
        if pixels.ndim == 2:
            pixels = np.dstack([~pixels if colours == "MONOCHROME1" else pixels] * 3)
        return frame_from_array(pixels, "rgb")


class _Video(Reader):
    """The stream within, on the clock that the tags state."""

    start_s = 0.0

    def __init__(self, file: BinaryIO, tags: pydicom.Dataset, threads: int | None) -> None:
        super().__init__(str(file.name))
        starts, sizes = _fragments(file)
        edges = np.append(0, np.cumsum(sizes)).tolist()

        def read_at(offset: int, count: int) -> bytes:
            item = int(np.searchsorted(edges, offset, "right")) - 1
            file.seek(starts[item] + ITEM_HEADER + offset - edges[item])
            return file.read(min(count, edges[item + 1] - offset))

        stream = io.BufferedReader(VirtualFile(self.name, edges[-1], read_at))
        self._file, self._inner = file, (inner := VideoReader(stream, threads=threads))
        steps = _steps(tags, float(1 / inner.rate))
        self.rate, self.frame_count = _rate(steps), inner.frame_count or len(steps)
        self._own = np.append(0, steps.cumsum())
        self._theirs = inner.frame_at(inner.start_s).time_s + np.arange(len(self._own)) / float(inner.rate)
        self.end_s = self.duration_s = self._to_own(inner.end_s or self._theirs[-1])

    def close(self) -> None:
        self._inner.close()
        self._file.close()

    def cancel(self) -> None:
        self._inner.cancel()

    def stated_stereo(self) -> Stereo | None:
        return self._inner.stated_stereo()

    def frames(
        self, start_s: float | None = None, end_s: float | None = None, *, every_s: float | None = None
    ) -> Iterator[TimedFrame]:
        span = (None if time_s is None else _mapped(time_s, self._own, self._theirs) for time_s in (start_s, end_s))
        pace = float(self.rate / self._inner.rate)
        for frame, time_s in self._inner.frames(*span, every_s=every_s and every_s * pace):
            self._take_damage()
            yield TimedFrame(frame, self._to_own(time_s))
        self._take_damage()

    def frame_at(self, time_s: float) -> TimedFrame:
        frame, shown_s = self._inner.frame_at(_mapped(time_s, self._own, self._theirs))
        return TimedFrame(frame, self._to_own(shown_s))

    def _to_own(self, time_s: float) -> float:
        return _mapped(time_s, self._theirs, self._own)

    def _take_damage(self) -> None:
        while self._inner.damage:
            found = self._inner.damage.pop(0)
            self.damage.append(found._replace(start_s=self._to_own(found.start_s), end_s=self._to_own(found.end_s)))


def _mapped(time_s: float, source: Any, target: Any) -> float:
    """Past the stated frames, the last one's pace goes on."""
    beyond = max(0, time_s - source[-1]) * (target[-1] - target[-2]) / (source[-1] - source[-2])
    return round(float(np.interp(time_s, source, target) + beyond), 6)
