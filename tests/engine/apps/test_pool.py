"""Frames that are answered side by side get the answers that they would get in turn."""

import json
import threading
import time

import numpy as np
import pytest
from PIL import Image

from support import CLIP, run
from support.streaming import GRASPER
from support.videos import write_video
from vqla import Engine, VideoSession
from vqla._util.threads import map_ahead
from vqla.apps import pool
from vqla.apps.stream import Destinations, StreamPipeline
from vqla.imaging.frames import frame_from_array
from vqla.video import VideoReader


def framed(number):
    """Side bars that come, change their width and go, and a blank stretch."""
    image, bar = CLIP.draw(number)[0].copy(), (0, 60, 30, 0)[number // 30]
    image[:, :bar] = image[:, image.shape[1] - bar :] = 0
    return image * (not 70 <= number < 75)


@pytest.mark.parametrize("stereo", [None, "top-bottom"])
def test_a_recording_gets_the_same_lines_with_workers_as_without(engine, tmp_path, monkeypatch, stereo):
    monkeypatch.setattr(pool, "usable_cores", lambda: 3)
    source, lines, threads = write_video(tmp_path / "in.mp4", map(framed, range(120))), [], set()
    for given in (None, engine):
        video, path = VideoSession(engine.session(), stereo=stereo), tmp_path / f"{len(lines)}.jsonl"
        stream = StreamPipeline(video, Destinations(path))
        stream.on_written = lambda _: threads.update(thread.name for thread in threading.enumerate())
        with VideoReader(source) as reader:
            stream.recording(reader, engine=given)
        lines.append(path.read_text())
    assert lines[0] == lines[1] and lines[0].count("\n") == 120
    assert "vqla-work_0" in threads - {thread.name for thread in threading.enumerate()}


def test_a_speculation_on_other_borders_is_not_used(engine):
    session, barred = engine.session(), frame_from_array(framed(40), "rgb")
    video = VideoSession(session)
    video.answer(frame_from_array(framed(0), "rgb"), 0)
    speculated = video.speculate(session, barred)
    afresh = VideoSession(session).answer(barred, 5).answers
    assert video.answer(barred, 5, speculated).answers == afresh != session.result(*speculated).answers


def test_a_cap_on_threads_is_kept():
    engine = Engine("drawings", threads=1)
    session = engine.session()
    assert set(pool.SessionPool.for_frames(engine, session, 1000).map(lambda own, _: own, range(20))) == {session}


def test_many_images_are_answered_in_order(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(4)]
    for number, path in enumerate(paths):
        Image.fromarray(CLIP.draw(40 * number)[0]).save(path)
    few, many = (
        [json.loads(line)["answers"] for line in run("vqla", "ask", *images, *GRASPER, "--json").stdout.splitlines()]
        for images in (paths, paths * 30)
    )
    assert many == few * 30 and few[0] != few[1]


@pytest.mark.parametrize("fails_in", ["work", "items"])
def test_all_that_comes_before_an_error_is_given_in_order(fails_in):
    delays = np.random.default_rng(0).uniform(0, 0.004, 30)

    def checked(stage, number):
        if (stage, number) == (fails_in, 20):
            raise ValueError(stage)
        return number

    def work(number):
        time.sleep(delays[number])
        return checked("work", number)

    given = []
    with pytest.raises(ValueError, match=fails_in):
        for number in map_ahead(work, (checked("items", number) for number in range(30)), 3):
            given.append(number)
    assert given == list(range(20))
