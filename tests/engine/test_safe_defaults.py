"""What once went wrong silently, or with a traceback, when the engine was used as its docs say."""

import os
import shutil

import cv2
import numpy as np
import pytest

from support import CLIP, refused
from support.streaming import GRASPER
from vqla import Engine, Handover, VideoSession, VqlaError
from vqla._util.files import sole_writer
from vqla.backends import CPU_BACKENDS, compile_cache
from vqla.cli.running import run_command
from vqla.model import bundled, model_file
from vqla.video.live.feeds import Feed, open_input

IMAGE = CLIP.draw(80)[0]


@pytest.mark.parametrize("backend", CPU_BACKENDS)
def test_an_engine_keeps_the_model_that_it_opened(engine, tmp_path, monkeypatch, backend):
    shutil.copy(engine.model.path, path := tmp_path / "model.onnx")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VQLA_CACHE", str(tmp_path / "cache"))
    opened = Engine("model.onnx", backend=backend)
    expected = opened.session()(IMAGE, pixel_format="rgb").answers[:2]
    monkeypatch.chdir("/")
    shutil.copy(bundled.resolve("robotic", bundled.INT8), path)
    for each in (opened, opened.on_one_core()):
        assert each.session([it.question for it in expected])(IMAGE, pixel_format="rgb").answers == expected


def test_a_large_model_that_has_been_replaced_is_refused(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(model_file, "SMALL_BYTES", 0)
    opened = Engine(shutil.copy(engine.model.path, tmp_path), backend="openvino")
    shutil.copy(bundled.resolve("robotic", bundled.INT8), opened.model.path)
    with pytest.raises(VqlaError, match="has changed since it was opened"):
        opened.session()


def test_the_cache_drops_what_was_used_least_recently_and_nothing_else(engine, tmp_path, monkeypatch):
    monkeypatch.setenv("VQLA_CACHE", str(tmp_path))
    monkeypatch.setattr(compile_cache, "MOST_BYTES", 2500)
    (mine := tmp_path / "mine.blob").write_bytes(bytes(5000))
    first, second, third = (compile_cache.SealedFile(engine.model, ".blob", number) for number in range(3))
    for age, file in enumerate((first, second)):
        file.write(bytes(1000))
        os.utime(file.path, (age, age))
    assert first.read()
    third.write(bytes(1000))
    assert set(tmp_path.iterdir()) == {mine, first.path, third.path}


def test_waiting_from_on_result_is_an_error_and_no_deadlock(engine):
    handover = Handover(engine.session(), lambda _: handover.wait())
    handover.submit(IMAGE, pixel_format="rgb")
    with handover, pytest.raises(VqlaError, match="wait for itself"):
        handover.wait(60)


@pytest.mark.parametrize(
    "command", [lambda: np.zeros(1 << 60, np.uint8), lambda: cv2.resize(IMAGE, (1 << 28, 1 << 28))]
)
def test_running_out_of_memory_is_one_line(command):
    with pytest.raises(SystemExit, match="vqla: ran out of memory"):
        run_command("vqla", command)


def test_a_second_run_into_one_output_is_refused(clip, tmp_path):
    (lines := tmp_path / "out.jsonl").write_text("the first run's")
    (tmp_path / "summary/.summaries").mkdir(parents=True)
    with sole_writer(lines), sole_writer(tmp_path / "summary/.summaries"):
        assert "another run" in refused("vqla", "stream", clip, *GRASPER, "--jsonl", lines, "--overwrite")
        assert "another run" in refused("vqla", "summarize", clip, "-m", "drawings", cwd=tmp_path)
    assert lines.read_text() == "the first run's" and not list(tmp_path.rglob("*.lock"))


def test_a_cut_is_seen_inside_wide_borders(engine):
    video, tracks = VideoSession(engine.session()), []
    for number, image in enumerate([IMAGE] * 3 + [IMAGE[::-1, ::-1]]):
        result = video(np.pad(image, ((300, 300), (600, 600), (0, 0))), time_s=number / 25, pixel_format="rgb")
        tracks.append({tool.track for tool in result.tools})
    assert tracks[0] == tracks[2] and tracks[3] and not tracks[2] & tracks[3]


def test_a_camera_that_has_no_frame_yet_is_not_disconnected(clip):
    class Hesitant:
        """A recording that says "try again" between packets, as a macOS camera does."""

        def __init__(self):
            self.container = open_input(str(clip))
            self.packets = self.container.demux(video=0)

        def demux(self, _):
            for packet in self.packets:
                yield packet
                raise BlockingIOError

    camera = Hesitant()
    with camera.container:
        assert len(list(Feed()._demuxed(camera, None))) == 90
