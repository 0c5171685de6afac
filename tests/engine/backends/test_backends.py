import itertools
import os

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from support import refused, run
from vqla import Engine, VqlaError
from vqla.backends import all_backends
from vqla.backends.cuda.device import why_no_gpu
from vqla.backends.cuda.layout import ALIGNMENT, lay_out
from vqla.backends.cuda.onnxruntime import cuda_session
from vqla.model import bundled
from vqla.model.model_file import ModelFile

GPU_BACKENDS = ["tensorrt", "torch-cuda", "onnxruntime-cuda"]
NO_GPU = {"env": os.environ | {"CUDA_VISIBLE_DEVICES": ""}}
FP16 = bundled.resolve("robotic", bundled.FP16)
without_gpu = pytest.mark.skipif(not why_no_gpu(), reason="is about machines without a GPU")


def test_pytorch_registers_itself_among_the_engines_own():
    assert list(all_backends()) == [*GPU_BACKENDS, "openvino", "onnxruntime"]


def test_info_says_why_each_back_end_is_or_is_not_usable():
    lines = dict(line.split(maxsplit=1) for line in run("vqla", "info", **NO_GPU).stdout.splitlines())
    assert all(lines[name].startswith("not usable") and "NVIDIA" in lines[name] for name in GPU_BACKENDS)
    assert (lines["openvino"], lines["onnxruntime"]) == ("usable, and chosen by default", "usable")


@pytest.mark.parametrize("backend", GPU_BACKENDS)
def test_a_named_back_end_never_gives_way_to_the_cpu(clip, backend):
    message = refused("vqla", "stream", clip, "--model", "drawings", "--backend", backend, **NO_GPU)
    assert f"{backend}: no " in message and "NVIDIA" in message


def test_the_automatic_choice_says_what_it_chose(clip):
    assert "with openvino" in run("vqla", "stream", clip, "--model", "drawings", **NO_GPU).stderr


@without_gpu
def test_a_name_picks_the_file_and_a_path_runs_as_given():
    assert (Engine("robotic").model.precision, Engine(FP16).model.precision) == ("int8", "fp16")
    with pytest.raises(VqlaError, match=r"torch-cuda: no .*vqla-export"):
        Engine(bundled.resolve("robotic", bundled.CHECKPOINT))


def test_a_file_of_the_wrong_kind_and_an_unknown_name_are_refused():
    with pytest.raises(VqlaError, match="only checkpoints"):
        Engine(FP16, backend="torch-cuda")
    with pytest.raises(VqlaError, match="tensorrt, torch-cuda"):
        Engine("robotic", backend="cuda")


@without_gpu
def test_onnx_runtimes_own_fallback_is_an_error():
    with pytest.raises(Exception, match=r"CUDA|CPU EP"):
        cuda_session(ModelFile.read(FP16), 6, stream=1)


def test_with_its_questions_counted_a_graph_has_no_shapes_left_for_the_cpu(tmp_path):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "fixed.onnx")
    options.add_free_dimension_override_by_name("Q", 6)
    ort.InferenceSession(FP16, options, providers=["CPUExecutionProvider"])
    assert "Shape" not in {node.op_type for node in onnx.load(tmp_path / "fixed.onnx").graph.node}


def test_the_gpus_memory_layout_is_the_model_files(engine):
    slots = lay_out(engine.model.description, len(engine.questions))
    outputs = engine.session().infer(np.zeros(slots["picture"].shape, np.uint8))
    for name, array in zip(
        engine.model.description.output_names, (it for it in outputs if it is not None), strict=True
    ):
        assert (slots[name].shape, slots[name].dtype) == (array.shape, array.dtype)
        assert slots[name].end <= slots["questions"].offset
    ordered = list(slots.values())
    assert all(first.end <= second.offset for first, second in itertools.pairwise(ordered))
    assert all(slot.offset % ALIGNMENT == 0 for slot in ordered)


def test_a_kept_compiled_model_gives_the_same_outputs_and_a_damaged_one_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("VQLA_CACHE", str(tmp_path))
    image = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)

    def boxes():
        return Engine("drawings", backend="openvino").session().infer(image).boxes

    compiled = boxes()
    (kept,) = tmp_path.iterdir()
    written, size = kept.stat().st_ino, kept.stat().st_size
    assert np.array_equal(boxes(), compiled) and kept.stat().st_ino == written
    kept.write_bytes(kept.read_bytes()[:-100])
    assert np.array_equal(boxes(), compiled) and kept.stat().st_size > size - 100
