import numpy as np
import onnx
import onnxruntime as ort
import pytest
import torch

from support import tiny_checkpoint
from vqla import VqlaError
from vqla.model import bundled
from vqla.model.results import Outputs
from vqla_export.agreement import compare
from vqla_export.export import drawn_inputs, export, gpu_like_engine
from vqla_export.fp16 import to_fp16, with_gpu_rounding
from vqla_training.checkpoint import Checkpoint
from vqla_training.data import read_dataset
from vqla_training.evaluation.scoring import run_inference
from vqla_training.models.wrappers import InferenceWrapper
from vqla_training.torch_backend.half import HalfInference

TRAPS = """
<ir_version: 10, opset_import: ["": 18]>
traps (float[2, 2] x) => (float[2, 2] product, float[2, 2] normed, float[2, 2] attention)
<float[2, 2] identity = {1, 0, 0, 1}, float[2] ones = {1, 1}, float[2, 2] mask = {0, -1e9, -1e9, -1e9},
 float[2, 2] y, float[2, 2] masked>
{
    y = MatMul(x, identity)
    product = Identity(y)
    normed = LayerNormalization<epsilon = 1e-12>(y, ones)
    masked = Add(y, mask)
    attention = Softmax(masked)
}
"""


def run_traps(values):
    graph = onnx.parser.parse_model(TRAPS)
    for number, node in enumerate(graph.graph.node):
        node.name = str(number)
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value="['wrapper.model.new']")
    onnx.checker.check_model(to_fp16(graph, ("new",)), full_check=True)
    session = ort.InferenceSession(with_gpu_rounding(graph).SerializeToString(), providers=["CPUExecutionProvider"])
    return session.run(None, {"x": np.array(values, np.float32)})


def test_the_cpu_check_really_rounds_and_overflows():
    assert run_traps([[2049, 1], [0, 0]])[0][0].tolist() == [2048, 1]
    assert np.isinf(run_traps([[70_000, 1], [0, 0]])[0][0, 0])


def test_norms_and_masks_survive_in_an_unknown_model():
    _, normed, attention = run_traps([[30_000, -30_000], [0, 0]])
    assert np.allclose(normed, [[1, -1], [0, 0]]) and np.allclose(attention, [[1, 0], [0.5, 0.5]])


@pytest.mark.parametrize("name", bundled.SURGICAL_MODELS)
def test_no_nan_on_black_white_or_noise(name):
    session = gpu_like_engine(bundled.resolve(name, bundled.FP16)).session()
    noise = np.random.default_rng(0).integers(0, 2, (256, 320, 3), np.uint8) * 255
    for image in (noise * 0, noise | 255, noise):
        assert np.allclose(session.infer(image).probabilities.sum(-1), 1, atol=1e-4)


@pytest.mark.slow
def test_a_model_that_overflows_fp16_is_not_exported(tmp_path):
    checkpoint = Checkpoint.load("drawings")
    norm, following = checkpoint.model.encoder.project[1], checkpoint.model.encoder.p4[0][1]
    with torch.no_grad():
        following.bias += 60_000
        checkpoint.model.encoder.from_stride_16[1].bias += 60_000
        norm.weight *= 1e-4
    with pytest.raises(VqlaError, match=r"NaN.*without --fp16"):
        export(checkpoint, tmp_path / "model.onnx", "fp16")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("architecture", ["vqla-rt", "gvle-lvit"])
def test_the_pytorch_back_ends_module_agrees_with_its_checkpoint(architecture, drawings):
    torch.manual_seed(0)
    trained = architecture == "vqla-rt"
    checkpoint = Checkpoint.load("drawings") if trained else tiny_checkpoint(architecture, read_dataset(drawings))
    images, rows = (
        drawn_inputs(checkpoint.description.input_spec, 4),
        torch.arange(len(checkpoint.description.questions), dtype=torch.int32),
    )
    expected = list(run_inference(InferenceWrapper(checkpoint.training_wrapper()), images))
    half = HalfInference(checkpoint, torch.device("cpu"))
    actual = [Outputs(*(tensor.numpy() for tensor in half(torch.tensor(image), rows))) for image in images]
    agreement = compare(expected, actual, checkpoint.description)
    assert agreement.box_iou > 0.99 and 0 < agreement.probability_error < 0.002
    assert {array.dtype for array in actual[0] if array is not None} == {np.dtype(np.float32)}
