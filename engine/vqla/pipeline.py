"""Runs the stages of a stream on their own threads. The queues are short, so memory stays flat."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Generic, TypeVar

Item = TypeVar("Item")
Done = TypeVar("Done")

DEPTH = 4


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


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


def map_ahead(work: Callable[[Item], Done], items: Iterable[Item], threads: int) -> Generator[Done, None, None]:
    """As `map`, on that many threads. Any error is raised where its item would be."""
    pending: deque[Future[Done]] = deque()
    source, failure = iter(items), None
    with ThreadPoolExecutor(threads, "vqla-work") as pool:
        while True:
            try:
                pending.append(pool.submit(work, next(source)))
            except StopIteration:
                break
            except Exception as error:  # the items before it are still due
                failure = error
                break
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()
    if failure:
        raise failure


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
