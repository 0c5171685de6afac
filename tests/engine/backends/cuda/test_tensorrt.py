"""Engines are really built here, by TensorRT-RTX, which needs no GPU."""

import subprocess
import sys
from pathlib import Path

import pytest

from support import refused, run
from vqla import VqlaError
from vqla.backends.cuda import plans
from vqla.backends.cuda.plan_cache import CachedPlan
from vqla.model import bundled
from vqla.model.model_file import ModelFile

pytest.importorskip("tensorrt_rtx")
MODEL = ModelFile.read(bundled.resolve("drawings", bundled.FP16))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VQLA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_an_engine_is_built_once():
    plan = CachedPlan(MODEL, "H100").get()
    written = CachedPlan(MODEL, "H100").path.stat()
    assert CachedPlan(MODEL, "H100").get() == plan
    assert CachedPlan(MODEL, "H100").path.stat().st_ino == written.st_ino


def test_the_model_the_version_and_the_gpu_each_get_their_own_engine(monkeypatch):
    other_model = ModelFile.read(bundled.resolve("robotic", bundled.FP16))
    paths = {CachedPlan(MODEL, "H100").path, CachedPlan(MODEL, "L4").path, CachedPlan(other_model, "H100").path}
    monkeypatch.setattr(plans, "version", lambda: "a later one")
    assert len({*paths, CachedPlan(MODEL, "H100").path}) == 4


def test_a_damaged_or_foreign_file_is_rebuilt():
    cached, foreign = CachedPlan(MODEL, "H100"), CachedPlan(MODEL, "L4")
    plan, whole = cached.get(), cached.path.read_bytes()
    foreign.get()
    flipped = whole[:-1] + bytes([whole[-1] ^ 1])
    for content in (b"", whole[:-1000], flipped, plan, foreign.path.read_bytes()):
        cached.path.write_bytes(content)
        assert cached.read() is None
    assert cached.get() == cached.read() is not None


def test_a_cache_that_cannot_be_written_only_costs_time(cache, caplog):
    cache.write_text("a file is in the way")
    assert CachedPlan(MODEL, "H100").get()
    assert "VQLA_CACHE" in caplog.text


def test_two_processes_may_start_at_once(cache):
    code = (
        "import sys, pathlib; from vqla.backends.cuda.plan_cache import CachedPlan, ModelFile;"
        "assert CachedPlan(ModelFile.read(pathlib.Path(sys.argv[1])), 'H100').get()"
    )
    processes = [subprocess.Popen([sys.executable, "-c", code, MODEL.path]) for _ in range(2)]
    assert [process.wait(200) for process in processes] == [0, 0]
    assert list(cache.iterdir()) == [CachedPlan(MODEL, "H100").path] and CachedPlan(MODEL, "H100").read()


def test_a_file_that_tensorrt_rejects_is_named():
    with pytest.raises(VqlaError, match=r"drawings\.int8\.onnx.*rejects"):
        plans.build_plan(ModelFile.read(bundled.resolve("drawings", bundled.INT8)))


@pytest.mark.slow
def test_fp16_alone_exports_both_bundled_models_with_engines(tmp_path):
    printed = run("vqla-export", "--fp16", cwd=tmp_path).stdout
    for name in bundled.SURGICAL_MODELS:
        assert ModelFile.read(tmp_path / f"{name}.fp16.onnx").precision == "fp16"
        assert f"Wrote {name}.fp16.onnx" in printed and f"Wrote {name}.fp16.engine" in printed
        assert str(tmp_path).encode() not in (tmp_path / f"{name}.fp16.engine").read_bytes()
    assert "It loads only on" in printed
    assert "--overwrite" in refused("vqla-export", "--fp16", cwd=tmp_path)
    assert "ONNX file beside it" in refused("vqla", "questions", "--model", tmp_path / "robotic.fp16.engine")


def test_without_tensorrt_the_export_says_how_to_get_an_engine(tmp_path):
    (stale := tmp_path / "model.engine").write_text("of an earlier model")
    code = (
        "import sys, pathlib; sys.modules.update(tensorrt=None, tensorrt_rtx=None);"
        "from vqla_export.cli import ModelFile, write_engine;"
        "model, engine = map(pathlib.Path, sys.argv[1:]); print(write_engine(ModelFile.read(model), engine))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, MODEL.path, stale], text=True)
    assert "no TensorRT engine" in printed and "pip install" in printed and not Path(stale).exists()
