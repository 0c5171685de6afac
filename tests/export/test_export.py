import getpass
import sys
from importlib.util import find_spec
from itertools import product

import onnx
import pytest
import torch

from support import CLIP, ROOT, tiny_checkpoint
from vqla import Engine, VqlaError
from vqla.backends.cuda import plans
from vqla_export import graph
from vqla_export.export import export
from vqla_export.gptq import INT8_LEVELS, round_weight
from vqla_training.checkpoint import Checkpoint
from vqla_training.data import read_dataset
from vqla_training.models import ARCHITECTURES


@pytest.mark.slow
@pytest.mark.parametrize(
    ("architecture", "precision"),
    [*product(ARCHITECTURES, ["fp32"]), *product(("vqla-rt", "visualbert", "dmpl"), ["fp16"]), ("gvle-lvit", "int8")],
)
def test_an_export_is_standard_onnx_that_describes_itself(drawings, tmp_path, architecture, precision):
    torch.manual_seed(0)
    checkpoint = tiny_checkpoint(architecture, dataset := read_dataset(drawings))
    export(checkpoint, path := tmp_path / "model.onnx", precision, dataset)
    onnx.checker.check_model(model := onnx.load(path), full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    shapes = {
        value.name: [axis.dim_param or axis.dim_value for axis in value.type.tensor_type.shape.dim]
        for value in (*model.graph.input, *model.graph.output)
    }
    spec, answers = checkpoint.description.input_spec, len(checkpoint.description.answers)
    assert shapes == {
        "picture": [spec.height, spec.width, 3],
        "questions": ["Q"],
        "probabilities": ["Q", answers],
        "boxes": ["Q", 4],
        "signal": [1],
    } | ({"detections": [10, 7 + 3 + 2 * 2]} if architecture == "vqla-rt" else {})  # three tools; two have two states
    assert not [
        tensor.name for tensor in model.graph.initializer if "word" in tensor.name or "fusion.text" in tensor.name
    ]
    engine = Engine(path, backend="openvino")
    assert (engine.model.description, engine.model.precision) == (checkpoint.description, precision)
    if precision == "fp16":
        types = {value.name: value.type.tensor_type.elem_type for value in model.graph.value_info}
        in_half = {node.op_type for node in model.graph.node if types.get(node.output[0]) == onnx.TensorProto.FLOAT16}
        assert "Conv" in in_half and not in_half & {"LayerNormalization", "Softmax", "Sigmoid", "Softplus", "Div"}
        if find_spec("tensorrt_rtx"):
            assert plans.build_plan(engine.model)
    for private in (ROOT, tmp_path, sys.prefix, f"/{getpass.getuser()}/", "site-packages"):
        assert str(private).encode() not in path.read_bytes()


@pytest.mark.slow
def test_weights_past_the_limit_go_beside_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(graph, "LARGEST_FILE", 1000)
    export(Checkpoint.load("drawings"), path := tmp_path / "model.onnx", "fp32")
    weights = tmp_path / "model.onnx.data"
    assert set(tmp_path.iterdir()) == {path, weights} and weights.stat().st_size > path.stat().st_size
    assert Engine(path, backend="openvino").session()(CLIP.draw(0)[0], pixel_format="rgb").answers[0].box_xyxy
    weights.write_bytes(weights.read_bytes()[: weights.stat().st_size // 2])
    with pytest.raises(VqlaError, match=r"model\.onnx\.data, are missing or cut off"):
        Engine(path)


@pytest.mark.slow
def test_an_export_that_disagrees_leaves_no_file(tmp_path, monkeypatch):
    def faulty_trace(inference, description, trace=graph.trace):
        inference.table = inference.table.roll(1, 0)
        return trace(inference, description)

    monkeypatch.setattr(graph, "trace", faulty_trace)
    with pytest.raises(VqlaError, match="disagrees"):
        export(Checkpoint.load("drawings"), tmp_path / "model.onnx", "fp32")
    assert not list(tmp_path.iterdir())


def test_rounding_keeps_the_grid_and_beats_the_nearest_level():
    torch.manual_seed(0)
    weight, inputs = torch.randn(2, 8, 27), torch.randn(2, 1, 500) + 0.2 * torch.randn(2, 27, 500)
    step = weight.abs().amax(-1, keepdim=True) / INT8_LEVELS
    rounded, nearest = round_weight(weight, inputs @ inputs.mT), (weight / step).round() * step
    assert torch.allclose(rounded / step, (rounded / step).round(), atol=1e-4)
    assert torch.allclose(rounded.abs().amax(-1), weight.abs().amax(-1))
    assert ((rounded - weight) @ inputs).norm() < 0.6 * ((nearest - weight) @ inputs).norm()
