import asyncio
import http.client
import socket
import subprocess
import sys
import time
from functools import partial
from urllib.parse import urlsplit

import aiohttp
import cv2
import numpy as np
import psutil
import pytest

from support import refused
from support.operations import LENGTH_S, RATE, damaged, write_operation, write_paused
from support.servers import serving
from support.videos import write_video
from vqla import VideoSession, VqlaError
from vqla.apps.serve import picked_file
from vqla.apps.serve import recording as recording_module
from vqla.apps.serve.frame_message import jpeg_of
from vqla.apps.serve.questions import QuestionTable
from vqla.apps.serve.recording import Recording, frames_from
from vqla.imaging.frames import YuvFrame, frame_from_array
from vqla.video import VideoReader


@pytest.fixture(scope="module")
def operation(tmp_path_factory):
    return write_operation(tmp_path_factory.mktemp("operation") / "operation.mp4")


@pytest.fixture(scope="module")
def server(operation):
    with serving(operation) as server:
        yield server


def get(server, path, **headers):
    """`TOKEN` in the path stands for the real one."""
    address = urlsplit(server.address)
    connection = http.client.HTTPConnection(address.netloc, timeout=60)
    connection.request("GET", path.replace("TOKEN", address.path.strip("/")), headers=headers)
    response = connection.getresponse()
    response.read()
    connection.close()
    return response


def converse(server, messages, **options):
    """What the server says, after its greeting, to the last of these messages."""

    async def talk():
        async with aiohttp.ClientSession() as session, session.ws_connect(server.address + "socket", **options) as link:
            await link.receive()
            for message in messages:
                await link.send_json(message)
            return await link.receive(60)

    return asyncio.run(talk())


def test_it_listens_on_loopback_alone(server):
    listening = [it for it in psutil.Process(server.process.pid).net_connections() if it.status == "LISTEN"]
    assert [it.laddr.ip for it in listening] == ["127.0.0.1"]


@pytest.mark.parametrize(
    "path", ["/", "/main.js", "/wrong/", "/TOKENx/", "/%C3%A9/", "/wrong/socket", "/a/download/0.csv"]
)
def test_nothing_is_served_without_the_token(server, path):
    assert get(server, path).status == 403


def test_only_its_own_host_and_origin_are_answered(server):
    own = urlsplit(server.address).netloc
    assert get(server, "/TOKEN/", Origin=f"http://{own}").status == 200
    assert get(server, "/TOKEN/", Host="localhost:9000", Origin="http://localhost:9000").status == 200  # a tunnel
    for host in ("rebound.example", "localhost.example:80", "127.0.0.1:80@rebound.example", ""):
        assert get(server, "/TOKEN/", Host=host).status == 403
    for origin in ("http://other.example", "http://127.0.0.1:1", "null"):
        assert get(server, "/TOKEN/", Origin=origin).status == 403
        with pytest.raises(aiohttp.WSServerHandshakeError):
            converse(server, [], origin=origin)


def test_only_the_page_and_the_given_files_can_be_reached(server, operation):
    for path in ("../server.py", "..%2Fserver.py", "%2E%2E", operation.name, str(operation), "download/999.csv"):
        assert get(server, f"/TOKEN/{path}").status in (403, 404)
    for source in (1, -1):
        assert converse(server, [{"type": "open", "opening": 1, "source": source}]).json()["type"] == "failed"
    for message in ({"type": "open", "opening": 1, "source": str(operation)}, {"type": "?"}, [], {"type": "seek"}):
        assert converse(server, [message]).type == aiohttp.WSMsgType.CLOSE


def test_the_browser_is_told_to_keep_nothing_and_load_nothing_from_elsewhere(server):
    response = get(server, "/TOKEN/")
    assert response.getheader("Cache-Control") == "no-store"
    assert response.getheader("Content-Security-Policy").startswith("default-src 'self'")
    assert get(server, "/TOKEN").getheader("Location") == urlsplit(server.address).path


def test_mistakes_are_told_at_the_command_line(operation):
    assert "no such file" in refused("vqla", "serve", "missing.mp4", "--model=drawings")
    assert "cannot answer" in refused("vqla", "serve", operation, "--model=drawings", "-q", "is it safe?")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in refused("vqla", "serve", "--model=drawings", "--port", taken.getsockname()[1])


def test_the_plain_install_names_the_extra_and_can_still_summarize(operation, tmp_path):
    def without_aiohttp(*arguments):
        script = "import sys; sys.modules['aiohttp'] = None; from vqla.cli import main; main()"
        arguments = [sys.executable, "-c", script, *arguments, operation, "--model=drawings"]
        return subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)

    (line,) = without_aiohttp("serve").stderr.splitlines()
    assert "[serve]" in line
    assert without_aiohttp("summarize").returncode == 0


@pytest.mark.parametrize("kind", ["whole", "late", "damaged", "paused"])
def test_a_seek_lands_on_the_frame_on_show_and_goes_on_from_it(kind, operation, tmp_path):
    path = {
        "whole": lambda: operation,
        "late": lambda: write_operation(tmp_path / "late.ts", 4, start_s=100),
        "damaged": lambda: damaged(operation, tmp_path / "damaged.mp4", 5, 9),
        "paused": lambda: write_paused(tmp_path / "paused.mkv"),
    }[kind]()
    with VideoReader(path) as reader:
        times = [frame.time_s for frame in reader]
        rng = np.random.default_rng(0)
        for time_s in [reader.start_s, reader.end_s, *rng.choice(times, 3), *rng.uniform(times[0], times[-1], 6)]:
            first = np.searchsorted(times, time_s + 1e-4, "right") - 1
            found = [frame.time_s for frame, _ in zip(frames_from(reader, time_s, None), range(3), strict=False)]
            assert found == times[first : first + 3], time_s


def test_the_scan_starts_at_the_playhead_and_then_fills_the_rest(engine, operation, monkeypatch):
    monkeypatch.setattr(recording_module, "NEAR_S", 1)
    recording = Recording("a", partial(VideoReader, operation), partial(VideoSession, engine.session()))
    recording.playhead_s = 8
    recording.watch()
    deadline = time.monotonic() + 120
    while recording.scanned < 1 and not recording.error and time.monotonic() < deadline:
        time.sleep(0.02)
    pieces = recording.journal.pieces
    assert (pieces[0].start_s, pieces[-1].end_s) == (8, 8)
    assert sum(piece.end_s - piece.start_s for piece in pieces) == pytest.approx(LENGTH_S, abs=1 / RATE)
    assert [
        label for _, _, label in recording.journal.lanes(QuestionTable(engine.model.description, None), [])[-1]
    ] == ["no-signal"]


def test_a_scan_that_fails_says_why(engine, tmp_path):
    path = write_video(tmp_path / "gone.mp4", [np.zeros((16, 16, 3), np.uint8)])
    recording = Recording("a", partial(VideoReader, path), partial(VideoSession, engine.session()))
    path.unlink()
    recording.watch()
    deadline = time.monotonic() + 60
    while not recording.error and time.monotonic() < deadline:
        time.sleep(0.02)
    assert "no such file" in recording.error and recording.scanned == 0


def test_a_picked_file_that_goes_away_is_an_error_and_not_its_end(operation, monkeypatch, capfd):
    monkeypatch.setattr(picked_file, "BLOCK_BYTES", 4096)
    data = bytearray(operation.read_bytes())
    picked = picked_file.PickedFile(
        "a.mp4", len(data), lambda it: picked.receive(it["id"].to_bytes(4) + data[it["offset"] :][: it["size"]])
    )
    with picked.open_reader() as reader:
        assert len(list(reader.frames(11, 12))) == RATE
        data.clear()
        with pytest.raises(VqlaError, match="moved or changed"):
            list(frames_from(reader, 6, None))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("matrix", ["bt601", "bt709", "bt2020"])
@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("shape", [(48, 64), (33, 47), (1, 1), (90, 3840)])
def test_pictures_keep_their_colours(matrix, full_range, shape):
    frame = YuvFrame(tuple(np.full(shape, level, np.uint8) for level in (110, 105, 185)), matrix, full_range)
    rgb = frame.rgb(list(frame.planes))
    for each in (frame, frame_from_array(rgb, "rgb")):
        shown = cv2.imdecode(np.frombuffer(jpeg_of(each), np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
        assert np.abs(shown - rgb[0, 0].astype(int)).max() <= 4  # a wrong matrix or range is 8 or more off
        assert shown.shape[1] == pytest.approx(min(shape[1], 1920), abs=1)
