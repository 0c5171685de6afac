"""`vqla igtl`, with the C++ OpenIGTLink library and with pyigtl as the other end."""

import json
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image
from pyigtl import StringMessage, TransformMessage

from support import CLIP, ROOT, refused
from support.igtl import LibraryPeer, next_result, next_string, packed, running, wait_for
from support.stub_models import table_model
from vqla import Question, QuestionError, VqlaError
from vqla.apps.igtl import messages
from vqla.apps.igtl.server import MAX_PEERS

HEADERS = Path("/usr/include/openigtlink")
IMAGE = CLIP.draw(80)[0]
SMALL = np.ascontiguousarray(IMAGE[::6, ::6])
QUESTIONS = ["Where is the hook located?", "Where is the grasper located?", "Where is the scissors located?"]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with running(tmp_path_factory.mktemp("igtl"), "--port=0", *(f"-q={text}" for text in QUESTIONS)) as service:
        yield service


@pytest.fixture(scope="module")
def expected(engine):
    answers = json.loads(engine.session(QUESTIONS)(IMAGE, pixel_format="rgb").to_json(0, 0))["answers"]
    assert [bool(answer["box_xyxy"]) for answer in answers] == [False, True, True]
    return answers


@pytest.fixture(scope="module")
def peer_program(tmp_path_factory):
    if not HEADERS.is_dir() or not shutil.which("c++"):
        pytest.skip("needs a C++ compiler and the OpenIGTLink library (libopenigtlink-dev)")
    path = tmp_path_factory.mktemp("peer") / "peer"
    subprocess.run(
        ["c++", "-w", f"-I{HEADERS}", ROOT / "tests/support/igtl_peer.cpp", "-lOpenIGTLink", "-o", path], check=True
    )
    return path


@pytest.fixture
def peer(peer_program, tmp_path):
    """Makes a peer, which connects to `service` if one is given."""
    processes = []

    def start(service=None):
        processes.append(subprocess.Popen(peer_program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        made = LibraryPeer(processes[-1], tmp_path / f"{len(processes)}.rgb")
        assert not service or made("connect", service.port)
        return made

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def test_the_library_reads_answers_outlines_and_centres_with_the_frames_own_timestamp(service, peer, expected):
    (console := peer(service)).send(IMAGE, 1_800_000_000, 0x89ABCDEF)
    reply = console.reply()
    assert reply["stamp"] == [1_800_000_000, 0x89ABCDEF]
    tools = reply["vqla"].pop("tools")
    assert sorted(tool["box_xyxy"] for tool in tools) == sorted(answer["box_xyxy"] for answer in expected[1:])
    assert sorted(reply["vqla-tools"]) == sorted(reply["vqla-boxes"])
    assert reply["vqla"] == {"frame": 0, "time_s": 1.8e9 + 0x89ABCDEF / 2**32, "status": "ok", "answers": expected}
    assert "Box1ToImage" not in reply
    for place, outline in zip((2, 3), reply["vqla-boxes"], strict=True):
        left, top, right, bottom = expected[place - 1]["box_xyxy"]
        assert reply[f"Box{place}ToImage"] == pytest.approx([(left + right - 1) / 2, (top + bottom - 1) / 2], abs=0.01)
        corners = np.array([(left, top, 0), (right, top, 0), (right, bottom, 0), (left, bottom, 0), (left, top, 0)])
        # The peer puts the middle of its image at (100, 200, 7), with pixels of 0.5 by 0.25.
        assert outline == pytest.approx((corners - (240, 180, 0)) * (0.5, 0.25, 1) + (100, 200, 7), abs=0.01)

    console.send(np.zeros_like(IMAGE), 1_800_000_001)
    reply = console.reply()
    assert (reply["vqla"]["status"], reply["vqla-boxes"], reply["vqla-tools"], len(reply)) == ("no-signal", [], [], 4)


def test_peers_that_disconnect_leave_nothing_behind(service, peer, expected):
    (staying := peer(service)).send(IMAGE, 1)
    staying.reply()
    process = psutil.Process(service.process.pid)
    threads, files = process.num_threads(), process.num_fds()
    for how, killed in [("half", False), ("half", True), ("send", False), ("send", True)]:
        (leaving := peer(service)).send(IMAGE, 1, how=how)
        leaving.process.kill() if killed else leaving("close")
    staying.send(IMAGE, 9)
    assert staying.reply()["vqla"]["answers"] == expected
    wait_for(lambda: process.num_threads() <= threads and process.num_fds() <= files)


def test_a_peer_that_stops_reading_holds_nothing_up_and_then_gets_the_newest(peer, tmp_path):
    # Answers of 60 kB soon fill the sockets' buffers.
    question = Question("Which phase?", "phase", has_box=False)
    model = table_model(tmp_path / "wordy.onnx", [question], ["a" * 60_000], [[1]], [[0] * 4])
    light, count = np.full((360, 480, 3), 200, np.uint8), 200
    with running(tmp_path, "--port=0", model=model) as service:
        deaf, other, process = peer(service), peer(service), psutil.Process(service.process.pid)
        for seconds in range(count):  # in step with the other, so that about as many are answered
            deaf.send(light[:8, :8], seconds)
            other.send(light[:8, :8], seconds)
            assert other.reply()["stamp"] == [seconds, 0]
        before = process.memory_info().rss
        deaf.send(light, 5000, repeats=200)  # 100 MB, which could not be sent if the server were stuck
        assert process.memory_info().rss < before + 40e6
        stamps = [deaf.reply()["stamp"][0]]
        while stamps[-1] != 5199:
            stamps.append(deaf.reply()["stamp"][0])
        assert stamps == sorted(set(stamps)) and len(stamps) < 0.75 * count
        for seconds in range(count):  # so that it is stuck again as the server ends
            deaf.send(light[:8, :8], seconds)


def test_frames_from_a_server_reach_viewers_who_are_told_when_they_stop(peer, tmp_path):
    source = peer()
    with running(tmp_path, f"--connect=127.0.0.1:{source('listen')}", "--port=0") as service:
        viewers = [peer(service), peer(service)]
        service.logged(r"(?s)(: connected.*){3}")
        for seconds, leaves in [(10, False), (20, True), (30, False)]:
            assert seconds == 20 or source("accept")
            source.send(IMAGE, seconds)
            assert [viewer.reply()["stamp"] for viewer in viewers] == [[seconds, 0]] * 2
            assert not leaves or source("close")
            for reply in (viewer.reply() for viewer in viewers):
                assert (reply["vqla"]["status"], reply["vqla-boxes"]) == ("no-signal", [])
        with service.connect() as sender:
            sender.sendall(packed(SMALL[None]))
            assert "send it no images" in next_string(sender).string


def test_a_server_that_starts_late_gets_the_answers_to_its_chosen_bgr_image(tmp_path, expected):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(60)
        options = [f"--connect=localhost:{server.getsockname()[1]}", "--bgr", "--device=Right"]
        with running(tmp_path, *options, *(f"-q={text}" for text in QUESTIONS)) as service:
            service.logged("trying until it is there")
            server.listen()
            with server.accept()[0] as connection:
                connection.settimeout(60)
                connection.sendall(packed(SMALL[None], "Left") + packed(IMAGE[None, ..., ::-1], "Right"))
                assert next_result(connection)["answers"] == expected
            assert not psutil.Process(service.process.pid).net_connections("tcp")[1:]


def test_version_2_alpha_other_messages_and_a_finished_sender(service, expected):
    with service.connect() as connection:
        others = TransformMessage(device_name="ProbeToTracker").pack() + StringMessage("x" * 65000).pack()
        rgba = np.dstack([IMAGE, IMAGE[..., 0]])[None]
        connection.sendall(others + packed(rgba, "ö" * 9 + "aö", header_version=2, metadata={"Status": "OK"}))
        connection.shutdown(socket.SHUT_WR)
        assert next_result(connection)["answers"] == expected


def test_a_second_image_is_skipped_until_the_first_stops(service):
    with service.connect() as connection:
        connection.sendall(packed(SMALL[None], "Left", 1) + packed(SMALL[None], "Right", 2))
        assert next_result(connection)["time_s"] == 1
        service.logged("'Right' is skipped for 'Left'")
        time.sleep(1.2)
        connection.sendall(packed(SMALL[None], "Right", 3))
        assert next_result(connection)["time_s"] == 3


def test_an_image_that_cannot_be_answered_is_named_and_the_next_is_answered(service):
    whole = packed(SMALL[None])
    cases = [
        (packed(SMALL[None, ..., 0]), "RGB_COLOR"),
        (packed(SMALL), r"3x80x60 .* \[1, height, width, 3\]"),
        (packed(np.stack([SMALL] * 2)), "one slice"),
        (packed(SMALL[None].astype(np.uint16)), "uint16"),
        (packed(np.zeros((1, 1, 16385, 3), np.uint8)), "scale it down"),
        (whole[:119] + b"\1" + whole[120:], "part of an image"),
        (whole[:65] + b"\7" + whole[66:125] + b"\7" + whole[126:], "does not match"),
    ]
    with service.connect() as connection:
        for message, words in cases:
            connection.sendall(message)
            error = next_string(connection)
            assert (error.device_name, error.timestamp) == ("vqla-error", 5) and re.search(words, error.string)
        connection.sendall(whole)
        assert next_result(connection)["frame"] == 0


@pytest.mark.parametrize(
    ("header", "words"),
    [
        (b"GET / HTTP/1.1\r\n".ljust(58), "not OpenIGTLink"),
        (messages.HEADER.pack(1, b"IMAGE", b"", 0, 2**40, 0), "limit"),
    ],
)
def test_a_stream_that_cannot_be_followed_is_closed_with_the_reason(service, header, words):
    with service.connect() as connection:
        connection.sendall(header)
        assert words in next_string(connection).string and connection.recv(1) == b""


def test_damaged_images_are_read_or_refused():
    rng, outcomes = np.random.default_rng(0), set()
    for trial in range(2000):
        data = bytearray(packed(SMALL[None, :2, :2], header_version=1 + trial % 2))
        for place in rng.integers(58, len(data), rng.integers(1, 4)):
            data[place] = rng.choice([0, 1, 127, 255])
        data = memoryview(data[: None if trial % 5 else rng.integers(58, len(data))])
        try:
            image = messages.read_image(messages.Header.parse(data[:58]), data[58:], bgr=False)
            outcomes.add(image.planes[0].shape)
            assert np.isfinite(image.to_world).all()
        except VqlaError:
            outcomes.add("refused")
    assert outcomes == {(2, 2, 3), "refused"}


def test_a_models_error_reaches_the_peer_and_too_many_peers_are_told(tmp_path):
    model = table_model(tmp_path / "nan.onnx", [Question("Which phase?", "phase")], ["a"], [[np.nan]], [[0] * 4])
    with ExitStack() as stack, running(tmp_path, "--port=0", model=model) as service:
        first, *_, extra = (stack.enter_context(service.connect()) for _ in range(MAX_PEERS + 1))
        assert "connected already" in next_string(extra).string
        first.sendall(packed(SMALL[None]))
        assert "gave a NaN" in next_string(first).string


def test_more_answers_than_a_string_holds_are_refused_at_the_start(engine):
    messages.check_answers_fit(engine.session(QUESTIONS * 100))
    with pytest.raises(QuestionError, match="ask fewer"):
        messages.check_answers_fit(engine.session(QUESTIONS * 300))


def test_it_listens_on_loopback_and_names_a_port_that_is_taken(service):
    sockets = psutil.Process(service.process.pid).net_connections("tcp")
    assert [found.laddr.ip for found in sockets if found.status == "LISTEN"] == ["127.0.0.1"]
    assert "choose another --port" in refused("vqla", "igtl", "--model=drawings", f"--port={service.port}")
    assert "HOST:PORT" in refused("vqla", "igtl", "--model=drawings", "--connect=18944")


def test_the_example_client_prints_the_answers(service, expected, tmp_path):
    Image.fromarray(IMAGE).save(tmp_path / "frame.png")
    script = [sys.executable, ROOT / "examples/igtl_client.py", tmp_path / "frame.png", str(service.port)]
    lines = [f"{answer['question']} {answer['answer']} {answer['box_xyxy']}" for answer in expected]
    assert subprocess.check_output(script, text=True, timeout=120).splitlines() == ["ok", *lines]


def test_the_benchmark_times_both_sizes():
    script = [sys.executable, ROOT / "benchmarks/igtl.py", "--model=drawings", "--frames=3", "--json"]
    rows = json.loads(subprocess.check_output(script, timeout=120))
    assert len(rows) == 2 and all(0 < row["median_ms"] <= row["p99_ms"] for row in rows.values())
