"""Sessions for work side by side. A frame for each core keeps them far busier than sharing out one frame does."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Self

from vqla._util.threads import map_ahead, usable_cores
from vqla.backends import CPU_BACKENDS
from vqla.engine import Engine, Session

MOST_WORKERS = 8  # Python's own part of a frame leaves no work for more
IN_FLIGHT = 4  # frames on a GPU, so that its copies and kernels overlap each other and the host's work
FEWEST_FRAMES = 100  # that repay loading the model again


class SessionPool:
    """With `copies`, each borrower has its own: on one core, or on its own stream of the GPU."""

    def __init__(self, engine: Engine, session: Session, copies: bool) -> None:
        self._engine, self._session, self.copies = engine, session, copies
        self._on_gpu = engine.backend not in CPU_BACKENDS
        self._idle = [session] if engine.threads == 1 or self._on_gpu else []

    @classmethod
    def for_frames(cls, engine: Engine, session: Session, frames: int | None) -> Self:
        """With copies where they pay. `frames` is how many will come, if that is known."""
        has_spare_cores = engine.threads is None and usable_cores() > 1
        has_room = engine.backend not in CPU_BACKENDS or (has_spare_cores and engine.model.is_small)
        return cls(engine, session, has_room and (frames or FEWEST_FRAMES) >= FEWEST_FRAMES)

    @contextmanager
    def borrow(self) -> Iterator[Session]:
        if not self.copies:
            yield self._session
            return
        try:
            session = self._idle.pop()
        except IndexError:
            engine = self._engine if self._on_gpu else self._engine.on_one_core()
            session = engine.session([question.text for question in self._session.questions], tools=self._session.tools)
        try:
            yield session
        finally:
            self._idle.append(session)

    def map[Item, Done](self, work: Callable[[Session, Item], Done], items: Iterable[Item]) -> Generator[Done]:
        """The results in order. Close it to end the threads."""

        def with_session(item: Item) -> Done:
            with self.borrow() as session:
                return work(session, item)

        return map_ahead(with_session, items, IN_FLIGHT if self._on_gpu else min(usable_cores(), MOST_WORKERS))
