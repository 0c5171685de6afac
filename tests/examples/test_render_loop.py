import re
import subprocess
import sys

from support import ROOT


def test_the_example_render_loop_runs_with_any_model(clip):
    assert b"frame" in subprocess.check_output([sys.executable, ROOT / "examples/render_loop.py", clip, "robotic"])


def test_the_example_render_loop_prints_each_result_with_its_frames_time(clip):
    script = [sys.executable, ROOT / "examples/render_loop.py", clip, "drawings"]
    lines = subprocess.check_output(script, text=True, timeout=120).splitlines()
    found = [re.fullmatch(r"frame (\d+) at (\S+) s: ok \[\('(grasper|scissors)', \d.*", line) for line in lines]
    assert found and all(match and f"{int(match[1]) / 30:.2f}" == match[2] for match in found)
