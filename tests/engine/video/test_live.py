import os
import socket
import subprocess
import threading
import time
from fractions import Fraction
from itertools import islice, pairwise
from pathlib import Path

import av
import numpy as np
import pytest

from support import read_jsonl, refused, run
from support.live import PASSWORD, Sender, Server, Watched, free_port, images, need
from support.streaming import GRASPER, wait_until
from support.videos import decode, number_of, numbered, write_video
from vqla import VideoSession, VqlaError
from vqla._util.text import address_without_secrets
from vqla.apps.stream import Destinations, StreamPipeline
from vqla.imaging.frames import frame_from_array
from vqla.video import LiveSource, open_source
from vqla.video.live.feeds import Camera
from vqla.video.live.freezing import FreezeWatch


@pytest.fixture
def server(tmp_path):
    server = Server(tmp_path)
    yield server
    server.kill()


@pytest.mark.slow
def test_a_source_that_stalls_freezes_or_goes_away_is_reported_and_reconnected(server, tmp_path):
    def publishing():
        with Watched(server.rtsp) as probe:
            wait_until(lambda: probe.lines or probe.process.poll() is not None)
            return probe.lines

    with Sender(server.rtsp, "rtsp") as sender:
        wait_until(publishing)
        with Watched(server.rtsp, "--output", tmp_path / "out.mp4") as watched:
            for mode, message in [("silent", "has stalled"), ("frozen", "is frozen")]:
                watched.reaches("ok", 10)
                sender.mode = mode
                watched.reaches("no-signal", 2)
                assert message in watched.messages[-1]
                sender.mode = "moving"
            watched.reaches("ok", 10)
            server.kill()
            watched.reaches("no-signal")
            assert "has gone away" in watched.messages[-1]
            server.start()
            with Sender(server.rtsp, "rtsp"):
                watched.reaches("ok", 10)
                watched.process.terminate()
                assert watched.wait() == 130
    assert "dropped" in watched.messages[-1]
    assert all(
        one["time_s"] < other["time_s"] and one["frame"] < other["frame"] for one, other in pairwise(watched.lines)
    )
    assert 0 <= len(watched.lines) - len(decode(tmp_path / "out.mp4")) <= 1
    assert PASSWORD not in "".join(watched.messages) and PASSWORD.encode() not in (tmp_path / "out.mp4").read_bytes()


def first_frames(address):
    try:
        with open_source(address) as source:
            return list(islice(source, 5))
    except VqlaError:  # the sender is not there yet
        return None


def test_srt_is_read_and_leaves_no_process_behind(server):
    need("srt-live-transmit")
    psutil = pytest.importorskip("psutil")
    with Sender(server.rtsp, "rtsp"):
        assert wait_until(lambda: first_frames(server.srt))[-1].frame.planes[0].shape == (180, 240)
    wait_until(lambda: not any("srt" in child.name() for child in psutil.Process().children()))


def test_a_refusal_names_its_cause_and_no_password(server):
    message = refused("vqla", "stream", server.rtsp.replace(PASSWORD, "wr0ng-word"), *GRASPER)
    assert "Unauthorized" in message and "wr0ng" not in message
    server.kill()
    with pytest.raises(VqlaError, match="refused") as caught, open_source(server.rtsp) as source:
        list(source)
    assert PASSWORD not in str(caught.value) and caught.value.__context__ is None
    for misplaced in (["ask", server.rtsp], ["stream", "a.mp4", server.rtsp]):
        assert PASSWORD not in refused("vqla", *misplaced, *GRASPER)


def test_no_part_of_a_password_survives_in_a_name():
    rng = np.random.default_rng(0)
    places = ["rtsp://me:{}@cam:554/a", "srt://cam:554?passphrase={}&a=b", "rtsp://cam:554/user=me&password={}"]
    for _ in range(500):
        password = "Q" + "Q".join(rng.choice(list("@/?#:=&; %"), rng.integers(4))) + "Q"
        for place in places:
            assert "Q" not in address_without_secrets(place.format(password))
    assert [address_without_secrets(place.format("word"))[-10:] for place in places] == ["://cam:554"] * 3


def test_udp_waits_for_its_sender_and_ends_at_a_signal_while_silent():
    address = f"udp://127.0.0.1:{free_port(socket.SOCK_DGRAM)}"
    with Watched(f"{address}?localaddr=127.0.0.1") as watched:
        wait_until(lambda: "no picture yet" in "".join(watched.messages))
        with Sender(f"{address}?pkt_size=1316", "mpegts"):
            watched.reaches("ok", 10)
        watched.reaches("no-signal")
        watched.process.terminate()
        assert watched.wait() == 130


def test_a_recording_sent_through_a_pipe_loses_no_frame(clip, tmp_path):
    source = write_video(tmp_path / "a.ts", map(numbered, range(300)))
    with subprocess.Popen(["cat", source], stdout=subprocess.PIPE) as cat:
        done = run("vqla", "stream", "-", *GRASPER, stdin=cat.stdout)
    assert len(done.stdout.splitlines()) == 300 and "dropped 0" in done.stderr
    assert "gives no video" in refused("vqla", "stream", "-", *GRASPER, input="not video")


def test_what_has_come_through_a_pipe_is_given_while_its_sender_pauses(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    data = write_video(tmp_path / "a.ts", map(numbered, range(120))).read_bytes()
    with open_source(str(pipe)) as source, pipe.open("wb+", buffering=0) as sender:
        threading.Thread(target=sender.write, args=[data], daemon=True).start()
        assert [number_of(frame) for frame, _ in islice(source, 100)] == list(range(100))


def slowed(session, seconds):
    run = session.run
    session.run = lambda *arguments: (time.sleep(seconds), run(*arguments))[1]
    return VideoSession(session)


def test_on_a_live_pipe_the_newest_frame_wins(engine, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    stream = StreamPipeline(slowed(engine.session(), 0.2), Destinations(tmp_path / "out.jsonl"))
    with open_source(str(pipe)) as source, Sender(str(pipe), "mpegts"):
        threading.Thread(target=lambda: (wait_until(lambda: stream.frames_answered > 4), source.close())).start()
        stream.live(source)
    assert not source.lossless and stream.dropped > 2 * stream.frames_answered
    wait_until(lambda: not any(thread.name.startswith("vqla") for thread in threading.enumerate()))


def test_realtime_keeps_the_pace_and_counts_what_it_drops(engine, tmp_path):
    path = write_video(tmp_path / "a.mp4", map(numbered, range(45)))
    stream, started = (
        StreamPipeline(slowed(engine.session(), 0.2), Destinations(tmp_path / "out.jsonl")),
        time.monotonic(),
    )
    stream.live(open_source(str(path), realtime=True))
    lines = read_jsonl(tmp_path / "out.jsonl")
    assert time.monotonic() - started > 44 / 30
    assert lines[-1]["frame"] == 44 and len(lines) < 20 and len(lines) + stream.dropped == 45
    assert [line["time_s"] for line in lines] == pytest.approx([line["frame"] / 30 for line in lines], abs=1e-4)


def test_decoding_that_falls_behind_skips_to_a_key_frame(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open_source(str(pipe)) as source, Sender(str(pipe), "mpegts"):
        for number, _ in enumerate(source):
            time.sleep(0.1)
            assert number < 100
            if source.skipped:
                break


def test_a_camera_is_opened_with_its_options_and_its_clock_starts_at_zero(tmp_path):
    with pytest.raises(VqlaError, match=r"camera:987.*plugged in"), open_source("987") as source:
        list(source)
    # With no camera at hand, a file of the bytes that one sends stands in for the device.
    frames = (av.VideoFrame.from_ndarray(numbered(number), "rgb24") for number in range(5))
    Path(device := tmp_path / "device").write_bytes(b"".join(frame.to_ndarray(format="yuyv422") for frame in frames))
    camera = Camera(f"{device}?video_size=160x96&pixel_format=yuyv422&framerate=50")
    camera._format = "rawvideo"
    with LiveSource(camera) as source:
        found = [(number_of(frame), time_s) for frame, time_s in islice(source, 5)]
    assert found == [(number, number / 50) for number in range(5)] and source.rate == Fraction(50)


def test_a_still_scene_with_a_sensors_noise_is_not_frozen():
    rng, noisy, exact = np.random.default_rng(0), FreezeWatch(1), FreezeWatch(1)
    for number in range(60):
        image = images()[0]
        assert not noisy.is_frozen(
            frame_from_array(image ^ rng.integers(2, size=image.shape, dtype=np.uint8), "rgb"), number / 30
        )
        assert exact.is_frozen(frame_from_array(image, "rgb"), number / 30) == (number >= 30)
