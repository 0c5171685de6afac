import json

import numpy as np
import pytest

from support import CLIP, read_jsonl, run
from vqla.imaging.boxes import iou
from vqla_training.drawings import write_drawings


@pytest.mark.slow
def test_a_model_trained_on_drawings_finds_them_in_a_video(clip, tmp_path):
    write_drawings(tmp_path / "data", {"train": 800, "test": 60})
    run("vqla-train", "data", "--recipe", "drawings", "--epochs", 12, cwd=tmp_path)
    run("vqla-export", "runs/data/model.safetensors", "--data", "data", cwd=tmp_path)
    model = "runs/data/model.fp32.onnx"
    run(
        "vqla",
        "stream",
        clip,
        "--model",
        model,
        "-q",
        "where's the grasper",
        "--jsonl",
        "out.jsonl",
        cwd=tmp_path,
    )

    boxes = [line["answers"][0]["box_xyxy"] or [0] * 4 for line in read_jsonl(tmp_path / "out.jsonl")]
    overlaps = iou(np.array(boxes), np.array([CLIP.draw(number)[1]["grasper"] for number in range(90)]))
    assert np.mean(overlaps > 0.5) > 0.8

    report = json.loads(run("vqla-eval", model, "data", "--json", cwd=tmp_path).stdout)
    trained, blind = (report[name]["location"]["forced"] for name in ("model", "blind"))
    assert trained["miou"] > 0.5 > blind["miou"]
    table = run("vqla-eval", "runs/data/model.safetensors", "data", cwd=tmp_path).stdout
    assert f"({blind['accuracy']:.3f})" in table and "delivered" in table and "published formula" in table
