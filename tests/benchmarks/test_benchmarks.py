import json
import os
import subprocess
import sys

import pytest

from support import ROOT
from support.operations import drawn
from support.videos import write_video


def benchmark(script, *args):
    done = subprocess.run([sys.executable, ROOT / "benchmarks" / script, "--json", *args], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


@pytest.mark.slow
def test_fps_reports_every_back_end_beside_the_baseline():
    rows = benchmark(
        "fps.py", "--baseline-preset=tiny", "--seconds=0.05", "--model=robotic", "--only=cpu", "--no-peers"
    )["cpu"]["rows"]
    for backend in ("openvino", "onnxruntime"):
        ours, theirs = rows[f"robotic, {backend} INT8"], rows[f"gvle-lvit, {backend} FP32"]
        assert (ours["answers"], ours["same_weights"], theirs["answers"], theirs["same_weights"]) == (
            6,
            False,
            1,
            True,
        )
        assert ours["speed_up"] == pytest.approx(ours["fps"] / rows["gvle-lvit, eager PyTorch FP32"]["fps"])
        assert sum(ours["stage_shares"].values()) == pytest.approx(1)


@pytest.mark.slow
def test_streaming_reports_speed_and_memory(clip):
    rows = benchmark("streaming.py", clip, "--frames=180", "--model=drawings")
    assert [row["frames"] for row in rows.values()] == [180, 180]
    assert all(row["peak_mb"] >= row["last_tenth_mb"] > 0 for row in rows.values())


@pytest.mark.slow
def test_the_gpu_command_says_why_it_cannot_run(tmp_path):
    arguments = [sys.executable, ROOT / "benchmarks/gpu.py", "--output", tmp_path / "gpu.json"]
    done = subprocess.run(arguments, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, capture_output=True, text=True)
    report = json.loads((tmp_path / "gpu.json").read_text())
    assert done.returncode == 1 and "NVIDIA" in report["benchmark"]["torch-cuda"]["error"]
    assert len(report["tests"]) > 20 and set(report["tests"].values()) == {"SKIPPED"}
    subprocess.run([*arguments, "--overwrite", "--seconds=0"], capture_output=True)
    assert json.loads((tmp_path / "gpu.json").read_text())["benchmark"]["tensorrt"] == {"error": "time ran out"}


def test_the_hosts_part_of_a_gpu_frame_is_timed():
    printed = subprocess.check_output(
        [sys.executable, ROOT / "benchmarks/gpu_host.py", "--model=drawings", "--frames=9"]
    )
    assert min(json.loads(printed).values()) > 0


@pytest.mark.slow
def test_interfaces_times_each_command(clip):
    rows = benchmark("interfaces.py", clip, "--model=drawings", "--share=0.01", "--sizes=480p")
    assert len(rows) == 6 and rows["ask, 10 JPEGs, s"] > 0 and rows["stream 480p, all questions and video, FPS"] > 0


@pytest.mark.slow
def test_trust_reports_corruptions_empty_views_and_statuses(drawings, clip):
    report = benchmark("trust.py", "drawings", drawings, "--every=4", "--surgery", clip)
    assert len(report["corruptions"]["delivered_by_kind"]) == 15 and report["statuses"]["clip.mp4"] == {"ok": 90}
    assert report["kinds"]["drawings"]["with_a_named_tool"] > 0


@pytest.mark.slow
def test_summarize_is_timed_beside_decoding(clip):
    row = benchmark("summarize.py", clip, "--frames=180", "--files=2", "--model=drawings")
    assert row["frames"] == 180
    assert row["share_of_decoding"] == pytest.approx(row["summarize_fps"] / row["decoding_fps"])


@pytest.mark.slow
@pytest.mark.usefixtures("chromium")
def test_the_page_is_timed_on_a_recording_of_three_hours(tmp_path):
    clip = write_video(tmp_path / "small.mp4", (drawn(it)[0][::6, ::6] for it in range(30)))
    row = benchmark("replay.py", clip, "--model=drawings", "--seconds=1", "--seeks=2")
    assert row["length_s"] >= 3 * 3600
    assert all(value > 0 for value in row.values())


@pytest.mark.slow
def test_latency_times_every_frame():
    rows = benchmark("latency.py", "--model=drawings", "--seconds=0.2")
    live, submit, ask = rows.values()
    assert live["count"] + live["dropped"] == submit["count"] == 12 and ask["count"] == 1
    assert all(0 < row["median_ms"] <= row["p99_ms"] <= row["most_ms"] for row in rows.values())


def test_smoothing_takes_out_shake_and_adds_little_lag(clip):
    plain, smoothed = benchmark("smoothing.py", clip, "--model=drawings").values()
    assert smoothed["shake_px"] < plain["shake_px"] and smoothed["changes"] <= plain["changes"]
    assert 0 < smoothed["box_lag_ms"] < 60 and smoothed["answer_lag_most_ms"] < 300
