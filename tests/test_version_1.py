"""Files that release 0.1.0 (commit 3ebbe2c) wrote, and what it answered with them, are in `version_1`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support import refused, run
from vqla import Engine
from vqla.backends import CPU_BACKENDS
from vqla_training.checkpoint import Checkpoint
from vqla_training.evaluation.scoring import run_inference
from vqla_training.models.wrappers import InferenceWrapper

FOLDER = Path(__file__).with_name("version_1")
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
FRAME = np.array(Image.open(FOLDER / "frame.png"))


@pytest.mark.parametrize("name", ["vqla-rt.safetensors", "dmpl.safetensors"])
def test_a_checkpoint_answers_as_it_did_also_once_it_is_saved_again(name, tmp_path):
    Checkpoint.load(FOLDER / name).save(tmp_path / name)
    for folder in (FOLDER, tmp_path):
        (outputs,) = run_inference(InferenceWrapper(Checkpoint.load(folder / name).training_wrapper()), [FRAME])
        for output, expected in EXPECTED[name].items():
            assert getattr(outputs, output) == pytest.approx(np.array(expected), abs=1e-4), output


@pytest.mark.parametrize("backend", CPU_BACKENDS)
def test_a_model_file_answers_as_it_did(backend):
    result = Engine(FOLDER / "model.onnx", backend=backend).session()(FRAME, pixel_format="rgb")
    assert result.status == EXPECTED["model.onnx"]["status"]
    for answer, expected in zip(result.answers, EXPECTED["model.onnx"]["answers"], strict=True):
        assert (answer.question, answer.answer) == (expected["question"], expected["answer"])
        assert answer.confidence == pytest.approx(expected["confidence"], abs=0.005)
        assert answer.box_xyxy == (expected["box_xyxy"] and pytest.approx(expected["box_xyxy"], abs=0.2))


def test_a_summary_folder_keeps_its_rows_as_more_are_added_and_a_later_one_is_refused(clip, tmp_path):
    folder = shutil.copytree(FOLDER / "summary", tmp_path / "summary")
    (record,) = (folder / ".summaries").iterdir()
    command = ("vqla", "summarize", clip, "--model", FOLDER / "model.onnx", "-o", folder)
    run(*command)
    for table in ("intervals.csv", "totals.csv"):
        lines = (folder / table).read_text().splitlines()
        old = (FOLDER / "summary" / table).read_text().splitlines()
        kept = [line for line in lines if clip.name not in line]
        assert kept == old or kept == [f"{old[0]},confidence", *(f"{line}," for line in old[1:])]
        assert any(clip.name in line for line in lines)
    record.write_text(record.read_text().replace("{", '{"format_version": 99, ', 1))
    assert "format version 99" in refused(*command)
