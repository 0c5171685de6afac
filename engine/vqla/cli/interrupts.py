"""Puts Ctrl-C and SIGTERM off until a safe moment. Raised just anywhere, they could leave a lock held."""

import _thread
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

PATIENCE_S = 1  # `timeout` signals twice at once, and people press twice


def repeat_swallowed_interrupt(unraisable: Any) -> None:
    """A `sys.unraisablehook`. Python drops an interrupt that lands in a finalizer, and the command would run on."""
    if unraisable.exc_type is not KeyboardInterrupt:
        return sys.__unraisablehook__(unraisable)
    ours = signal.getsignal(signal.SIGTERM) is signal.default_int_handler  # a background job ignores SIGINT
    # Later, or it would land in this hook and be dropped again.
    threading.Timer(0.05, _thread.interrupt_main, [signal.SIGTERM if ours else signal.SIGINT]).start()


class DeferredInterrupt(AbstractContextManager["DeferredInterrupt"]):
    """A signal sets `requested` and calls `wind_down`. KeyboardInterrupt comes after the block, or with a later one."""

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
        if not self.requested:
            self.requested, self._first_at = True, time.monotonic()
            _thread.start_new_thread(self._wind_down, ())  # `threading` takes locks, which this thread may hold now
        if self._allowed or time.monotonic() - self._first_at > PATIENCE_S:
            raise KeyboardInterrupt
