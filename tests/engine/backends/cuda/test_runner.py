"""The GPU runner on a stand-in for the driver. This proves the order of its calls and its addresses, and no more."""

import gc
import runpy
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import cv2
import numpy as np
import pytest

from support import CLIP, ROOT
from support.videos import write_clip
from vqla import Engine, Handover, VideoSession, VqlaError
from vqla.apps.stream import Destinations, StreamPipeline
from vqla.backends.cuda import driver, onnxruntime, runner
from vqla.backends.cuda.layout import lay_out
from vqla.video import VideoReader

STAND_IN = runpy.run_path(ROOT / "benchmarks/stand_in_driver.py")
IMAGE = np.pad(CLIP.draw(80)[0], ((40, 0), (90, 30), (0, 0)))
YUV = {"matrix": "bt601", "full_range": False}


@pytest.fixture(scope="module")
def stand_in():
    if not shutil.which("c++"):
        pytest.skip("needs a C++ compiler")
    with STAND_IN["stand_in_driver"]() as stand_in:
        yield stand_in
        gc.collect()


@pytest.fixture
def engines(stand_in):
    return Engine("drawings", backend=STAND_IN["BACKEND"]), Engine("drawings", backend="onnxruntime", threads=1)


def as_format(rgb, pixel_format):
    if pixel_format == "nv12":
        planar, (height, width, _) = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420), rgb.shape
        return np.vstack([planar[:height], planar[height:].reshape(2, -1).T.reshape(-1, width)])
    return cv2.cvtColor(rgb, {"bgr": cv2.COLOR_RGB2BGR, "uyvy": cv2.COLOR_RGB2YUV_UYVY}[pixel_format])


@pytest.mark.parametrize("pixel_format", ["bgr", "nv12", "uyvy"])
def test_ordinary_pinned_and_device_memory_get_the_cpus_results(stand_in, engines, pixel_format):
    session, on_cpu = (engine.session() for engine in engines)
    for size in [(120, 80), (1280, 720), (600, 400)]:
        pixels, layout = as_format(cv2.resize(IMAGE, size), pixel_format), {"pixel_format": pixel_format} | YUV
        expected = on_cpu(pixels, **layout)
        assert expected.tools and session(pixels, **layout) == expected
        assert session(stand_in.on_device(pixels), **layout) == expected
        (pinned := engines[0].frame_buffer(pixels.shape))[:] = pixels
        with mock.patch.object(runner, "stage", side_effect=AssertionError("pinned memory was copied")):
            assert session(pinned, **layout) == expected


@pytest.mark.parametrize(("pixel_format", "stereo"), [("bgr", None), ("nv12", "side-by-side")])
def test_a_video_session_and_a_hand_over_take_frames_on_the_gpu(stand_in, engines, pixel_format, stereo):
    images = [np.pad(CLIP.draw(number)[0], ((20, 20), (60, 60), (0, 0))) for number in (80, 81, 82, 83, 200, 201)]
    frames = [as_format(np.hstack([image, image[::-1]]) if stereo else image, pixel_format) for image in images]
    layout = {"pixel_format": pixel_format} | YUV
    video, on_cpu = (VideoSession(engine.session(), stereo=stereo) for engine in engines)
    with Handover(engines[0].session(), stereo=stereo, max_age_s=600) as handover:
        for number, pixels in enumerate(frames):
            expected, on_gpu = on_cpu(pixels, time_s=number / 10, **layout), stand_in.on_device(pixels)
            assert video(on_gpu, time_s=number / 10, **layout) == expected
            handover.submit(on_gpu, time_s=number / 10, **layout)
            on_gpu.array[:] = 0  # it is the caller's again
            assert handover.wait(60) and handover.latest().result == expected and video.roi == (60, 20, 540, 380)
    with Handover(engines[1].session()) as handover, pytest.raises(VqlaError, match="but the back end is not"):
        handover.submit(on_gpu, **layout)


def test_sessions_are_captured_while_others_run(engines):
    sessions, expected = [engines[0].session() for _ in range(3)], engines[1].session()(IMAGE, pixel_format="rgb")
    with ThreadPoolExecutor(5) as pool:
        jobs = [
            pool.submit(
                lambda it: (sessions[it % 3] if it % 10 else engines[0].session())(IMAGE, pixel_format="rgb"), it
            )
            for it in range(100)
        ]
    assert [job.result() for job in jobs] == [expected] * 100


def test_a_recording_has_several_frames_in_flight_and_the_same_lines(stand_in, engines, tmp_path):
    clip, lines, streams = write_clip(tmp_path / "a.mp4", 120), [], []
    for engine in engines:
        gc.collect()
        stream = StreamPipeline(VideoSession(engine.session()), Destinations(tmp_path / "a.jsonl"))
        stream.on_written = lambda _: streams.append(len(stand_in.queues))
        with VideoReader(clip) as reader:
            stream.recording(reader, engine=engine)
        lines.append((tmp_path / "a.jsonl").read_text())
    assert lines[0] == lines[1] and max(streams) > 1


def test_all_memory_is_given_back(stand_in, engines):
    gc.collect()
    before = set(stand_in.allocations), set(stand_in.queues)
    engines[0].session()(engines[0].frame_buffer((500, 500, 3)), pixel_format="rgb")
    gc.collect()
    assert (set(stand_in.allocations), set(stand_in.queues)) == before


def test_a_driver_that_is_too_old_is_named(stand_in, monkeypatch):
    monkeypatch.setattr(stand_in, "version", 11080)
    with pytest.raises(VqlaError, match="driver is for CUDA 11"):
        driver.first_device.__wrapped__()


def test_onnx_runtime_is_run_by_one_thread_whichever_calls(engine, monkeypatch):
    threads, session = set(), mock.Mock()
    session.run_with_iobinding = lambda _: threads.add(threading.current_thread())
    monkeypatch.setattr(onnxruntime, "cuda_session", lambda *_: session)
    network = onnxruntime._BoundSession(engine.model, lay_out(engine.model.description, 1), 0, 1)
    network.enqueue()
    with ThreadPoolExecutor(1) as other:
        other.submit(network.enqueue).result()
    assert len(threads) == 1
