import json
import os
import resource
import select
import signal
import subprocess
import time
from argparse import ArgumentTypeError
from contextlib import suppress
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from support import CLIP, command, read_jsonl, refused, run
from support.streaming import GRASPER, stream_file, wait_until
from support.videos import decode, write_clip, write_video
from vqla.cli.stream import seconds
from vqla.imaging.boxes import iou
from vqla.imaging.colours import TOOL_COLOURS
from vqla.video import open_source


def test_every_frame_gets_a_line_and_a_drawn_box(clip, tmp_path):
    run("vqla", "stream", clip, *GRASPER, "--jsonl", tmp_path / "out.jsonl", "--output", tmp_path / "out.mp4")
    lines, frames = read_jsonl(tmp_path / "out.jsonl"), decode(tmp_path / "out.mp4")
    assert [line["frame"] for line in lines] == list(range(90))
    assert [line["time_s"] for line in lines] == pytest.approx([time for time, _ in frames], abs=1e-4)
    assert list(lines[0]) == ["frame", "time_s", "status", "answers", "tools"]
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


@pytest.mark.parametrize("times", [[0, 0.04, 0.5, 0.52, 2], [3600.5, 3600.54, 3601, 3604, 3604.02]])
def test_times_come_from_the_timestamps(engine, tmp_path, times):
    lines, frames = stream_file(engine, write_clip(tmp_path / "in.mkv", 5, times=times), tmp_path)
    assert [line["time_s"] for line in lines] == times == [time for time, _ in frames]


def test_a_clip_is_cut_out_by_a_players_times(tmp_path):
    source = write_clip(tmp_path / "late.mkv", 20, times=[100 + number / 10 for number in range(20)])
    printed = run("vqla", "stream", source, *GRASPER, "--start", "0.5", "--end", "0:01").stdout
    assert [json.loads(line)["time_s"] for line in printed.splitlines()] == [100.5, 100.6, 100.7, 100.8, 100.9]
    assert "only 1.9 s long" in refused("vqla", "stream", source, *GRASPER, "--start", "5")
    assert "not a length" in refused("vqla", "stream", source, *GRASPER, "--start", "1", "--end", "0.5")


def test_times_are_typed_as_players_show_them():
    assert [seconds(text) for text in ("90", "1:30", "1:02:30.5", ".5")] == [90, 90, 3750.5, 0.5]
    for text in ("-1", "nan", "1:90", "1,5", "", "1:2:3:4"):
        with pytest.raises(ArgumentTypeError):
            seconds(text)


def test_a_cut_off_video_is_an_error_and_the_frames_before_the_cut_are_kept(tmp_path):
    path = write_clip(tmp_path / "a.mkv", 90)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    outputs = ("--jsonl", tmp_path / "out.jsonl", "--output", tmp_path / "out.mp4")
    done = subprocess.run(command("vqla", "stream", path, *GRASPER, *outputs), capture_output=True, text=True)
    assert done.returncode and "a.mkv: is cut off" in done.stderr
    assert 10 < len(read_jsonl(tmp_path / "out.jsonl")) == len(decode(tmp_path / "out.mp4")) < 90


def test_a_folder_is_read_in_natural_order_and_a_bad_image_keeps_its_number(engine, tmp_path, caplog):
    (folder := tmp_path / "frames").mkdir()
    for name, number in [("f10.png", 200), ("F9.JPG", 80), ("f1.png", 30)]:
        Image.fromarray(CLIP.draw(number)[0]).save(folder / name)
    for name in ("f2.png", "._f1.png", "notes.txt"):
        (folder / name).write_text("no image")
    lines, frames = stream_file(engine, folder, tmp_path)
    assert [(line["frame"], line["time_s"]) for line in lines] == [(0, None), (2, None), (3, None)]
    for line, number in zip(lines, (30, 80, 200), strict=True):
        assert iou(np.array(line["answers"][0]["box_xyxy"]), CLIP.draw(number)[1]["grasper"]) > 0.6
    assert "f2.png" in caplog.text and "._f1" not in caplog.text
    assert np.abs(frames[0][1][:, 300:].mean((0, 1)) - CLIP.draw(30)[0][:, 300:].mean((0, 1))).max() < 4
    with open_source(str(folder), rate=Fraction(2)) as source:
        assert [time_s for _, time_s in source.frames(0.7)] == [1, 1.5]
        assert [time_s for _, time_s in source.frames(every_s=1)] == [0, 1]
        assert [source.frame_at(time_s).time_s for time_s in (0.7, 1.2, 9)] == [0, 1, 1.5]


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


def test_a_disk_that_fills_leaves_whole_lines_and_a_video_that_plays(long_video, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    for option, name, read in [("--jsonl", "out.jsonl", read_jsonl), ("--output", "out.mp4", playable)]:
        assert name in refused("vqla", "stream", long_video, *GRASPER, option, tmp_path / name, preexec_fn=limit_files)
        assert len(read(tmp_path / name)) > 10


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    images = [CLIP.draw(number)[0][::3, ::3] for number in range(0, 100, 10)]
    return write_video(tmp_path_factory.mktemp("long") / "long.mp4", images * 500)


def playable(path):
    """The frames that come before any cut."""
    frames = []
    with av.open(str(path)) as container, suppress(av.InvalidDataError):
        frames.extend(container.decode(video=0))
    return frames


@pytest.mark.parametrize(
    ("number", "name"),
    [(signal.SIGINT, "out.mp4"), (signal.SIGTERM, "out.mkv"), (signal.SIGKILL, "out.mp4"), (signal.SIGKILL, "out.mkv")],
)
def test_a_signal_leaves_valid_outputs_and_a_failing_status(long_video, tmp_path, number, name):
    lines, video = tmp_path / "out.jsonl", tmp_path / name
    arguments = command("vqla", "stream", long_video, *GRASPER, "--jsonl", lines, "--output", video)
    # A shell's background jobs inherit an ignored SIGINT.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        wait_until(lambda: process.poll() is not None or (lines.exists() and lines.read_text().count("\n") > 150))
        process.send_signal(number)
        message = process.communicate(timeout=60)[1]
    written = len(read_jsonl(lines))
    if number == signal.SIGKILL:
        assert 50 < written - 60 < len(playable(video)) <= written < 5000
    else:
        assert (process.returncode, message) == (130, "vqla: interrupted before the end\n")
        assert 100 < written == len(decode(video)) < 5000


def test_a_reader_that_leaves_or_stops_reading_does_not_hang_it(long_video):
    arguments = command("vqla", "stream", long_video, "--model", "drawings")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(30), process.stderr.read()) == (141, b"")
    unread, written = os.pipe()
    with subprocess.Popen(arguments, stdout=written, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: not select.select([], [written], [], 0)[1])
        time.sleep(0.2)
        process.terminate()
        assert process.wait(30) == 130
    os.close(unread)
    os.close(written)


@pytest.mark.slow
@pytest.mark.parametrize("live", [False, True])
def test_a_browser_plays_the_video_whether_or_not_it_stays_in_fragments(clip, tmp_path, chromium, live):
    run("vqla", "stream", clip, "--model", "drawings", "--output", tmp_path / "out.mp4", *["--realtime"] * live)
    page = chromium.new_page()
    page.goto((tmp_path / "out.mp4").as_uri())
    page.evaluate("document.querySelector('video').muted = true")
    page.evaluate("() => { const video = document.querySelector('video'); video.currentTime = 2; video.play() }")
    page.wait_for_function("document.querySelector('video').ended")
    played = page.evaluate("() => { const v = document.querySelector('video'); return [v.videoWidth, v.duration] }")
    assert played == pytest.approx([480, 3], abs=0.1)
