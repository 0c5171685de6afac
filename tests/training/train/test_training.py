import os
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from support import command, read_jsonl
from vqla import VqlaError
from vqla_training.checkpoint import Checkpoint
from vqla_training.data import read_dataset
from vqla_training.data.scenes import Scene
from vqla_training.train import validation
from vqla_training.train.run import Resources, train
from vqla_training.train.run_folder import RunFolder
from vqla_training.train.settings import RECIPES, Settings, load_settings

TINY = Settings(preset="tiny", epochs=2, batch_size=8)


def tiny(**changes):
    return TINY.changed(changes)


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_very_same_weights(drawings, tmp_path):
    whole, killed = RunFolder(tmp_path / "whole"), RunFolder(tmp_path / "killed")
    dataset, settings = read_dataset(drawings), tiny(epochs=12)
    train(dataset, settings, whole)
    options = ("--preset", "tiny", "--epochs", 12, "--batch-size", 8, "-o", killed.path)
    with subprocess.Popen(command("vqla-train", drawings, *options)) as process:
        while process.poll() is None and not killed.log.exists():
            time.sleep(0.01)
        process.kill()
    assert 1 <= len(read_jsonl(killed.log)) < 12
    train(dataset, settings, killed, "resume")
    assert [entry["loss"] for entry in read_jsonl(killed.log)] == [entry["loss"] for entry in read_jsonl(whole.log)]
    torch.testing.assert_close(load_file(killed.checkpoint), load_file(whole.checkpoint), rtol=0, atol=0)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its workers")
def test_workers_share_the_scenes_and_change_no_weight(drawings, tmp_path, monkeypatch):
    monkeypatch.setattr(Scene, "__reduce_ex__", lambda *_: pytest.fail("a scene was copied to a worker"))
    folders = [RunFolder(tmp_path / str(workers)) for workers in (0, 2)]
    for folder in folders:
        train(read_dataset(drawings), TINY, folder, resources=Resources(workers=int(folder.path.name)))
    torch.testing.assert_close(*(load_file(folder.checkpoint) for folder in folders), rtol=0, atol=0)


def test_a_run_is_neither_replaced_nor_resumed_differently(drawings, tmp_path):
    data, folder = shutil.copytree(drawings, tmp_path / "data"), RunFolder(tmp_path / "run")
    train(read_dataset(drawings), TINY, folder)
    before = folder.checkpoint.read_bytes()
    with pytest.raises(VqlaError, match="--overwrite"):
        train(read_dataset(data), TINY, folder)
    with pytest.raises(VqlaError, match="changed seed;"):
        train(read_dataset(data), tiny(seed=1), folder, "resume")
    shutil.copy(data / "images/train_00001.jpg", data / "images/train_00000.jpg")
    with pytest.raises(VqlaError, match="changed data;"):
        train(read_dataset(data), TINY, folder, "resume")
    assert folder.checkpoint.read_bytes() == before
    train(read_dataset(data), tiny(epochs=1), folder, "overwrite")
    assert len(read_jsonl(folder.log)) == 1


@pytest.mark.parametrize("large_enough", [True, False])
def test_val_chooses_the_epoch_only_if_it_is_large_enough(drawings, tmp_path, monkeypatch, large_enough):
    if large_enough:
        monkeypatch.setattr(validation, "FEWEST_PAIRS", 5)
    merits = iter([0.2, 0.9, 0.1, 0.5])  # a real run may well peak at its end, where the two rules agree
    monkeypatch.setattr(validation, "fmean", lambda scores: next(merits))
    train(read_dataset(drawings), tiny(epochs=4, learning_rate=0.01), folder := RunFolder(tmp_path))
    log = read_jsonl(folder.log)
    assert log[1]["val"] != log[-1]["val"]
    kept = log[1] if large_enough else log[-1]
    assert Checkpoint.load(folder.checkpoint).description.scores == {"val": kept["val"]}


@pytest.mark.parametrize("model", ["vqla-rt", "mcan"])
def test_answers_with_no_boxes_train_and_are_scored(drawings, tmp_path, model):
    train(replace(read_dataset(drawings), gives_boxes=False), tiny(model=model, epochs=12), run := RunFolder(tmp_path))
    first, *_, last = read_jsonl(run.log)
    assert last["loss"] < first["loss"] and last["val"]["location"]["forced"]["miou"] is None


def test_the_papers_model_trains_on_the_papers_layout(shared, tmp_path):
    settings = tiny(model="gvle-lvit", batch_size=2)
    dataset = read_dataset(shared / "data/endovis18/sample")
    train(dataset, settings, folder := RunFolder(tmp_path), resources=Resources(shared / "reference/tokenizer"))
    checkpoint = Checkpoint.load(folder.checkpoint)
    assert len(checkpoint.text.vocabulary) == 244
    assert "What organ is being operated?" in [question.text for question in checkpoint.description.questions]


@pytest.mark.slow
def test_two_processes_share_the_work(drawings, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    options = ["--preset=tiny", "--epochs=3", "--batch-size=8", "--precision=bf16", "-o", tmp_path]
    arguments = [sys.executable, *launch, "-m", "vqla_training.train_cli", drawings, *options]
    subprocess.run(arguments, env=os.environ | {"ACCELERATE_USE_CPU": "1"}, check=True, timeout=300)
    state = torch.load(RunFolder(tmp_path).state)
    assert state["identity"]["number of processes"] == 2
    assert state["optimizer"]["state"][0]["step"] == 3 * 32 / (2 * 8)
    assert state["history"][-1]["loss"] < state["history"][0]["loss"]


def test_the_command_line_overrides_a_recipe():
    for path in RECIPES.iterdir():
        settings = load_settings(path.stem, {"epochs": 3})
        assert settings.epochs == 3 and (settings.credits or settings.protocol == "paper")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("epoch = 3", "unknown setting 'epoch'"),
        ("epochs = '3'", "epochs is '3'"),
        ("epochs = 0", "greater than 0"),
        ("epochs", "line 1"),
        ("[augmentation]\nzoom = 2", "zoom is 2"),
        ("[augmentation]\nzoom = [1]", "zoom is"),
        ("[config]\nheight = 100", "multiple of 32"),
        ("[config]\ndeep = 1", "unknown setting 'deep'"),
    ],
)
def test_a_bad_recipe_is_named(tmp_path, text, cause):
    (path := tmp_path / "mine.toml").write_text(text + "\n")
    with pytest.raises(VqlaError, match=rf"mine\.toml: .*{cause}"):
        load_settings(str(path), {})


def test_only_the_last_epochs_are_calmed(drawings, tmp_path):
    losses = []
    for share in (0.0, 0.5):
        train(read_dataset(drawings), tiny(calm_share=share), folder := RunFolder(tmp_path / str(share)))
        losses.append([entry["loss"] for entry in read_jsonl(folder.log)])
    assert losses[0][0] == losses[1][0] and losses[0][1] != losses[1][1]
