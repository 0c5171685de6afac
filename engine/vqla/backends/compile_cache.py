"""Keeps what a runtime compiled. Running a wrong or damaged one can crash, so a file must prove itself."""

import hashlib
import os
from pathlib import Path

from platformdirs import user_cache_path

from vqla._util.files import atomic_path


class SealedFile:
    """What was compiled from one model file for one runtime and device. Its file is a seal, then the content."""

    def __init__(self, model: Path, suffix: str, *made_for: object) -> None:
        with model.open("rb") as file:
            model_hash = hashlib.file_digest(file, "sha256").hexdigest()
        self._key = hashlib.sha256(repr((model_hash, made_for)).encode()).hexdigest()
        self.path = Path(os.environ.get("VQLA_CACHE") or user_cache_path("vqla"), self._key + suffix)

    def read(self) -> bytes | None:
        try:
            seal, _, content = self.path.read_bytes().partition(b"\n")
        except OSError:
            return None
        return content if seal == self._seal(content) else None

    def write(self, content: bytes) -> None:
        """Processes that start at once each write; the file is replaced whole, so either one's will do."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(self.path) as scratch:
            scratch.write_bytes(self._seal(content) + b"\n" + content)

    def _seal(self, content: bytes) -> bytes:
        return f"{self._key} {hashlib.sha256(content).hexdigest()}".encode()
