"""Tells which files are recordings, and opens each with the reader for its content."""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from vqla._util.files import check_input
from vqla.errors import VqlaError
from vqla.imaging.images import IMAGE_SUFFIXES
from vqla.video.recorded.base import Reader
from vqla.video.recorded.reader import VideoReader

# A file with such an ending that cannot be read is a failure. Any other is judged by its content.
VIDEO_SUFFIXES = frozenset(
    ".3gp .264 .265 .asf .avi .dv .flv .h264 .h265 .hevc .m2t .m2ts .m2v .m4v .mkv .mov .mp4 .mpeg .mpg .mts .mxf "  # noqa: SIM905
    ".ts .vob .webm .wmv .y4m".split()
)
DICOM_PREAMBLE = 128  # bytes


class Contents(NamedTuple):
    recordings: list[Path]
    others: list[Path]


def open_recording(source: Path | BinaryIO, *, threads: int | None = None, track: int | None = None) -> Reader:
    if isinstance(source, Path):
        check_input(source)
    with ExitStack() as stack:
        file = stack.enter_context(source.open("rb")) if isinstance(source, Path) else source
        if not _is_dicom(file):
            return VideoReader(source, threads=threads, track=track)
        from vqla.video.recorded.dicom import open_dicom  # pydicom takes a tenth of a second to load

        reader = open_dicom(file, threads)
        stack.pop_all()
        return reader


def contents_of(folder: Path) -> Contents:
    """At any depth. Hidden files are left out: macOS puts one beside each recording that it copies."""
    contents = Contents([], [])
    for path in sorted(folder.rglob("*")):
        if not any(part.startswith(".") for part in path.relative_to(folder).parts) and not path.is_dir():
            (contents.recordings if _is_recording(path) else contents.others).append(path)
    return contents


def _is_dicom(file: BinaryIO) -> bool:
    found = file.read(DICOM_PREAMBLE + 4)[DICOM_PREAMBLE:] == b"DICM"
    file.seek(0)
    return found


def _is_recording(path: Path) -> bool:
    if path.suffix.lower() in VIDEO_SUFFIXES:
        return True
    if path.is_file() and path.suffix.lower() not in IMAGE_SUFFIXES:
        with suppress(VqlaError, OSError), open_recording(path) as reader:
            return reader.frame_count != 1
    return False
