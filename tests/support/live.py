"""A real stream server on loopback, a sender that can misbehave, and a watched `vqla stream`."""

import json
import shutil
import socket
import subprocess
import threading
import time
from contextlib import suppress
from fractions import Fraction
from functools import cache

import av
import pytest

from support import CLIP, command
from support.streaming import GRASPER, wait_until

PASSWORD = "s3cret-word"


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def need(program):
    if not shutil.which(program):
        pytest.skip(f"needs {program} on the PATH")


class Server:
    """MediaMTX, with RTSP and SRT behind a password."""

    def __init__(self, folder):
        need("mediamtx")
        self._port, srt_port = free_port(), free_port(socket.SOCK_DGRAM)
        self.rtsp = f"rtsp://nurse:{PASSWORD}@127.0.0.1:{self._port}/theatre"
        self.srt = f"srt://127.0.0.1:{srt_port}?streamid=read:theatre:nurse:{PASSWORD}"
        user = {"user": "nurse", "pass": PASSWORD, "permissions": [{"action": "publish"}, {"action": "read"}]}
        settings = dict.fromkeys(["rtmp", "hls", "webrtc"], False) | {
            "logLevel": "error",
            "rtspAddress": f"127.0.0.1:{self._port}",
            "rtspTransports": ["tcp"],
            "srtAddress": f"127.0.0.1:{srt_port}",
            "authInternalUsers": [user],
            "paths": {"theatre": {}},
        }
        self._settings = folder / "mediamtx.yml"
        self._settings.write_text(json.dumps(settings))
        self.start()

    def start(self):
        self._process = subprocess.Popen(["mediamtx", self._settings], cwd=self._settings.parent)
        wait_until(self._listens)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def _listens(self):
        assert self._process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0


@cache
def images():
    return [CLIP.draw(number)[0][::2, ::2].copy() for number in [*range(60, 90, 2), *range(90, 60, -2)]]


class Sender:
    """Encodes and sends 30 frames a second. Set `mode` to moving, frozen or silent."""

    def __init__(self, target, format):
        self.mode, self._stop = "moving", threading.Event()
        self._thread = threading.Thread(target=self._send, args=[target, format, images()])
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def _send(self, target, format, images):
        options = {"rtsp_transport": "tcp"} if format == "rtsp" else {"flush_packets": "1"}
        with suppress(av.FFmpegError, OSError), av.open(target, "w", format, container_options=options) as container:
            stream = container.add_stream("libx264", 30, {"preset": "veryfast", "tune": "zerolatency", "g": "15"})
            stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
            started, number, shown = time.monotonic(), 0, 0
            while not self._stop.wait(started + number / 30 - time.monotonic()):
                shown += self.mode == "moving"
                if self.mode != "silent":
                    frame = av.VideoFrame.from_ndarray(images[shown % len(images)], "rgb24")
                    frame.pts, frame.time_base = number, Fraction(1, 30)
                    container.mux(stream.encode(frame))
                number += 1


class Watched:
    def __init__(self, source, *options, **popen):
        arguments = command("vqla", "stream", source, *GRASPER, "--jsonl", "-", *options)
        self.process = subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **popen)
        self.lines, self.messages = [], []
        sources = [(self.lines, map(json.loads, self.process.stdout)), (self.messages, self.process.stderr)]
        self._threads = [threading.Thread(target=kept.extend, args=[source]) for kept, source in sources]
        for thread in self._threads:
            thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.wait()

    def wait(self):
        status = self.process.wait(30)
        for thread in self._threads:
            thread.join()
        return status

    def reaches(self, status, count=1):
        """Wait for so many new lines in a row with that status."""
        seen = len(self.lines)

        def reached():
            assert self.process.poll() is None, self.messages
            return [line["status"] for line in self.lines[seen:][-count:]] == [status] * count

        wait_until(reached, 30)
