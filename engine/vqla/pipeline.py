"""Runs the two ends of a stream on their own threads. The queues are short, so memory stays flat."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Generic, TypeVar

Item = TypeVar("Item")

DEPTH = 4


class Channel(Generic[Item]):
    """A short queue between two threads. The producer can finish it, and either can close it."""

    def __init__(self, depth: int) -> None:
        self._items: deque[Item] = deque()
        self._depth, self._changed = depth, threading.Condition()
        self._ended = False
        self._error: Exception | None = None

    def put(self, item: Item) -> bool:
        """Wait for room. False if nobody will take the item."""
        with self._changed:
            self._changed.wait_for(lambda: len(self._items) < self._depth or self._ended)
            if not self._ended:
                self._items.append(item)
                self._changed.notify_all()
            return not self._ended

    def get(self, timeout_s: float | None = None) -> Item | None:
        """None at the end. Raises TimeoutError, or the producer's error once its items are used up."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._items or self._ended, timeout_s):
                raise TimeoutError
            if self._items:
                self._changed.notify_all()
                return self._items.popleft()
            if self._error:
                raise self._error
            return None

    def __iter__(self) -> Iterator[Item]:
        while (item := self.get()) is not None:
            yield item

    def finish_after(self, produce: Callable[[], None]) -> None:
        """The body of the producer's thread."""
        failure = None
        try:
            produce()
        except Exception as error:  # it is raised again on the consumer's thread
            failure = error
        with self._changed:
            if not self._ended:
                self._ended, self._error = True, failure
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._ended = True
            self._items.clear()
            self._changed.notify_all()


@contextmanager
def read_ahead(items: Iterable[Item]) -> Iterator[Channel[Item]]:
    """`items`, in order, produced on another thread. Its errors are raised where their item would be."""
    channel: Channel[Item] = Channel(DEPTH)

    def produce() -> None:
        all(map(channel.put, items))

    thread = threading.Thread(target=channel.finish_after, args=[produce], name="vqla-read")
    thread.start()
    try:
        yield channel
    finally:
        channel.close()
        thread.join()


@contextmanager
def write_behind(write: Callable[[Item], None]) -> Iterator[Callable[[Item], None]]:
    """`write`, called in order on another thread. All that was handed over is written, however the block ends."""
    pending: deque[Future[None]] = deque()

    def hand_over(item: Item) -> None:
        pending.append(thread.submit(write, item))
        if len(pending) > DEPTH:
            pending.popleft().result()

    with ThreadPoolExecutor(1, "vqla-write") as thread:
        yield hand_over
        for future in pending:
            future.result()
