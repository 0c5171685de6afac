"""Answers stored frames side by side. A frame for each core keeps them far busier than sharing out one frame does."""

import threading
from collections.abc import Callable, Generator, Iterable

from vqla.backends import CPU_BACKENDS
from vqla.engine import Engine, Session
from vqla.pipeline import Done, Item, map_ahead, usable_cores

MOST_WORKERS = 8  # Python's own part of a frame leaves no work for more
FEWEST_FRAMES = 100  # that repay loading the model again


class Workers:
    """Each has a copy of the session on one core. They take turns with it instead where copies would not pay."""

    def __init__(self, engine: Engine, session: Session, frames: int | None) -> None:
        """`frames` is how many will come, if that is known."""
        self._engine, self._session, self._own = engine, session, threading.local()
        self._count = min(usable_cores(), MOST_WORKERS)
        self.have_copies = (
            engine.backend in CPU_BACKENDS
            and engine.threads is None
            and engine.model.is_small
            and self._count > 1
            and (frames is None or frames >= FEWEST_FRAMES)
        )

    def map(self, work: Callable[[Session, Item], Done], items: Iterable[Item]) -> Generator[Done, None, None]:
        """The results in order. Close it to end the threads."""
        return map_ahead(lambda item: work(self._own_session(), item), items, self._count)

    def _own_session(self) -> Session:
        if not self.have_copies:
            return self._session
        if not hasattr(self._own, "session"):
            engine = Engine(self._engine.model.path, backend=self._engine.backend, threads=1)
            self._own.session = engine.session([question.text for question in self._session.questions])
        return self._own.session
