"""The kinds of live source. Each gives the frames of one connection; `source.py` watches over them."""

import logging
import math
import os
import select
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from fractions import Fraction
from itertools import chain
from typing import Any
from urllib.parse import parse_qsl

import av
from av.container import InputContainer

from vqla._util.text import address_without_secrets
from vqla.errors import VqlaError
from vqla.imaging.frames import Stereo, TimedFrame
from vqla.video.decoding import DECODER_OPTIONS, USUAL_RATE, Damage, Decoder, frame_rate, video_stream
from vqla.video.display import Display
from vqla.video.recorded.base import Reader

OPEN_S, READ_S = 5, 2  # a connection that is silent for longer is given up
BEHIND_S = 0.5  # decoding that is this far behind, for as long, skips to a key frame
WAITED_S = 0.002  # a packet that took this long to come was not lying in a queue
POLL_S = 0.003
SRT_PROGRAM = "srt-live-transmit"  # PyAV's FFmpeg is built without SRT

logger = logging.getLogger("vqla")

type Frames = Generator[TimedFrame]
type Packets = Generator[av.Packet]


class Feed:
    name: str  # free of passwords
    hint = "check that it is switched on"
    reconnects = True
    listens = False  # so it is no error if nothing comes at first
    lossless = False  # a recording that comes as fast as it is read
    stereo: Stereo | None = None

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
            with closing(self._packets(self._demuxed(container, stream))) as packets:
                for packet in chain(packets, [None]):
                    for frame, time_s in decoder.decode(packet):
                        self._started = True
                        yield TimedFrame(display(frame), time_s)
            if self.lossless:
                decoder.finish(0)

    def close(self) -> None:
        self.stop.set()

    def _connect(self) -> AbstractContextManager[InputContainer]:
        raise NotImplementedError

    def _demuxed(self, container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
        silent_since = time.monotonic()
        while True:
            try:
                for packet in container.demux(stream):
                    silent_since = time.monotonic()
                    if packet.size:
                        yield packet
                return
            except BlockingIOError:  # how a macOS camera says that the next frame is not there yet
                if self.stop.wait(POLL_S) or time.monotonic() - silent_since > READ_S:
                    return

    def _packets(self, packets: Iterable[av.Packet]) -> Packets:
        """From the first key frame on, and without a backlog."""
        awaiting_key, joined, delay_s, time_s = True, False, 0.0, None
        asked, behind_since = time.monotonic(), math.inf
        for packet in packets:
            if self.stop.is_set():
                return
            now, before_s, time_s = time.monotonic(), time_s, self._packet_time(packet, time_s)
            if before_s is None or time_s < before_s - BEHIND_S or now - asked > WAITED_S:
                delay_s = now - time_s  # between the two clocks, when nothing is queued
            if now - time_s - delay_s <= BEHIND_S:
                behind_since, awaiting_key = math.inf, awaiting_key and not packet.is_keyframe
            else:  # after a mere hiccup, catching up is quicker than waiting for a key frame
                behind_since = min(behind_since, now)
                awaiting_key |= now - behind_since > BEHIND_S
            if awaiting_key:
                self.skipped += joined
            else:
                joined = True
                yield packet
            asked = time.monotonic()

    def _packet_time(self, packet: av.Packet, before_s: float | None) -> float:
        if packet.dts is None:
            return (before_s or 0) + 1 / float(self.rate)
        return packet.dts * float(packet.time_base)

    def _note(self, damage: Damage) -> None:
        if self._started:
            logger.warning("%s: %s; that stretch is skipped.", self.name, damage)


def open_input(file: Any, format: str | None = None, timeout: tuple[int, int] | None = None, **options: str) -> Any:
    options = {"analyzeduration": "200000", **options}  # microseconds; the default takes up to five seconds
    return av.open(file, "r", format, DECODER_OPTIONS, options, timeout=timeout)


class NetworkFeed(Feed):
    hint = "check the address and the password, in which / ? and # are written %2F %3F and %23"

    def __init__(self, address: str) -> None:
        super().__init__()
        self._address, self.name = address, address_without_secrets(address)
        self.listens = address.startswith("udp:") or "mode=listener" in address or address.startswith("srt://:")

    def _connect(self) -> AbstractContextManager[InputContainer]:
        if self.listens:  # a key frame comes in one burst, which the default buffer is too small for
            return open_input(self._address, timeout=(OPEN_S, READ_S), buffer_size=str(4 << 20), overrun_nonfatal="1")
        return open_input(self._address, timeout=(OPEN_S, READ_S), rtsp_flags="prefer_tcp", allowed_media_types="video")


class SrtFeed(NetworkFeed):
    hint = "check the address, the stream id and the passphrase"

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
            reader = PipeReader(process.stdout.fileno(), self.stop, None if self.listens else OPEN_S)
            container = stack.enter_context(open_input(reader, "mpegts"))
            reader.timeout_s = READ_S
            yield container


class Camera(Feed):
    """`0`, a name or a device, then FFmpeg's options for it: `0?video_size=1920x1080&framerate=60`."""

    hint = "check that it is plugged in, and that no other program uses it"

    def __init__(self, text: str) -> None:
        super().__init__()
        device, _, options = text.partition("?")
        self.name, self._options = f"camera:{device}", dict(parse_qsl(options))
        self._format, self._device = {
            "darwin": ("avfoundation", f"{device}:none"),
            "win32": ("dshow", f"video={device}"),
        }.get(sys.platform, ("v4l2", f"/dev/video{device}" if device.isdecimal() else device))

    def _connect(self) -> AbstractContextManager[InputContainer]:
        return open_input(self._device, self._format, (OPEN_S, READ_S), **self._options)

    def frames(self) -> Frames:
        first_s = None  # a camera's clock may tell the date
        for frame, time_s in super().frames():
            first_s = time_s if first_s is None else first_s
            yield TimedFrame(frame, time_s - first_s)


class Replay(Feed):
    """A recording, played as if it were live."""

    reconnects, listens = False, True

    def __init__(self, recording: Reader, *span: float | None) -> None:
        super().__init__()
        self._recording, self._span, self.name, self.rate = recording, span, recording.name, recording.rate
        self.stereo = recording.stated_stereo()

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


class PipeReader:
    """Gives FFmpeg what has come so far, and an end when it is told to stop or the pipe stays silent."""

    def __init__(self, descriptor: int, stop: threading.Event, timeout_s: float | None) -> None:
        self._descriptor, self._stop, self.timeout_s = descriptor, stop, timeout_s
        self.given_up = False

    def read(self, size: int) -> bytes:
        started = time.monotonic()
        while not (self._stop.is_set() or self.given_up):
            if select.select([self._descriptor], [], [], 0.05)[0]:
                return os.read(self._descriptor, size)
            if self.timeout_s is not None and time.monotonic() - started > self.timeout_s:
                self.given_up = True
        return b""
