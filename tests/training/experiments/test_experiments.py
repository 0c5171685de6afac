import csv
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from support import CLIP, tiny_checkpoint
from vqla import VqlaError
from vqla_export.export import export
from vqla_training.checkpoint import Checkpoint
from vqla_training.cli import experiments as cli
from vqla_training.cli import train as train_cli
from vqla_training.data import read_dataset
from vqla_training.data.corruptions import CORRUPTIONS, LEVELS, corrupt
from vqla_training.drawings import write_drawings
from vqla_training.evaluation.scoring import evaluate, open_model
from vqla_training.experiments import study
from vqla_training.experiments.plan import TABLES, name_of, published
from vqla_training.experiments.rows import over_seeds
from vqla_training.models.feature_cache import FeatureCache
from vqla_training.train.run import train
from vqla_training.train.run_folder import RunFolder
from vqla_training.train.settings import load_settings

QUICK = ["--preset", "tiny", "--epochs", "1", "--batch-size", "8"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    write_drawings(folder := tmp_path_factory.mktemp("data") / "=few", {"train": 8, "val": 3})
    return folder


def read_csv(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_a_corruption_grows_with_its_level(name):
    frame = CLIP.draw(0)[0][100:260, 100:300]
    corrupted = [corrupt(frame, name, level, np.random.default_rng(0)) for level in LEVELS]
    assert all(each.shape == frame.shape and each.dtype == np.uint8 for each in corrupted)
    errors = [np.abs(each - frame.astype(float)).mean() for each in corrupted]
    assert 0 < errors[0] < errors[-1]


def test_features_are_computed_once_and_only_for_their_own_picture_and_backbone(drawings, tmp_path):
    first, second = (tiny_checkpoint("mcan", read_dataset(drawings)).training_wrapper() for _ in range(2))
    calls = []
    first.model.image_encoder.register_forward_hook(lambda *_: calls.append(1))
    image = np.random.default_rng(0).integers(0, 256, (192, 160, 3), np.uint8)
    features = FeatureCache(tmp_path, first)(image)
    assert np.array_equal(FeatureCache(tmp_path, first)(image.copy()), features) and len(calls) == 1
    assert not np.array_equal(FeatureCache(tmp_path, second)(image), features)
    image[:50] = 0
    assert not np.array_equal(FeatureCache(tmp_path, first)(image), features)
    first.model.image_encoder.frozen = False
    assert FeatureCache.of(tmp_path, first) is None


@pytest.mark.parametrize("frozen", [True, False])
def test_one_command_trains_both_stages_of_dmpl(data, tmp_path, capsys, frozen):
    options = ["--recipe", "paper", "--model", "dmpl", "--set", f"freeze_backbone={frozen}", *QUICK]
    train_cli.main([str(data), "-o", str(tmp_path), "--learning-rate", "0.01", *options])
    first, second = (Checkpoint.load(tmp_path / name / "model.safetensors") for name in ("first-stage", ""))
    assert first.description.architecture == "cat-vil" and "not-visible" not in second.description.answers
    for key, weight in first.model.state_dict().items():
        assert torch.equal(
            weight, second.model.state_dict()[key if key.startswith("image_encoder.") else f"prompter.{key}"]
        )
    assert bool(first.model.image_encoder.backbone.bn1.running_mean.any()) != frozen
    printed = capsys.readouterr().out
    assert "blind baseline" in printed and ("0.6953" in printed) == frozen


def test_an_interval_is_students():
    (row,) = over_seeds([[{"source": "measured", "accuracy": it}] for it in (0.5, 0.6, 0.7)])
    assert (row["accuracy"], row["accuracy_interval"]) == pytest.approx((0.6, 4.303 * 0.1 / 3**0.5), abs=1e-3)


@pytest.mark.slow
def test_several_seeds_and_the_authors_protocol_stand_on_a_table_with_its_settings(data, tmp_path):
    options = ["--tables", "comparison", "--models", "vqa-deit", "--seeds", "0", "1", "--best-epoch", *QUICK]
    cli.main([str(data), "-o", str(tmp_path), *options, "--epochs", "3"])
    last, best, blind = read_csv(tmp_path / "comparison.csv")
    assert best["source"].startswith("best epoch") and float(best["accuracy"]) >= float(last["accuracy"])
    assert float(last["miou_interval"]) > 0 and not blind["miou_interval"]
    assert all(text in (tmp_path / "comparison.md").read_text() for text in ("±", "epochs 3", "seeds 0 1"))


@pytest.mark.slow
def test_a_model_on_regions_trains_and_is_scored_but_not_exported(data, tmp_path):
    changes = {"model": "vqa-deit", "preset": "tiny", "epochs": 1, "config": {"features": "regions"}}
    train(dataset := read_dataset(data), load_settings("compact", changes), run := RunFolder(tmp_path))
    assert {np.load(path).shape for path in run.features.rglob("*.npy")} == {(25, 1024)}
    assert evaluate(open_model(str(run.checkpoint), features=run.features), dataset, "val")["model"]["all"]["count"]
    with pytest.raises(VqlaError, match="only trains"):
        export(Checkpoint.load(run.checkpoint), tmp_path / "model.onnx", "fp32")


def test_every_published_row_belongs_to_a_table():
    common = load_settings("paper", {})
    names = {name_of(variant.settings(common)) for variants in TABLES.values() for variant in variants}
    assert sum(len(published(name, fold)) for name in names for fold in (None, 1, 2, 3)) == 88


@pytest.mark.slow
def test_the_experiments_write_their_tables_and_go_on_after_a_stop(data, drawings, tmp_path, monkeypatch):
    monkeypatch.setattr(study, "CORRUPTIONS", ["fog", "contrast"])
    trained = []

    def counted(dataset, settings, *others):
        if len(trained) == 2 and trained.append("stopped") is None:
            raise KeyboardInterrupt
        assert not dataset.split("val")
        train(dataset, settings, *others)
        trained.append(others[0].path.name)

    monkeypatch.setattr(study, "train", counted)
    shutil.copytree(drawings, other := tmp_path / "other")
    command = [str(data), "-o", str(tmp_path), "--external", str(other), "--folds", "2", *QUICK]
    command += ["--models", "gvle-lvit", "vqla-rt"]
    with pytest.raises(SystemExit, match="130"):
        cli.main(command)
    cli.main(command)
    assert len(trained) == len(set(trained)) == 1 + 2 + 3 + 1 + 4  # the stop, models, fusions, loss, folds

    for table in set(TABLES) - {"detector"}:
        assert "true mIoU" in (tmp_path / f"{table}.md").read_text() and Image.open(tmp_path / f"{table}.png").width
    rows = read_csv(tmp_path / "comparison.csv")
    assert [(row["model"], row["data"]) for row in rows] == [(name, "'=few") for name in ("gvle-lvit", "vqla-rt", "-")]
    report = evaluate(open_model(str(tmp_path / "runs/gvle-lvit/model.safetensors")), read_dataset(data), "val")
    assert [float(rows[n]["miou"]) for n in (0, 2)] == [
        report[key]["all"]["forced"]["miou"] for key in ("model", "blind")
    ]
    assert {row["data"] for row in read_csv(tmp_path / "external.csv")} == {"other"}
    assert len(read_csv(tmp_path / "corruptions.csv")) == 3 + 2 * 5 * 3
    with pytest.raises(SystemExit, match="other seed"):
        cli.main([*command, "--seed", "1"])
