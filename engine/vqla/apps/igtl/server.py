"""Listens for peers, or connects to one, or both."""

import ipaddress
import logging
import os
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial

from vqla._util.threads import start_thread
from vqla.apps.igtl import messages
from vqla.apps.igtl.answering import Answering, Options
from vqla.apps.igtl.peer import TICK_S, Peer
from vqla.engine import Session
from vqla.errors import VqlaError

MAX_PEERS = 16
RETRY_S = 0.5
CONNECT_S = 2.0

logger = logging.getLogger("vqla")

type Address = tuple[str, int]


class _Stopped(BaseException):
    """Ends a peer's thread, as KeyboardInterrupt ends the main one."""


class Server:
    """Each peer gets the answers to its own frames. With both a source and a listener, viewers get the source's."""

    def __init__(self, session: Session, options: Options) -> None:
        messages.check_answers_fit(session)
        self._session, self._options = session, options
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []
        self._viewers: set[Peer] = set()

    def run(self, listen_at: Address | None, source: Address | None) -> None:
        """Until Ctrl-C, which is the usual way to end and so no failure."""
        if source:
            _resolve(source)
        with ExitStack() as resources, suppress(KeyboardInterrupt):
            resources.callback(self._end_threads)
            listener = resources.enter_context(_listen(listen_at)) if listen_at else None
            if source and listener:
                self._start(self._follow, source, partial(self._answer, for_viewers=True))
                self._accept(listener, self._show)
            elif source:
                logger.info("Answers go back to that server. PlusServer discards them; with it, add --port for Slicer.")
                self._follow(source, self._answer)
            elif listener:
                self._accept(listener, self._answer)

    def _accept(self, listener: socket.socket, serve: Callable[[Peer], None]) -> None:
        own_threads = len(self._threads)
        while True:
            with suppress(TimeoutError, ConnectionError):
                connection, address = listener.accept()
                self._threads = [thread for thread in self._threads if thread.is_alive()]
                if len(self._threads) - own_threads < MAX_PEERS:
                    self._start(self._meet, Peer(connection, _name(address)), serve)
                else:
                    self._meet(Peer(connection, _name(address)), _turn_away)

    def _follow(self, source: Address, serve: Callable[[Peer], None]) -> None:
        waiting = False
        while not self._stop.is_set():
            try:
                peer = Peer(socket.create_connection(source, CONNECT_S), _name(source))
            except OSError as error:
                if not waiting:
                    logger.warning("%s: %s; trying until it is there", _name(source), error.strerror or error)
                waiting = True
            else:
                waiting = False
                self._meet(peer, serve)
            self._stop.wait(RETRY_S)

    def _meet(self, peer: Peer, serve: Callable[[Peer], None]) -> None:
        logger.info("%s: connected", peer.name)
        with closing(peer), suppress(_Stopped):
            try:
                serve(peer)
            except Exception as error:  # the runtimes' own errors share no narrower base
                logger.warning("%s: %s", peer.name, error)
                peer.post("error", messages.error_message(str(error), 0))
        logger.info("%s: disconnected", peer.name)

    def _answer(self, peer: Peer, for_viewers: bool = False) -> None:
        viewers = self._tell_viewers if for_viewers else None
        Answering(peer, self._session, self._options, viewers).run(self._check_running)

    def _show(self, viewer: Peer) -> None:
        self._viewers.add(viewer)
        try:
            for header, _ in viewer.images(self._check_running):
                text = "this port gives the answers about the frames from --connect; send it no images"
                viewer.post("error", messages.error_message(text, header.stamp))
        finally:
            self._viewers.remove(viewer)

    def _tell_viewers(self, packed: bytes) -> None:
        for viewer in self._viewers.copy():
            viewer.post("answers", packed)

    def _check_running(self) -> None:
        if self._stop.is_set():
            raise _Stopped

    def _start(self, work: Callable[..., None], *args: object) -> None:
        self._threads.append(start_thread("igtl", partial(work, *args)))

    def _end_threads(self) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()


def _turn_away(peer: Peer) -> None:
    raise VqlaError(f"{MAX_PEERS} peers are connected already; close one")


def _listen(address: Address) -> socket.socket:
    family, resolved = _resolve(address)
    try:
        listener = socket.create_server(resolved, family=family)
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise VqlaError(f"cannot listen on {_name(address)} ({cause}); choose another --port or --host") from None
    listener.settimeout(TICK_S)  # Windows does not interrupt a blocked accept
    logger.info("Listening on %s; Ctrl-C ends it.", _name(listener.getsockname()))
    if not ipaddress.ip_address(resolved[0]).is_loopback:
        logger.warning("OpenIGTLink has no passwords or encryption: anyone who can reach this port can use it.")
    return listener


def _resolve(address: Address) -> tuple[socket.AddressFamily, tuple]:
    try:
        found = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise VqlaError(f"{address[0]}: no such host; check the name, or give its address") from None
    family, *_, resolved = min(found, key=lambda choice: choice[0])  # the OpenIGTLink library speaks only IPv4
    return family, resolved


def _name(address: tuple) -> str:
    return f"{address[0]}:{address[1]}"
