import json
import signal
import subprocess
import time
from contextlib import closing
from fractions import Fraction
from itertools import repeat
from pathlib import Path

import av
import numpy as np
import pytest

from support import CLIP, command, read_jsonl, refused, run
from videos import decode, write_clip, write_video
from vqla import VideoSession
from vqla.overlay import TOOL_COLOURS
from vqla.stream import Destinations, Stream
from vqla.video import VideoReader
from vqla_training.geometry import iou

GRASPER = ("--model", "drawings", "-q", "where is the grasper")


def stream_file(engine, source, folder):
    with closing(VideoReader(source)) as reader:
        destinations = Destinations(folder / "out.jsonl", folder / "out.mp4")
        Stream(VideoSession(engine.session("where is the grasper")), destinations).recording(reader)
    return read_jsonl(folder / "out.jsonl"), decode(folder / "out.mp4")


def test_every_frame_gets_a_line_and_a_drawn_box(clip, tmp_path):
    run("vqla", "stream", clip, *GRASPER, "--jsonl", tmp_path / "out.jsonl", "--output", tmp_path / "out.mp4")
    lines, frames = read_jsonl(tmp_path / "out.jsonl"), decode(tmp_path / "out.mp4")
    assert [line["frame"] for line in lines] == list(range(90))
    assert [line["time_s"] for line in lines] == pytest.approx([time for time, _ in frames], abs=1e-4)
    assert list(lines[0]) == ["frame", "time_s", "status", "answers"]
    assert list(lines[0]["answers"][0]) == ["question", "answer", "confidence", "box_xyxy"]
    for line, (_, image) in list(zip(lines, frames, strict=True))[::10]:
        left, _, right, bottom = map(int, line["answers"][0]["box_xyxy"])
        edge = image[bottom - 2 : bottom + 2, left + 4 : right - 4].mean(axis=1)
        assert np.abs(edge - TOOL_COLOURS[0]).max(axis=1).min() < 50

    with av.open(str(tmp_path / "out.mp4")) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")


def test_with_no_output_named_the_lines_go_to_standard_output(clip):
    assert [json.loads(line)["frame"] for line in run("vqla", "stream", clip, *GRASPER).stdout.splitlines()] == [
        *range(90)
    ]


def test_times_come_from_the_timestamps(engine, tmp_path):
    times = [0, 0.04, 0.5, 0.52, 2]
    lines, frames = stream_file(engine, write_clip(tmp_path / "in.mkv", 5, times=times), tmp_path)
    assert [line["time_s"] for line in lines] == times == [time for time, _ in frames]


def squeeze(stream):
    stream.codec_context.sample_aspect_ratio = Fraction(2)


@pytest.mark.parametrize(
    ("name", "stored", "options"),
    [
        ("odd size é.mkv", lambda image: image[:359, :479], {"pixel_format": "yuv444p"}),
        ("ten-bit.mp4", np.copy, {"pixel_format": "yuv420p10le"}),
        ("full-range.avi", np.copy, {"codec": "mjpeg", "pixel_format": "yuvj422p"}),
        ("rgb.mov", np.copy, {"codec": "png", "pixel_format": "rgb24"}),
        ("transport.ts", np.copy, {}),
        ("raw.h264", np.copy, {}),
        ("squeezed.mp4", lambda image: image[:, ::2], {"configure": squeeze}),
        ("turned.mp4", np.rot90, {"configure": lambda stream: stream.set_display_rotation(-90)}),
    ],
)
def test_boxes_and_colours_are_as_displayed_however_the_video_was_saved(engine, tmp_path, name, stored, options):
    image, boxes = CLIP.draw(80)
    lines, frames = stream_file(engine, write_video(tmp_path / name, [stored(image)] * 3, **options), tmp_path)
    assert len(lines) == len(frames) == 3
    assert iou(np.array(lines[0]["answers"][0]["box_xyxy"]), boxes["grasper"]) > 0.6
    assert np.abs(frames[0][1][:, 300:].mean((0, 1)) - image[:, 300:].mean((0, 1))).max() < 4


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", {"container_options": {"movflags": "+faststart"}}), ("a.mkv", {}), ("a.avi", {})],
)
def test_a_cut_off_video_is_an_error_and_the_frames_before_the_cut_are_kept(engine, tmp_path, name, options):
    path = write_clip(tmp_path / name, 90, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    outputs = ("--jsonl", tmp_path / "out.jsonl", "--output", tmp_path / "out.mp4")
    done = subprocess.run(command("vqla", "stream", path, *GRASPER, *outputs), capture_output=True, text=True)
    assert done.returncode and f"{name}: is cut off" in done.stderr
    assert 10 < len(read_jsonl(tmp_path / "out.jsonl")) == len(decode(tmp_path / "out.mp4")) < 90


def test_a_sound_track_that_outlasts_the_video_is_not_a_cut(engine, tmp_path):
    def add_sound(video):
        sound = video.container.add_stream("pcm_s16le", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 32_000), np.int16), "s16", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        video.container.mux(sound.encode(silence))

    assert len(stream_file(engine, write_clip(tmp_path / "a.mkv", 10, configure=add_sound), tmp_path)[0]) == 10


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("gone.mp4", None, "no such file"),
        ("empty.mp4", b"", "empty"),
        ("text.mp4", b"not a video", "not a video"),
        ("notes.txt", b"The operation went well.\n" * 200, "no video"),
    ],
)
def test_a_bad_source_is_one_line_and_touches_no_output(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    (output := tmp_path / "out.jsonl").write_text("kept")
    message = refused("vqla", "stream", tmp_path / name, *GRASPER, "--jsonl", output, "--overwrite")
    assert name in message and cause in message
    assert output.read_text() == "kept"


def test_outputs_never_destroy_anything_unasked(clip, tmp_path):
    before = clip.read_bytes()
    (link := tmp_path / "link.mp4").symlink_to(clip)
    (existing := tmp_path / "old.mp4").write_text("kept")
    for options, cause in [
        (["--output", link, "--overwrite"], "already uses"),
        (["--jsonl", tmp_path / "x.mp4", "--output", tmp_path / "x.mp4"], "already uses"),
        (["--output", existing], "--overwrite"),
        (["--output", tmp_path / "nowhere/x.mp4"], "does not exist"),
        (["--output", tmp_path / "x.gif"], ".mp4"),
        (["--output", existing, "--overwrite", "-q", "where is the needle"], "needle"),
    ]:
        assert cause in refused("vqla", "stream", clip, *GRASPER, *options)
    assert (clip.read_bytes(), existing.read_text()) == (before, "kept")
    run("vqla", "stream", clip, *GRASPER, "--output", existing, "--overwrite")
    assert len(decode(existing)) == 90


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(("option", "name"), [("--jsonl", "full.jsonl"), ("--output", "full.mp4")])
def test_a_full_disk_is_one_line(clip, tmp_path, option, name):
    (tmp_path / name).symlink_to("/dev/full")
    message = refused("vqla", "stream", clip, *GRASPER, option, tmp_path / name)
    assert name in message and "No space" in message


def test_ctrl_c_leaves_valid_outputs_and_a_failing_status(tmp_path):
    source = write_video(tmp_path / "long.mp4", repeat(CLIP.draw(0)[0][::2, ::2], 5000))
    lines, video = tmp_path / "out.jsonl", tmp_path / "out.mp4"
    arguments = command("vqla", "stream", source, *GRASPER, "--jsonl", lines, "--output", video)
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (lines.exists() and lines.stat().st_size):
            time.sleep(0.005)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1] == "vqla: interrupted before the end\n"
    assert process.returncode == 130
    assert 0 < len(read_jsonl(lines)) == len(decode(video)) < 5000


@pytest.mark.slow
def test_a_browser_plays_the_video(clip, tmp_path, chromium):
    run("vqla", "stream", clip, "--model", "drawings", "--output", tmp_path / "out.mp4")
    page = chromium.new_page()
    page.goto((tmp_path / "out.mp4").as_uri())
    page.evaluate("() => { const video = document.querySelector('video'); video.muted = true; video.play() }")
    page.wait_for_function("document.querySelector('video').ended")
    played = page.evaluate("() => { const v = document.querySelector('video'); return [v.videoWidth, v.duration] }")
    assert played == pytest.approx([480, 3], abs=0.05)
