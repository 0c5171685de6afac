"""What keeps a model from confident nonsense: its statuses, its calibration, and answers that agree."""

from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from support import CLIP
from support.stub_models import DETECTOR, LISTING_QUESTIONS, detection
from vqla import Engine, Question, VqlaError
from vqla.imaging.preprocessing import InputSpec
from vqla.model import bundled
from vqla.model.metadata import Description
from vqla.model.results import Outputs
from vqla_training.checkpoint import Checkpoint
from vqla_training.data import read_dataset
from vqla_training.data.labels import Topic
from vqla_training.data.not_surgery import slide, static
from vqla_training.data.scenes import Fact, Instance, Scene, load_scenes
from vqla_training.evaluation.scoring import run_inference
from vqla_training.models.wrappers import InferenceWrapper
from vqla_training.train import ood, validation
from vqla_training.train.calibration import fit_calibration
from vqla_training.train.detector_calibration import fit_detector
from vqla_training.train.run import Resources, train
from vqla_training.train.run_folder import RunFolder
from vqla_training.train.settings import Settings

BARS = [(1, 1, 1), (1, 1, 0), (0, 1, 1), (0, 1, 0), (1, 0, 1), (1, 0, 0), (0, 0, 1)]


@pytest.fixture(scope="module", params=[*bundled.SURGICAL_MODELS, bundled.DEMO_MODEL])
def session(request):
    return Engine(request.param, backend="openvino").session()


def pattern(kind):
    bars = cv2.resize(np.array([BARS], np.uint8) * 191, (1280, 720), interpolation=cv2.INTER_NEAREST)
    if kind == "smpte":
        bars[480:540], bars[540:] = bars[:60, ::-1], (0, 33, 76)
        bars[540:, 230:460] = 255
    colours = {"black": (0, 0, 0), "grey": (16, 16, 16), "blue": (0, 0, 200), "white": (255, 255, 255)}
    return np.full_like(bars, colours[kind]) if kind in colours else bars


@pytest.mark.parametrize("kind", ["black", "grey", "blue", "white", "ebu", "smpte"])
@pytest.mark.parametrize("grain", [0, 4, 20])
def test_one_colour_and_colour_bars_are_no_signal(session, kind, grain):
    frame = pattern(kind) + np.random.default_rng(0).normal(0, grain, (720, 1280, 1))
    result = session(frame.clip(0, 255).astype(np.uint8), pixel_format="rgb")
    assert (result.status, result.answers) == ("no-signal", [])


@pytest.mark.parametrize("name", bundled.SURGICAL_MODELS)
def test_slides_and_static_get_no_answers(name):
    session, rng = Engine(name, backend="openvino").session(), np.random.default_rng(123)
    for draw in (slide, static):
        statuses = Counter(session(draw((640, 480), rng), pixel_format="rgb").status for _ in range(20))
        assert statuses["not-surgery"] > 10 and statuses.keys() <= {"not-surgery", "no-signal"}


def test_all_answers_about_a_tools_presence_agree(engine):
    session, seen = engine.session(), set()
    for number in range(0, 240, 20):
        frame = CLIP.draw(number)[0][:, : 160 + number]  # the narrower, the fewer tools
        asked = zip(session.questions, session(frame, pixel_format="rgb").answers, strict=True)
        answers = {(question.kind, question.subject): answer for question, answer in asked}
        visible = [tool for (kind, tool), answer in answers.items() if kind == "location" and answer.box_xyxy]
        assert answers["tools", None].answer == (", ".join(sorted(visible)) or "none")
        for (kind, tool), answer in answers.items():
            if kind == "presence":
                assert (answer.answer, bool(answer.box_xyxy)) == (("yes", True) if tool in visible else ("no", False))
                seen.add(answer.answer)
    assert seen == {"yes", "no"}


def test_calibration_undoes_a_known_overconfidence():
    rng, answers = np.random.default_rng(0), ("yes", "no", "a", "b")
    questions = (
        Question("", "presence", "hook", answers=answers[:2], absent="no"),
        Question("", "phase", answers=answers[2:]),
    )
    outputs, truth = [], []
    for logit in rng.normal(0, 2, 3000):
        present, first = rng.random(2) < 1 / (1 + np.exp(-logit))
        chance, other = 1 / (1 + np.exp(-np.array([2 * (logit - 1), 4 * logit])))
        outputs.append(Outputs(np.array([[chance, 1 - chance, 0, 0], [0, 0, other, 1 - other]]), None, None))
        truth.append([[Fact("yes", None)] * int(present), [Fact("a" if first else "b", None)]])
    fitted = fit_calibration(Description("", InputSpec(1, 1, "linear"), questions, answers), outputs, truth)
    assert (fitted["presence_scale"], fitted["presence_shift"]) == pytest.approx((0.5, 1), rel=0.15)
    assert fitted["sharpness"] == pytest.approx({"phase": 0.25}, rel=0.15)


def test_the_lists_scores_and_threshold_are_fitted_to_a_known_overconfidence():
    rng, description = np.random.default_rng(0), Description("", None, LISTING_QUESTIONS, (), detector=DETECTOR)
    rows, scenes = [], []
    for logit in rng.normal(0, 2, 1500):
        rows.append(np.array([detection(0.3, 0.3, score=1 / (1 + np.exp(-2 * (logit - 1))))]))
        scene = Scene.empty(np.zeros((2, 2, 3), np.uint8))
        if rng.random() < 1 / (1 + np.exp(-logit)):
            instances = [Instance({Topic("location", "grasper"): None})]
            scene = replace(scene, instances=instances, boxes=rows[-1][:, :4])
        scenes.append(scene)
    fitted = fit_detector(description, rows, scenes, np.ones(len(rows)))
    assert (fitted["score_scale"], fitted["score_shift"]) == pytest.approx((0.5, 1), rel=0.2)
    assert fitted["least_chance"] == pytest.approx(0.39, abs=0.02)  # half of the F1 that such probabilities allow


@pytest.mark.slow
def test_a_fine_tuned_model_is_calibrated_and_learns_not_surgery(drawings, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(ood, "IMAGES", 400)
    monkeypatch.setattr(ood, "STEPS", 300)
    monkeypatch.setattr(validation, "FEWEST_PAIRS", 5)
    (others := tmp_path / "others").mkdir()
    rng, dataset = np.random.default_rng(0), read_dataset(drawings)
    Image.fromarray(static((200, 200), rng)).save(others / "photograph.png")
    settings = Settings(epochs=1, learning_rate=1e-5)  # the tiny sizes come from the checkpoint
    train(
        dataset,
        settings,
        run := RunFolder(tmp_path / "run"),
        resources=Resources(start_from="drawings", not_surgery=others),
    )
    checkpoint = Checkpoint.load(run.checkpoint)
    assert checkpoint.description.scores["val"]["location"]["forced"]["miou"] > 0.5
    assert "Calibrated on `val`" in capsys.readouterr().out

    spec, inference = checkpoint.description.input_spec, InferenceWrapper(checkpoint.training_wrapper())
    inside = [scene.image for scene in load_scenes(dataset.split("test"), spec)]
    assert {outputs.status for outputs in run_inference(inference, inside)} == {"ok"}
    outside = [slide((spec.width, spec.height), rng) for _ in range(20)]
    assert Counter(outputs.status for outputs in run_inference(inference, outside))["not-surgery"] >= 10

    with pytest.raises(VqlaError, match="same model and preset"):
        checkpoint.start_from(Checkpoint.load("robotic"))
