"""Threads, and what passes between them. The queues are short, so memory stays flat."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

DEPTH = 4


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def start_thread(name: str, work: Callable[[], object], daemon: bool = True) -> threading.Thread:
    thread = threading.Thread(target=work, name=f"vqla-{name}", daemon=daemon)
    thread.start()
    return thread


class LatestSlot[Item]:
    """The newest item wins, for each key. Any thread may put; one iterates, until the slot is closed and empty."""

    def __init__(self) -> None:
        self._items: dict[object, Item] = {}
        self._changed = threading.Condition()
        self._busy = self._closed = False

    def put(self, item: Item, key: object = None) -> Item | None:
        """Never waits. Returns the item that this one replaced."""
        with self._changed:
            replaced, self._items[key] = self._items.get(key), item
            self._changed.notify_all()
            return replaced

    def __iter__(self) -> Iterator[Item]:
        while True:
            with self._changed:
                self._busy = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._items or self._closed)
                if not self._items:
                    return
                item, self._busy = self._items.pop(next(iter(self._items))), True
            yield item

    def wait_until_done(self, timeout_s: float | None) -> bool:
        """Until the consumer has finished with the last item, or the slot is closed."""
        with self._changed:
            return self._changed.wait_for(lambda: self._closed or not (self._items or self._busy), timeout_s)

    def close(self, discard: bool = True) -> int:
        """Returns how many waiting items were discarded."""
        with self._changed:
            self._closed, waiting = True, len(self._items)
            if discard:
                self._items.clear()
            self._changed.notify_all()
            return waiting - len(self._items)


class Channel[Item]:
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

    def start_producer(self, name: str, produce: Callable[[], object], daemon: bool = True) -> threading.Thread:
        """The channel is finished when `produce` returns or raises."""
        return start_thread(name, lambda: self._finish_after(produce), daemon)

    def _finish_after(self, produce: Callable[[], object]) -> None:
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
def read_ahead[Item](items: Iterable[Item]) -> Iterator[Channel[Item]]:
    """`items`, in order, produced on another thread. Its errors are raised where their item would be."""
    channel: Channel[Item] = Channel(DEPTH)
    thread = channel.start_producer("read", lambda: all(map(channel.put, items)), daemon=False)
    try:
        yield channel
    finally:
        channel.close()
        thread.join()


def map_ahead[Item, Done](work: Callable[[Item], Done], items: Iterable[Item], threads: int) -> Generator[Done]:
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
def write_behind[Item](write: Callable[[Item], None], depth: int = DEPTH) -> Iterator[Callable[[Item], None]]:
    """`write`, called in order on another thread. All that was handed over is written, however the block ends."""
    pending: deque[Future[None]] = deque()

    def hand_over(item: Item) -> None:
        pending.append(thread.submit(write, item))
        if len(pending) > depth:
            pending.popleft().result()

    with ThreadPoolExecutor(1, "vqla-write") as thread:
        yield hand_over
        for future in pending:
            future.result()
