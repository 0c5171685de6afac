"""Where recordings are summarized: on this machine's cores, or on a Dask cluster."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache, partial
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from vqla._util.text import first_line
from vqla.apps.summarize.scanner import Scanner, ScanOptions, Summary, Task
from vqla.engine import Engine
from vqla.errors import VqlaError
from vqla.timeline.scan import decoding_threads

CONNECT_S = 10

type Submit = Callable[[Task, Callable[[float], object]], Future[Summary]]
type Workers = Callable[[Scanner, int], AbstractContextManager[Submit]]  # given the number of recordings

_opening = threading.Lock()


@contextmanager
def local_cores(scanner: Scanner, count: int, jobs: int) -> Iterator[Submit]:
    pool = ThreadPoolExecutor(threads := max(1, min(count, jobs)), "vqla-summarize")
    try:
        yield lambda task, on_progress: pool.submit(scanner.summary, task, decoding_threads(threads), on_progress)
    finally:
        scanner.cancel()
        pool.shutdown(cancel_futures=True)


class _Order(NamedTuple):
    """What a worker needs to make the same scanner. The model itself does not travel."""

    model: str
    backend: str
    identity: tuple[object, ...]
    options: ScanOptions


@contextmanager
def dask_cluster(scanner: Scanner, count: int, address: str, model: str, tls: Mapping[str, Path]) -> Iterator[Submit]:
    """`model` is a bundled name, or a path on shared storage. `tls` overrides Dask's own configuration."""
    from distributed import Client, Security
    from distributed.comm import connect

    order = _Order(model, scanner.engine.backend, _identity(scanner.engine), scanner.options)

    async def knock() -> None:
        """A client that fails to connect takes long to go away, and prints a traceback."""
        await (await connect(address, CONNECT_S, **security.get_connection_args("client"))).close()

    try:
        security = Security(require_encryption=True, **{key: str(it) for key, it in tls.items()}) if tls else Security()
        asyncio.run(knock())
        client = Client(address, timeout=CONNECT_S, security=security, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise VqlaError(f"cannot reach the scheduler ({first_line(error)}); check its address, and TLS") from None
    with client:
        for worker, outcome in client.run(_check, order, on_error="return").items():
            if isinstance(outcome, BaseException):
                raise VqlaError(f"the worker {worker} is refused: {first_line(outcome)}")
        executor = client.get_executor(pure=False)
        try:
            yield lambda task, _: executor.submit(partial(_summarize, order), task)
        finally:
            executor.shutdown(wait=False)


def _identity(engine: Engine) -> tuple[object, ...]:
    return version("vqla"), engine.model.weights_sha256, sha256(engine.model.description.to_json().encode()).hexdigest()


@lru_cache(maxsize=1)
def _scanner(order: _Order) -> Scanner:
    engine = Engine(order.model, backend=order.backend, threads=1)
    if _identity(engine) != order.identity:
        raise VqlaError(f"its {order.model} is another model, or its vqla another version; give it the same")
    return Scanner(engine, order.options)


def _check(order: _Order) -> None:
    with _opening:
        _scanner(order)


def _summarize(order: _Order, task: Task) -> Summary:
    _check(order)  # a worker may have joined since the start
    return _scanner(order).summary(task, decoders=2)
