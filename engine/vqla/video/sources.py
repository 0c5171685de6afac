"""Tells from what a user typed which kind of source it is."""

import os
import re
from fractions import Fraction
from pathlib import Path

from vqla._util.text import address_without_secrets
from vqla.errors import VqlaError
from vqla.video.live.feeds import Camera, NetworkFeed, Replay, SrtFeed
from vqla.video.live.pipe import Pipe
from vqla.video.live.source import LiveSource
from vqla.video.recorded.base import Reader
from vqla.video.recorded.files import open_recording
from vqla.video.recorded.folder import FolderReader

SCHEMES = ("rtsp", "rtsps", "srt", "udp")


def open_source(
    source: str | os.PathLike[str], *, realtime: bool = False, rate: Fraction | None = None, track: int | None = None
) -> Reader | LiveSource:
    """A file, a folder of frames at `rate`, a pipe (`-` is standard input), `camera:N`, or an address.

    A live source connects when it is first iterated.
    """
    text = os.fspath(source)
    path = source_path(text) if isinstance(source, str) else Path(source)
    if track is not None and not (path and path.is_file()):
        raise VqlaError("only a video file has tracks to choose from; leave that out")
    if rate and not (path and path.is_dir()):
        raise VqlaError("a frame rate is only for a folder of frames, since video has its own; leave it out")
    if path is None:
        scheme, _, rest = (f"camera:{text}" if text.isdecimal() else text.strip()).partition(":")
        if (scheme := scheme.lower()) == "camera":
            return LiveSource(Camera(rest))
        if scheme not in SCHEMES:
            name = address_without_secrets(text)
            raise VqlaError(f"{name}: unknown kind of address; use {', '.join(SCHEMES)}, or a file")
        return LiveSource((SrtFeed if scheme == "srt" else NetworkFeed)(f"{scheme}:{rest}"))
    if text == "-" and not path.is_file():
        return LiveSource(Pipe(None, realtime))
    if path.is_fifo():
        return LiveSource(Pipe(path, realtime))
    if path.is_char_device():
        return LiveSource(Camera(text))
    recording = FolderReader(path, rate) if path.is_dir() else open_recording(path, track=track)
    return LiveSource(Replay(recording)) if realtime else recording


def is_stored(text: str) -> bool:
    """A file or a folder, unlike a pipe, a camera or an address."""
    path = source_path(text)
    return path is not None and (path.is_file() or path.is_dir())


def source_path(text: str) -> Path | None:
    """None for an address or a camera."""
    if re.match(r"\s*([a-z][a-z0-9+]+://|camera:)", text, re.IGNORECASE):
        return None
    if text.isdecimal() and not Path(text).exists():
        return None
    if not text:
        raise VqlaError("the source is empty; give a recording, a folder, a camera or an address")
    return Path("/dev/stdin" if text == "-" else text)
