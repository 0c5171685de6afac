"""A model that learns from a few frames keeps what it knew."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from support import run, tiny_checkpoint
from vqla import VqlaError
from vqla._util.files import sole_writer
from vqla.imaging.boxes import Rectangle
from vqla.model.reading import ResultReader
from vqla_training.checkpoint import Checkpoint
from vqla_training.data import read_dataset
from vqla_training.data.not_surgery import slide
from vqla_training.data.provenance import mark_of
from vqla_training.data.scenes import load_scenes
from vqla_training.evaluation.scoring import evaluate, open_model, run_inference
from vqla_training.models.wrappers import InferenceWrapper
from vqla_training.train.run import Resources, train
from vqla_training.train.run_folder import RunFolder
from vqla_training.train.settings import Settings


def without(dataset, tool):
    return replace(dataset, frames=[it for it in dataset.frames if tool not in {item.name for item in it.objects}])


def test_every_question_and_the_lacking_tools_are_kept(drawings, tmp_path):
    dataset, folder = read_dataset(drawings), RunFolder(tmp_path)
    train(without(dataset, "hook"), Settings(epochs=20), folder, resources=Resources(start_from="drawings"))
    before, after = Checkpoint.load("drawings"), Checkpoint.load(folder.checkpoint)
    assert after.description.questions == before.description.questions
    assert after.description.credits == before.description.credits
    assert not torch.equal(after.model.head.read.weight, before.model.head.read.weight)
    recalls = [
        evaluate(open_model(name), dataset, "train")["model"]["location"]["tools"]["hook"]["delivered"]["recall"]
        for name in ("drawings", str(folder.checkpoint))
    ]
    assert recalls[1] >= 0.85 * recalls[0] > 0.5
    assert evaluate(open_model(str(folder.checkpoint)), dataset, "train")["already_seen"]
    assert not evaluate(open_model(str(folder.checkpoint)), dataset, "test")["already_seen"]


@pytest.mark.slow
def test_a_bundled_model_keeps_its_recall_and_not_surgery_after_50_frames_of_two_tools(shared, tmp_path):
    dataset, folder = read_dataset(shared / "data/laparoscopic"), RunFolder(tmp_path)
    few = [it for it in dataset.split("train") if {item.name for item in it.objects} == {"grasper", "hook"}][:100:2]
    train(replace(dataset, frames=few), Settings(epochs=15), folder, resources=Resources(start_from="laparoscopic"))
    before, after = Checkpoint.load("laparoscopic"), Checkpoint.load(folder.checkpoint)
    assert after.description.screens and len(after.description.questions) == len(before.description.questions)
    others = [it for it in dataset.split("val") if not {item.name for item in it.objects} <= {"grasper", "hook"}]
    scenes, found = load_scenes(others[:100], before.description.input_spec), []
    for each in (before, after):
        session, inference = ResultReader(each.description, ()), InferenceWrapper(each.training_wrapper())
        results = (
            session.read(it, Rectangle(0, 0, 1, 1)) for it in run_inference(inference, (it.image for it in scenes))
        )
        found.append(
            sum(
                len({it.name for it in result.tools} & {it.name for it in scene.instances} - {"grasper", "hook"})
                for result, scene in zip(results, scenes, strict=True)
            )
        )
        assert next(run_inference(inference, [slide((320, 256), np.random.default_rng(1))])).status == "not-surgery"
    assert found[1] >= 0.85 * found[0] > 20


def test_labels_that_a_model_lacks_are_misses_and_videos_that_it_saw_are_named(drawings, tmp_path):
    dataset = read_dataset(drawings)
    whole = Checkpoint.load("drawings")
    kept = [it for it in whole.description.questions if it.subject != "hook"]
    marks = tuple(map(mark_of, dataset.split("train")))
    whole.with_questions(kept, whole.description.detector).described(trained_on=marks).save(
        path := tmp_path / "less.safetensors"
    )
    arguments = ("vqla-eval", "drawings", drawings, "--split=train", "--compare", path)
    first, second = json.loads(run(*arguments, "--json").stdout).values()
    assert (first["untrained"], second["untrained"]) == ([], ["Where is the hook located?", "Is the hook visible?"])
    assert first["model"]["location"]["count"] == second["model"]["location"]["count"]
    assert second["model"]["location"]["tools"]["hook"]["delivered"]["accuracy"] == 0
    assert "trained on videos named" in run(*arguments).stdout


def test_a_second_run_into_one_folder_is_refused(drawings, tmp_path):
    with sole_writer(tmp_path), pytest.raises(VqlaError, match="another run"):
        train(read_dataset(drawings), Settings(preset="tiny", epochs=1), RunFolder(tmp_path))


def test_a_checkpoint_in_eval_mode_is_not_noisy_outside_no_grad(drawings):
    model = tiny_checkpoint("vqla-rt", read_dataset(drawings)).with_config({"weight_noise": 1.5}).model
    frames = torch.randn(1, 3, 96, 128)
    assert torch.equal(model.encode_image(frames).p4, model.encode_image(frames).p4)
