"""Puts Ctrl-C and SIGTERM off until a safe moment. Raised just anywhere, they could leave a lock held."""

import _thread
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any


class DeferredInterrupt(AbstractContextManager["DeferredInterrupt"]):
    """A signal sets `requested` and calls `wind_down`. KeyboardInterrupt is raised after the block, or at a second."""

    def __init__(self, wind_down: Callable[[], None]) -> None:
        self._wind_down = wind_down
        self.requested = self._allowed = False
        self._former: dict[int, Any] = {}

    def __enter__(self) -> "DeferredInterrupt":
        for number in (signal.SIGINT, signal.SIGTERM):
            ours = signal.getsignal(number) is signal.default_int_handler
            if ours and threading.current_thread() is threading.main_thread():
                self._former[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        for number, handler in self._former.items():
            signal.signal(number, handler)
        if self.requested and kind is None:
            raise KeyboardInterrupt

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """Around a call that may block for ever, and that holds no lock."""
        self._allowed = True
        try:
            if self.requested:
                raise KeyboardInterrupt
            yield
        finally:
            self._allowed = False

    def _handle(self, *_: object) -> None:
        again, self.requested = self.requested, True
        if not again:
            _thread.start_new_thread(self._wind_down, ())  # `threading` takes locks, which this thread may hold now
        if again or self._allowed:
            raise KeyboardInterrupt
