import json
import os
import subprocess
import sys

import pytest

from support import ROOT


def benchmark(script, *args):
    done = subprocess.run([sys.executable, ROOT / "benchmarks" / script, "--json", *args], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


@pytest.mark.slow
def test_fps_reports_every_back_end_beside_the_baseline():
    rows = benchmark("fps.py", "--baseline-preset=tiny", "--seconds=0.05", "--model=robotic", "--only=cpu")["cpu"][
        "rows"
    ]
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
    assert done.returncode == 1 and "NVIDIA" in report["benchmark"]["error"]
    assert len(report["tests"]) > 20 and all(
        outcome.startswith("skipped: needs a GPU") for outcome in report["tests"].values()
    )
