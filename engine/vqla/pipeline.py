"""Runs the two ends of a stream on their own threads. The queues are short, so memory stays flat."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")

DEPTH = 4


@contextmanager
def read_ahead(items: Iterable[Item]) -> Iterator[Iterator[Item]]:
    """`items`, in order, produced on another thread. Its errors are raised where their item would be."""
    source = iter(items)

    def produce() -> Item | None:
        return next(source, None)

    def ahead() -> Iterator[Item]:
        pending = deque(thread.submit(produce) for _ in range(DEPTH))
        while (item := pending.popleft().result()) is not None:
            pending.append(thread.submit(produce))
            yield item

    with ThreadPoolExecutor(1, "vqla-read") as thread:
        yield ahead()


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
