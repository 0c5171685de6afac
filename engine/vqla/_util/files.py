"""Checks on the paths that users give, and writes that never leave half a file."""

import io
import os
import stat
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from vqla.errors import VqlaError

STANDARD_OUTPUT = Path("-")


def check_input(path: Path) -> None:
    if not path.exists():
        raise VqlaError(f"{path}: no such file; check the path")
    if path.is_dir():
        raise VqlaError(f"{path}: is a folder; give a file")
    if path.is_file() and path.stat().st_size == 0:
        raise VqlaError(f"{path}: the file is empty; copy it again")


def same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()


def file_version(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def check_output(path: Path, inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse, before any work is done, a path that cannot be written or whose contents would be lost."""
    if any(same_file(path, other) for other in inputs):
        raise VqlaError(f"{path}: this command already uses that file; choose another output path")
    if path.is_dir():
        raise VqlaError(f"{path}: is a folder; give a file name")
    if not path.parent.is_dir():
        raise VqlaError(f"{path}: the folder {path.parent} does not exist; create it first")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise VqlaError(f"{path}: cannot be written; choose another output path")
    if path.is_file() and not overwrite:
        raise VqlaError(f"{path}: already exists; add --overwrite to replace it")


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Refuse a second run into the same file or folder. The lock ends with the process, however that ends."""
    from filelock import FileLock, Timeout  # most commands write nothing, and start sooner without it

    real = path.resolve()
    if path == STANDARD_OUTPUT or (real.exists() and not (real.is_file() or real.is_dir())):
        yield
        return
    marker = real / ".lock" if real.is_dir() else real.with_name(f".{real.name[-200:]}.lock")
    try:
        lock = FileLock(marker, timeout=0).acquire()
    except Timeout:
        raise VqlaError(f"{path}: another run is writing there; wait for it, or choose another output") from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot remove an open file
                marker.unlink()


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    """A failed write, such as to a full disk, does not say which file it was."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


class VirtualFile(io.RawIOBase):
    """A file whose bytes lie elsewhere. `read_at` gives some of those at an offset, up to a count."""

    def __init__(self, name: str, size: int, read_at: Callable[[int, int], Any]) -> None:
        self.name, self._size, self._read_at = name, size, read_at
        self._position, self._failed = 0, False

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._failed or self._position >= self._size:
            return 0
        try:
            part = self._read_at(self._position, len(buffer))
        except VqlaError:
            self._failed = True  # FFmpeg may read on, and PyAV prints every error but the last
            raise
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)


class LineFile(AbstractContextManager["LineFile"]):
    """Each line goes out at once. A file never ends in half of one, even when the disk fills."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = io.FileIO(sys.stdout.fileno(), "w", False) if path == STANDARD_OUTPUT else io.FileIO(path, "w")
        self.may_block = not stat.S_ISREG(os.fstat(self._file.fileno()).st_mode)  # as a pipe does that nobody reads

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def write(self, line: str) -> None:
        data, written = f"{line}\n".encode(), 0
        with naming_errors(self._path):
            try:
                while written < len(data):
                    written += os.write(self._file.fileno(), data[written:])
            except OSError:
                with suppress(OSError):  # what went down a pipe cannot be taken back
                    if written:
                        self._file.truncate(self._file.tell() - written)
                raise


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block ends without an error."""
    path = path.resolve()  # a link stays a link
    if path.exists() and not path.is_file():
        raise VqlaError(f"{path}: is not a plain file; choose another output path")
    with naming_errors(path), tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        scratch = Path(folder, path.name)
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
