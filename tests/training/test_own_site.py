"""From a recording to frames to correct, and from those to training; and an architecture of one's own."""

import json
import os
import tomllib

import numpy as np
import pytest
from PIL import Image

from support import ROOT, read_jsonl, refused, run
from support.operations import BLACK_S, RATE, drawn, write_operation
from vqla.imaging.boxes import iou
from vqla_training.data import read_dataset
from vqla_training.suggest import Candidate, ranked


def test_varied_and_doubtful_frames_come_first_and_a_repeat_never():
    points = [(0, 0.1), (0, 0.9), (0.01, 0.8), (1, 0.1), (-1, 0.5)]
    assert list(ranked([Candidate(np.array([place]), doubt) for place, doubt in points])) == [1, 4, 3, 2]


def test_suggested_frames_are_coco_that_trains_as_it_is(tmp_path):
    recording, folder = write_operation(tmp_path / "Okafor.mp4", 8), tmp_path / "frames"
    arguments = ("vqla-data", "suggest", recording, "-m", "drawings", "-o", folder, "--frames", 5)
    run(*arguments)
    frames = read_dataset(folder).frames
    assert len(frames) == 5 and len({frame.video for frame in frames}) == 1
    for frame in frames:
        time_s = int(frame.image.stem.partition("_")[2]) / 1000
        assert not BLACK_S[0] <= time_s < BLACK_S[1] and Image.open(frame.image).size == frame.size
        (grasper,) = (item for item in frame.objects if item.name == "grasper")
        assert iou(np.array(grasper.box), drawn(round(time_s * RATE))[1]["grasper"]) > 0.6
    assert "Okafor" not in "".join(map(str, folder.rglob("*"))) + next(folder.rglob("*.json")).read_text()
    assert "not empty" in refused(*arguments)


def test_every_prediction_can_be_written_and_queries_are_scored(drawings, tmp_path):
    report = json.loads(run("vqla-eval", "drawings", drawings, "--json", "--predictions", tmp_path / "a.jsonl").stdout)
    lines, frames = read_jsonl(tmp_path / "a.jsonl"), read_dataset(drawings).split("test")
    assert [line["source"] for line in lines] == [str(frame.image) for frame in frames]
    counts = [len(line["tools"]) == len(frame.objects) for line, frame in zip(lines, frames, strict=True)]
    scores = report["queries"]["how many tools"]
    assert scores["accuracy"] == np.mean(counts) > scores["blind"]


@pytest.mark.slow
def test_the_example_architecture_plugs_in_trains_exports_and_answers(drawings, tmp_path):
    example = ROOT / "examples/own_architecture"
    ((group, points),) = tomllib.loads((example / "pyproject.toml").read_text())["project"]["entry-points"].items()
    (installed := tmp_path / "small_attention-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: small-attention\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("\n".join([f"[{group}]", *map(" = ".join, points.items())]))
    paths = os.pathsep.join([str(tmp_path), str(example), os.environ.get("PYTHONPATH", "")])
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": paths}}
    run("vqla-train", drawings, "--model=small-attention", "--epochs=2", "-o", "run", **options)
    run("vqla-export", "run/model.safetensors", "-o", "own.onnx", **options)
    image = read_dataset(drawings).frames[0].image
    assert "Where is the hook" in run("vqla", "ask", image, "-m", tmp_path / "own.onnx").stdout
    assert "install the package" in refused("vqla-export", tmp_path / "run/model.safetensors")
