"""Knows a recording by its content, wherever it lies and whatever it is called."""

import hashlib
from pathlib import Path

BLOCKS, BLOCK_BYTES = 64, 1 << 16


def fingerprint(path: Path, size: int) -> str:
    """Of the file's first `size` bytes. It samples them, since reading an archive whole would take days."""
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for start in [*range(0, size, max(BLOCK_BYTES, size // BLOCKS)), max(0, size - BLOCK_BYTES)]:
            file.seek(start)
            digest.update(file.read(min(BLOCK_BYTES, size - start)))
    return digest.hexdigest()[:32]
