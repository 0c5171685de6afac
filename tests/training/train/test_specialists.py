"""One run for several kinds of surgery, each of which gets a checkpoint."""

import shutil
from collections import Counter
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from support import read_jsonl
from vqla_training.checkpoint import Checkpoint
from vqla_training.data import read_dataset
from vqla_training.data.batches import TrainingScenes
from vqla_training.train.epochs import Epochs
from vqla_training.train.run import train
from vqla_training.train.run_folder import RunFolder
from vqla_training.train.settings import Settings

SURGERIES = {"manual": ["manual"], "robot": ["robot"]}
SETTINGS = Settings(preset="tiny", epochs=1, batch_size=4, surgeries=SURGERIES, specialist_epochs=2)


@pytest.fixture(scope="module")
def sets(drawings, tmp_path_factory):
    table = shutil.copytree(drawings, tmp_path_factory.mktemp("sets") / "robot") / "objects.csv"
    table.write_text(table.read_text().replace("grasper", "cadiere").replace("scissors", "sealer"))
    table.write_text(table.read_text().replace("hook", "stapler"))
    return [replace(read_dataset(drawings), name="manual"), replace(read_dataset(table.parent), name="robot")]


def test_a_specialist_trains_on_mostly_its_own_kind_and_knows_the_other_as_foreign(sets, tmp_path, monkeypatch):
    drawn, collate = [], TrainingScenes.collate

    def counted(scenes, samples):
        drawn.extend(scenes.scenes[sample.index].coverage.surgery for sample in samples)
        return collate(scenes, samples)

    monkeypatch.setattr(TrainingScenes, "collate", counted)
    train(sets, SETTINGS, folder := RunFolder(tmp_path))
    joint, epoch = 64, 36  # a specialist's epoch is its 32 frames and a ninth more, in whole batches
    assert len(drawn) == joint + 4 * epoch
    for surgery, samples in zip(SURGERIES, (drawn[joint : -2 * epoch], drawn[-2 * epoch :]), strict=True):
        assert Counter(samples)[surgery] / len(samples) == pytest.approx(0.9, abs=0.05)
    robot = Checkpoint.load(folder.of_surgery("robot"))
    assert robot.description.detector.other_surgery == dict.fromkeys(["grasper", "hook", "scissors"], "manual")
    assert {it.subject for it in robot.description.questions} == {"cadiere", "sealer", "stapler", None}
    assert not torch.equal(
        robot.model.encoder.stem[0].weight, Checkpoint.load(folder.checkpoint).model.encoder.stem[0].weight
    )


def test_only_the_specialists_last_epochs_train_on_val(sets, tmp_path, monkeypatch):
    is_val, collate = [], TrainingScenes.collate

    def counted(scenes, samples):
        is_val.extend(sample.index >= 64 for sample in samples)
        return collate(scenes, samples)

    monkeypatch.setattr(TrainingScenes, "collate", counted)
    train(sets, SETTINGS.changed({"epochs": 2, "held_out_share": 0.5}), folder := RunFolder(tmp_path))
    joint, epochs = is_val[:128], [is_val[start : start + 36] for start in range(128, len(is_val), 36)]
    assert not any(joint) and list(map(any, epochs)) == [False, True, False, True]
    assert folder.of_specialist("robot").held_out.exists() and not folder.held_out.exists()


@pytest.mark.slow
def test_a_run_that_stops_in_a_specialists_epochs_resumes_to_the_same_weights(sets, tmp_path, monkeypatch):
    whole, stopped, record = RunFolder(tmp_path / "whole"), RunFolder(tmp_path / "stopped"), Epochs._record
    train(sets, SETTINGS, whole)
    train(sets, SETTINGS.changed({"seed": 1}), stopped)  # none of this earlier run may be taken up

    def stopping(epochs, entry):
        record(epochs, entry)
        if stopped.of_specialist("manual").log.exists():
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Epochs, "_record", stopping)
        train(sets, SETTINGS, stopped, "overwrite")
    assert len(read_jsonl(stopped.of_specialist("manual").log)) == 1
    train(sets, SETTINGS, stopped, "resume")
    for surgery in SURGERIES:
        weights = (load_file(folder.of_surgery(surgery)) for folder in (whole, stopped))
        torch.testing.assert_close(*weights, rtol=0, atol=0)
