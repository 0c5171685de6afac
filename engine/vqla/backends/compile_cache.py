"""Keeps what a runtime compiled. Running a wrong or damaged one can crash, so a file must prove itself."""

import hashlib
import io
import os
import re
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from vqla._util.files import atomic_path
from vqla.model.model_file import ModelFile

MOST_BYTES = 1_000_000_000  # beyond which the least recently used files go


class SealedFile:
    """What was compiled from one model file for one runtime and device. Its file is a seal, then the content."""

    def __init__(self, model: ModelFile, suffix: str, *made_for: object) -> None:
        source = model.source()
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
            model_hash = hashlib.file_digest(file, "sha256").hexdigest()
        self._key = hashlib.sha256(repr((model_hash, made_for)).encode()).hexdigest()
        self.path = Path(os.environ.get("VQLA_CACHE") or user_cache_path("vqla"), self._key + suffix)

    def read(self) -> bytes | None:
        try:
            seal, _, content = self.path.read_bytes().partition(b"\n")
        except OSError:
            return None
        with suppress(OSError):  # the cache may be read-only
            self.path.touch()
        return content if seal == self._seal(content) else None

    def write(self, content: bytes) -> None:
        """Processes that start at once each write; the file is replaced whole, so either one's will do."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(self.path) as scratch:
            scratch.write_bytes(self._seal(content) + b"\n" + content)
        with suppress(FileNotFoundError):  # another process is clearing it too
            self._evict()

    def _evict(self) -> None:
        own = (path for path in self.path.parent.iterdir() if re.fullmatch(r"[0-9a-f]{64}\.(blob|plan)", path.name))
        total = 0
        for path in sorted(own, key=lambda path: -path.stat().st_mtime_ns):
            if (total := total + path.stat().st_size) > MOST_BYTES and path != self.path:
                path.unlink()

    def _seal(self, content: bytes) -> bytes:
        return f"{self._key} {hashlib.sha256(content).hexdigest()}".encode()
