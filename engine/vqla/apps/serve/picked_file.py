"""A recording that the user picked in the browser. Blocks of it are fetched as they are read, and never saved."""

import io
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import lru_cache
from itertools import count
from typing import Any

from vqla._util.files import VirtualFile
from vqla.errors import VqlaError
from vqla.video.recorded.base import Reader
from vqla.video.recorded.files import open_recording

BLOCK_BYTES = 1 << 20
KEPT_BLOCKS = 24
PATIENCE_S = 60

_ids = count()  # shared, so that a late reply about another file is never taken for this one's


class PickedFile:
    """`request` asks the page for a block, from any thread. The page's reply is passed to `receive`."""

    def __init__(self, name: str, size: int, request: Callable[[dict[str, Any]], object]) -> None:
        self.name, self.size, self._request = name, size, request
        self._waiting: dict[int, Future[bytes]] = {}
        self._closed = False
        self._block = lru_cache(KEPT_BLOCKS)(self._fetch)

    def open_reader(self, threads: int | None = None, track: int | None = None) -> Reader:
        file = io.BufferedReader(VirtualFile(self.name, self.size, self._read_at))
        return open_recording(file, threads=threads, track=track)

    def receive(self, reply: bytes) -> None:
        if waiting := self._waiting.pop(int.from_bytes(reply[:4]), None):
            waiting.set_result(reply[4:])

    def close(self) -> None:
        self._closed = True
        while self._waiting:
            self._waiting.popitem()[1].set_result(b"")

    def _read_at(self, offset: int, count: int) -> memoryview:
        number, start = divmod(offset, BLOCK_BYTES)
        return memoryview(self._block(number))[start : start + count]

    def _fetch(self, number: int) -> bytes:
        offset, key = number * BLOCK_BYTES, next(_ids)
        size = min(BLOCK_BYTES, self.size - offset)
        reply = self._waiting[key] = Future()
        if not self._closed:
            self._request({"id": key, "offset": offset, "size": size})
            if wait([reply], PATIENCE_S).done and len(reply.result()) == size:
                return reply.result()
        raise VqlaError(f"{self.name}: the browser can no longer read it, as it was moved or changed; open it again")
