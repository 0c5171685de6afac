from dataclasses import replace

import numpy as np
import pytest

from vqla import Engine
from vqla.backends import CPU_BACKENDS
from vqla.imaging.preprocessing import preprocess
from vqla.model import bundled
from vqla.video import VideoReader
from vqla_export.agreement import LIMITS, compare
from vqla_export.export import drawn_inputs
from vqla_training.checkpoint import Checkpoint
from vqla_training.data import read_dataset
from vqla_training.data.scenes import load_scenes
from vqla_training.evaluation.scoring import evaluate, open_model, run_inference
from vqla_training.models.wrappers import InferenceWrapper


def test_the_bundled_files_are_small():
    assert sum(path.stat().st_size for path in bundled.FOLDER.iterdir()) < 30e6


@pytest.mark.parametrize("name", [*bundled.SURGICAL_MODELS, bundled.DEMO_MODEL])
@pytest.mark.parametrize(("precision", "suffix"), [("int8", bundled.INT8), ("fp16", bundled.FP16)])
def test_a_bundled_model_is_its_checkpoints_export(name, precision, suffix, request):
    checkpoint, engine = Checkpoint.load(name), Engine(bundled.resolve(name, suffix), backend="openvino")
    assert checkpoint.description == engine.model.description
    assert engine.model.precision == precision and checkpoint.description.credits
    images = drawn_inputs(checkpoint.description.input_spec, 8)
    if precision == "int8" and name != bundled.DEMO_MODEL:  # its ranges fit surgery, not drawings
        frames = read_dataset(request.getfixturevalue("shared") / "data" / name).split("train")[::100]
        images = [scene.image for scene in load_scenes(frames, checkpoint.description.input_spec)]
    expected = list(run_inference(InferenceWrapper(checkpoint.training_wrapper()), images))
    agreement = compare(expected, list(map(engine.session().infer, images)), checkpoint.description)
    assert agreement.meets(LIMITS[precision]), agreement


@pytest.mark.parametrize(
    ("name", "video"),
    [
        ("laparoscopic", "laparoscopic_720p"),
        ("robotic", "robotic_1080p_borders"),
        ("robotic", "robotic_console_overlay"),
    ],
)
def test_the_back_ends_agree_on_real_recordings(shared, name, video):
    engines = [Engine(name, backend=backend) for backend in CPU_BACKENDS]
    description = engines[0].model.description
    images = [
        preprocess(frame, description.input_spec)[0] for frame, _ in VideoReader(shared / f"data/videos/{video}.mp4")
    ]
    first, second = (list(map(engine.session().infer, images)) for engine in engines)
    assert all(outputs.status == "ok" for outputs in first + second)
    agreement = compare(first, second, description)
    assert agreement.same_answers >= 0.97 and agreement.box_iou > 0.93, agreement


def test_a_needle_driver_is_found_inside_a_real_captures_borders(shared):
    session = Engine("robotic").session("where's the needle driver")
    for frame, _ in VideoReader(shared / "data/videos/robotic_1080p_borders.mp4"):
        box = np.array(session.answer(frame).answers[0].box_xyxy)
        assert (box == box.clip((320, 28) * 2, (1600, 1052) * 2)).all()
        assert box[0] < 400 or box[2] > 1520  # its shaft comes in from a side


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "data", "any_name", "named"),
    [
        ("laparoscopic", "laparoscopic", 0.75, 0.72),
        ("laparoscopic", "cholec80", 0.78, 0.77),
        ("robotic", "robotic", 0.74, 0.44),
        ("robotic", "robotic-xi", 0.90, 0.54),
    ],
)
def test_a_bundled_models_detection_stays_above_its_floor(shared, name, data, any_name, named):
    dataset = read_dataset(shared / "data" / data)
    scores = evaluate(open_model(name), replace(dataset, frames=dataset.split("test")), "test")["model"]["detection"]
    assert scores["f1"] > any_name and scores["named_f1"] > named
