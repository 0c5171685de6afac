"""The kinds of live source. Each gives the frames of one connection; `live.py` watches over them."""

import logging
import os
import select
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import av
from av.container import InputContainer

from vqla.errors import VqlaError, address_without_secrets
from vqla.frames import TimedFrame
from vqla.video.decoding import DECODER_OPTIONS, USUAL_RATE, Damage, Decoder, frame_rate, video_stream
from vqla.video.display import Display
from vqla.video.folder import FolderReader
from vqla.video.reader import VideoReader

OPEN_S, READ_S = 5, 2  # a connection that is silent for longer is given up
BEHIND_S = 0.5  # decoding that has fallen this far behind skips to a key frame
WAITED_S = 0.002  # a packet that took this long to come was not lying in a queue
PIPE_TRIAL_S, PIPE_TRIAL_BYTES = 0.3, 256 << 20
SRT_PROGRAM = "srt-live-transmit"  # PyAV's FFmpeg is built without SRT

logger = logging.getLogger("vqla")

Frames = Generator[TimedFrame, None, None]


class Feed:
    name: str  # free of passwords
    way_out = "check that it is switched on"
    reconnects = True
    listens = False  # so it is no error if nothing comes at first
    lossless = False  # a recording that comes as fast as it is read

    def __init__(self) -> None:
        self.stop = threading.Event()
        self.rate = Fraction(USUAL_RATE)
        self.skipped = 0  # frames left undecoded in order to catch up

    def frames(self) -> Frames:
        with self._connect() as container:
            stream = video_stream(container, self.name)
            stream.codec_context.thread_type = "SLICE"  # a thread for each frame would hold frames back
            self.rate, self._started = frame_rate(stream), False
            decoder, display = Decoder(stream, 0, self._note), Display(stream, self.name)
            for packet in chain(self._packets(container.demux(stream)), [None]):
                for frame, time_s in decoder.decode(packet):
                    self._started = True
                    yield TimedFrame(display(frame), time_s)

    def close(self) -> None:
        self.stop.set()

    def _connect(self) -> AbstractContextManager[InputContainer]:
        raise NotImplementedError

    def _packets(self, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
        """From the first key frame on, and without a backlog."""
        awaiting_key, joined, spent_s, due_s = True, False, 0.0, None
        asked = time.monotonic()
        for packet in packets:
            if self.stop.is_set():
                return
            if not packet.size:
                continue
            now, time_s = time.monotonic(), self._packet_time(packet, due_s)
            if due_s is None or now - asked > WAITED_S:
                spent_s = now - time_s
            due_s = time_s + 1 / float(self.rate)
            awaiting_key = not packet.is_keyframe and awaiting_key
            if now - time_s - spent_s > BEHIND_S:
                awaiting_key = True
            if awaiting_key:
                self.skipped += joined
            else:
                joined = True
                yield packet
            asked = time.monotonic()

    @staticmethod
    def _packet_time(packet: av.Packet, due_s: float | None) -> float:
        return due_s or 0 if packet.dts is None else packet.dts * float(packet.time_base)

    def _note(self, damage: Damage) -> None:
        if self._started:
            logger.warning("%s: %s; that stretch is skipped.", self.name, damage)


def _open(file: Any, format: str | None = None, timeout: tuple[int, int] | None = None, **options: str) -> Any:
    options = {"analyzeduration": "200000", **options}  # microseconds; the default takes up to five seconds
    return av.open(file, "r", format, DECODER_OPTIONS, options, timeout=timeout)


class Address(Feed):
    way_out = "check the address and the password, in which / ? and # are written %2F %3F and %23"

    def __init__(self, address: str) -> None:
        super().__init__()
        self._address, self.name = address, address_without_secrets(address)
        self.listens = address.startswith("udp:") or "mode=listener" in address or address.startswith("srt://:")

    def _connect(self) -> AbstractContextManager[InputContainer]:
        if self.listens:  # a key frame comes in one burst, which the default buffer is too small for
            return _open(self._address, timeout=(OPEN_S, READ_S), buffer_size=str(4 << 20), overrun_nonfatal="1")
        return _open(self._address, timeout=(OPEN_S, READ_S), rtsp_flags="prefer_tcp", allowed_media_types="video")


class SrtAddress(Address):
    way_out = "check the address, the stream id and the passphrase"

    def __init__(self, address: str) -> None:
        super().__init__(address)
        self._process: subprocess.Popen[bytes] | None = None
        if not shutil.which(SRT_PROGRAM):
            raise VqlaError(f"{self.name}: SRT needs {SRT_PROGRAM}; install srt-tools (Debian) or srt (Homebrew)")

    def close(self) -> None:
        super().close()
        if self._process:
            self._process.kill()

    @contextmanager
    def _connect(self) -> Iterator[InputContainer]:
        arguments = [SRT_PROGRAM, "-quiet", "-autoreconnect:no", self._address, "file://con"]
        with ExitStack() as stack:  # its messages would repeat the address
            process = self._process = subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            assert process.stdout
            reader = _PipeReader(process.stdout.fileno(), self.stop, None if self.listens else OPEN_S)
            container = stack.enter_context(_open(reader, "mpegts"))
            reader.timeout_s = READ_S
            yield container


class Camera(Feed):
    """`0`, a name or a device, then FFmpeg's options for it: `0?video_size=1920x1080&framerate=60`."""

    way_out = "check that it is plugged in, and that no other program uses it"

    def __init__(self, text: str) -> None:
        super().__init__()
        device, _, options = text.partition("?")
        self.name, self._options = f"camera:{device}", dict(parse_qsl(options))
        self._format, self._device = {
            "darwin": ("avfoundation", f"{device}:none"),
            "win32": ("dshow", f"video={device}"),
        }.get(sys.platform, ("v4l2", f"/dev/video{device}" if device.isdecimal() else device))

    def _connect(self) -> AbstractContextManager[InputContainer]:
        return _open(self._device, self._format, (OPEN_S, READ_S), **self._options)

    def frames(self) -> Frames:
        first_s = None  # a camera's clock may tell the date
        for frame, time_s in super().frames():
            first_s = time_s if first_s is None else first_s
            yield TimedFrame(frame, time_s - first_s)


class Pipe(Feed):
    """It may carry a recording or a live picture. What comes faster than it plays is a recording."""

    way_out = "send MPEG-TS, Matroska, NUT or Y4M, since most MP4 cannot be read from a pipe"
    reconnects, listens = False, True

    def __init__(self, path: Path | None, realtime: bool) -> None:
        super().__init__()
        if path is None and sys.stdin.isatty():
            raise VqlaError("standard input is a terminal; pipe video into it, or name a source")
        self._path, self._realtime = path, realtime
        self.name = str(path or "standard input")

    def frames(self) -> Frames:
        yield from paced(super().frames(), self.stop) if self._realtime else super().frames()

    @contextmanager
    def _connect(self) -> Iterator[InputContainer]:
        descriptor = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK) if self._path else os.dup(0)
        try:
            with _open(_PipeReader(descriptor, self.stop, None), protocol_whitelist="none") as container:
                yield container
        finally:
            os.close(descriptor)

    def _packets(self, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
        packets = (packet for packet in packets if packet.size)
        held: list[av.Packet] = []
        if self._is_recording(packets, held):
            self.lossless = not self._realtime
            return chain(_emptying(held), packets)
        return super()._packets(chain(_emptying(held), packets))

    def _is_recording(self, packets: Iterator[av.Packet], held: list[av.Packet]) -> bool:
        """Read into `held` for two spells. The first only clears what a live sender had queued."""
        size, time_s = 0, None
        for _ in range(2):
            started, first_s = time.monotonic(), time_s or 0
            while time.monotonic() - started < PIPE_TRIAL_S:
                if (packet := next(packets, None)) is None or size > PIPE_TRIAL_BYTES:
                    return True
                held.append(packet)
                size += packet.size + 1000  # with its wrapping
                time_s = self._packet_time(packet, None if time_s is None else time_s + 1 / float(self.rate))
        return (time_s or 0) - first_s > 2 * (time.monotonic() - started)


def _emptying(packets: list[av.Packet]) -> Iterator[av.Packet]:
    packets.reverse()
    while packets:
        yield packets.pop()


class Replay(Feed):
    """A recording, played as if it were live."""

    reconnects, listens = False, True

    def __init__(self, recording: VideoReader | FolderReader, *span: float | None) -> None:
        super().__init__()
        self._recording, self._span, self.name, self.rate = recording, span, recording.name, recording.rate

    def close(self) -> None:
        super().close()
        self._recording.cancel()

    def frames(self) -> Frames:
        with self._recording:
            yield from paced(self._recording.frames(*self._span), self.stop)


def paced(frames: Iterable[TimedFrame], stop: threading.Event) -> Frames:
    origin = None
    for timed in frames:
        origin = time.monotonic() - timed.time_s if origin is None else origin
        if stop.wait(origin + timed.time_s - time.monotonic()):
            return
        yield timed


class _PipeReader:
    """Gives FFmpeg what has come so far, and an end when it is told to stop or the pipe stays silent."""

    def __init__(self, descriptor: int, stop: threading.Event, timeout_s: float | None) -> None:
        self._descriptor, self._stop, self.timeout_s = descriptor, stop, timeout_s
        self._deadline_passed = False

    def read(self, size: int) -> bytes:
        started = time.monotonic()
        while not (self._stop.is_set() or self._deadline_passed):
            if select.select([self._descriptor], [], [], 0.05)[0]:
                return os.read(self._descriptor, size)
            self._deadline_passed = self.timeout_s is not None and time.monotonic() - started > self.timeout_s
        return b""
