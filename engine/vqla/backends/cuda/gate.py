"""Keeps a graph's capture apart from all of vqla's other use of the GPU.

ONNX Runtime captures in global mode, which another thread's calls break, and it and PyTorch synchronise the whole
device as they set up, which breaks another's capture.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

Entry = Literal["shared", "urgent", "exclusive"]  # `urgent` does not give way to those who wait for `exclusive`


class Gate:
    """A readers-writer lock. A thread that is inside may enter again."""

    def __init__(self) -> None:
        self._changed, self._thread = threading.Condition(), threading.local()
        self._inside = self._waiting = 0
        self._is_held = False

    @contextmanager
    def entered(self, how: Entry) -> Iterator[None]:
        if getattr(self._thread, "is_inside", False):
            yield
            return
        with self._changed:
            if how == "exclusive":
                self._waiting += 1
                try:
                    self._changed.wait_for(lambda: not self._inside)
                finally:
                    self._waiting -= 1
                    self._changed.notify_all()
                self._is_held = True
            elif self._is_held or self._waiting:
                self._changed.wait_for(lambda: not self._is_held and (how == "urgent" or not self._waiting))
            self._inside += 1
            self._thread.is_inside = True
        try:
            yield
        finally:
            with self._changed:
                self._inside -= 1
                self._is_held = self._thread.is_inside = False
                if how == "exclusive" or self._waiting:
                    self._changed.notify_all()
