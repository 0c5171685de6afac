import csv
import json

import numpy as np
import pytest

from support import refused, run
from support.operations import BLACK_S, write_operation
from support.videos import decode, write_video
from vqla.imaging.drawings import Pose, draw_tissue, draw_tool


@pytest.fixture(scope="module")
def operation(tmp_path_factory):
    return write_operation(tmp_path_factory.mktemp("operation") / "operation.ts", start_s=100)


def ask(recording, *arguments):
    return json.loads(run("vqla", "ask", recording, "-m", "drawings", "--json", *arguments).stdout)


def test_a_question_about_time_gets_its_intervals_and_a_video_of_just_those(operation, tmp_path):
    line = ask(operation, "-q", "when were the scissors used?", "-o", tmp_path / "clips.mp4")
    (answer,) = line["answers"]
    assert (line["source"], answer["question"]) == (str(operation), "When is the scissors in view?")
    assert answer["unseen_s"] == [pytest.approx(BLACK_S, abs=0.4)] and "could not be seen" in answer["answer"]
    assert answer["intervals_s"][-1] == pytest.approx((12, 14), abs=0.6) and len(answer["intervals_s"]) > 1
    times = [time_s for time_s, _ in decode(tmp_path / "clips.mp4")]
    assert np.diff([0, *times]).max() < 0.07
    assert times[-1] == pytest.approx(np.diff(answer["intervals_s"]).sum(), abs=0.2)
    assert [path.name for path in (*operation.parent.iterdir(), *tmp_path.iterdir())] == ["operation.ts", "clips.mp4"]


def test_a_kept_timeline_spares_the_second_scan_and_fits_only_its_recording(operation, clip, tmp_path):
    arguments = ("-q", "which tools are used", "--timeline", kept := tmp_path / "kept.json")
    assert ask(operation, *arguments)["answers"][0]["answer"].startswith("grasper, hook, scissors")
    kept.write_text(kept.read_text().replace('"hook"', '"kept"'))
    assert ask(operation, *arguments)["answers"][0]["answer"].startswith("grasper, kept, scissors")
    assert "another recording" in refused("vqla", "ask", clip, "-m", "drawings", *arguments)
    assert "about one frame" in refused("vqla", "ask", clip, "-m", "drawings", "-q", "where is the hook")


def test_a_tips_path_is_right_within_a_tenth_and_a_still_ones_is_none(tmp_path):
    rng, times = np.random.default_rng(0), np.arange(180) / 15
    tissue, turns = draw_tissue(rng, 480, 360), np.minimum(times, 9) * 1.2  # it rests for the last three seconds
    xs, ys = 0.3 + 0.12 * np.cos(turns), 0.5 + 0.3 * np.sin(turns)

    def images():
        for x, y in zip(xs, ys, strict=True):
            image = tissue.copy()
            draw_tool(image, Pose("grasper", x, y, 0, 0.17, 0.6))
            draw_tool(image, Pose("hook", 0.8, 0.4, np.pi, 0.17, 0))
            yield (image + rng.normal(0, 3, (360, 480, 1))).clip(0, 255).astype(np.uint8)

    write_video(tmp_path / "a.mp4", images(), times.tolist())
    run("vqla", "summarize", "a.mp4", "-m", "drawings", cwd=tmp_path)
    rows = {row["tool"]: row for row in csv.DictReader((tmp_path / "summary/motion.csv").read_text().splitlines())}
    assert float(rows["grasper"]["path_widths"]) == pytest.approx(
        np.hypot(np.diff(xs), np.diff(ys) * 0.75).sum(), rel=0.1
    )
    assert float(rows["grasper"]["rest_s"]) == pytest.approx(3, abs=0.7)
    assert float(rows["hook"]["path_widths"]) < 0.05 and float(rows["hook"]["rest_s"]) > 11
    assert float(rows["grasper"]["two_moving_s"]) < 0.7


def test_stream_writes_a_row_for_each_instrument_in_each_frame(clip, tmp_path):
    lines = run(
        "vqla", "stream", clip, "-m", "drawings", "--csv", tmp_path / "a.csv", "--jsonl", "-"
    ).stdout.splitlines()
    expected = [
        [
            line["frame"],
            line["time_s"],
            tool["track"],
            tool["name"],
            tool["confidence"],
            *tool["box_xyxy"],
            *tool["tip_xy"],
        ]
        for line in map(json.loads, lines)
        for tool in line["tools"]
    ]
    header, *rows = csv.reader((tmp_path / "a.csv").read_text().splitlines())
    assert header[:4] == ["frame", "time_s", "track", "name"] and len(rows) > 90
    assert rows == [list(map(str, row)) for row in expected]
