"""One connection. pyigtl's own sockets poll, miss a peer's leaving, and stop receiving when it stops reading."""

import socket
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from vqla._util.threads import LatestSlot, start_thread
from vqla.apps.igtl.messages import HEADER, Header
from vqla.errors import VqlaError
from vqla.imaging.frames import MAX_PIXELS, SIZE_LIMIT

TICK_S = 0.2  # the longest that a thread blocks before it looks around
LAST_WORDS_S = 2.0  # how long what is still unsent may hold up the closing
MAX_IMAGE_BODY = 4 * MAX_PIXELS + 2**20
SEND_BUFFER = 16384  # what a peer has not read grows stale, so little of it is kept
# A computer that vanishes from the network is noticed in ten seconds, where the default is two hours.
KEEP_ALIVE = {"TCP_KEEPIDLE": 4, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 3}


class Peer:
    """Reads on the caller's thread, and sends on its own, so that a peer which stops reading holds nothing up."""

    def __init__(self, connection: socket.socket, name: str) -> None:
        self.name, self._socket = name, connection
        connection.settimeout(TICK_S)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
        for option in KEEP_ALIVE.keys() & vars(socket):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), KEEP_ALIVE[option])
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER)
        self._unsent: LatestSlot[bytes] = LatestSlot()
        self._sender = start_thread("igtl-send", self._send_until_closed)

    def post(self, topic: str, messages: bytes) -> None:
        """Send without waiting. This replaces anything on the same topic that is still unsent."""
        self._unsent.put(messages, topic)

    def images(self, tick: Callable[[], None]) -> Iterator[tuple[Header, memoryview]]:
        """The IMAGE messages, until the peer leaves. `tick` is called often, whether or not anything arrives."""
        with suppress(EOFError, OSError):
            while True:
                header = Header.parse(self._read(HEADER.size, tick))
                if header.kind != b"IMAGE":
                    for done in range(0, header.body_size, 2**16):
                        self._read(min(2**16, header.body_size - done), tick)
                elif header.body_size > MAX_IMAGE_BODY:
                    raise VqlaError(f"an image of {header.body_size} bytes is over {SIZE_LIMIT}; scale it down")
                else:
                    yield header, self._read(header.body_size, tick)

    def close(self) -> None:
        self._unsent.close(discard=False)
        self._sender.join(LAST_WORDS_S)
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # fails a send that is still waiting
        self._sender.join()
        self._socket.close()

    def _read(self, size: int, tick: Callable[[], None]) -> memoryview:
        whole = rest = np.empty(size, np.uint8).data
        while rest:
            tick()
            with suppress(TimeoutError):
                if not (count := self._socket.recv_into(rest)):
                    raise EOFError
                rest = rest[count:]
        return whole

    def _send_until_closed(self) -> None:
        with suppress(OSError):  # the reader notices that the peer has left
            for messages in self._unsent:
                rest = memoryview(messages)
                while rest:
                    with suppress(TimeoutError):
                        rest = rest[self._socket.send(rest) :]
