"""Reads a pipe, which may carry a recording or live video. What comes faster than it plays is a recording."""

import os
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import av
from av.container import InputContainer

from vqla._util.threads import Channel, read_ahead
from vqla.errors import VqlaError
from vqla.video.live.feeds import Feed, Frames, Packets, PipeReader, open_input, paced

SPELL_S = 0.3
TRIAL_BYTES = 256 << 20
BURST_S = 3  # of video; a live sender does not give so much at once and then nothing
WRAPPING_BYTES = 1000  # that a packet takes beside its data


class Pipe(Feed):
    hint = "send MPEG-TS, Matroska, NUT or Y4M, since most MP4 cannot be read from a pipe"
    reconnects, listens = False, True

    def __init__(self, path: Path | None, realtime: bool) -> None:
        """With no `path`, standard input."""
        super().__init__()
        if path is None and sys.stdin.isatty():
            raise VqlaError("standard input is a terminal; pipe video into it, or name a source")
        self._path, self._realtime, self.name = path, realtime, str(path or "standard input")

    def frames(self) -> Frames:
        yield from paced(super().frames(), self.stop) if self._realtime else super().frames()

    @contextmanager
    def _connect(self) -> Iterator[InputContainer]:
        descriptor = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK) if self._path else os.dup(0)
        self._reader = PipeReader(descriptor, self.stop, None)
        try:
            with open_input(self._reader, protocol_whitelist="none") as container:
                yield container
        finally:
            os.close(descriptor)

    def _packets(self, packets: Iterable[av.Packet]) -> Packets:
        held: deque[av.Packet] = deque()
        with read_ahead(packets) as ahead:  # so that a pause of the sender cannot prolong the trial
            try:
                recording = self._is_recording(ahead, held)
                self.lossless = recording and not self._realtime
                packets = chain((held.popleft() for _ in range(len(held))), ahead)
                yield from packets if recording else super()._packets(packets)
            finally:
                self._reader.given_up = True

    def _is_recording(self, packets: Channel[av.Packet], held: deque[av.Packet]) -> bool:
        """Read into `held` for two spells. The first only clears what a live sender had queued."""
        size, time_s, spans = 0, None, [0.0, 0.0]
        for spell in range(2):
            deadline = time.monotonic() + SPELL_S
            while (left_s := deadline - time.monotonic()) > 0:
                try:
                    packet = packets.get(left_s)
                except TimeoutError:
                    break
                if packet is None:
                    return True
                held.append(packet)
                if (size := size + packet.size + WRAPPING_BYTES) > TRIAL_BYTES:
                    return True
                before_s, time_s = time_s, self._packet_time(packet, time_s)
                spans[spell] += 0 if before_s is None else max(0, time_s - before_s)
        return spans[1] > 2 * SPELL_S or (spans[0] > BURST_S and not spans[1])
