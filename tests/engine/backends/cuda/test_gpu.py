"""All that only a GPU can run. `python benchmarks/gpu.py` runs these with the GPU benchmark."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec
from types import SimpleNamespace

import cv2
import numpy as np
import onnxruntime as ort
import pytest
import torch

from support import CLIP, read_jsonl, tiny_checkpoint
from vqla import Engine, Handover, VqlaError
from vqla.backends.cuda.plans import PACKAGES
from vqla.imaging.drawings import Clip
from vqla.imaging.frames import frame_from_array, host_frame
from vqla.imaging.preprocessing import preprocess
from vqla.model import bundled
from vqla_export.agreement import LIMITS, compare
from vqla_export.export import drawn_inputs, export
from vqla_training.checkpoint import Checkpoint
from vqla_training.data import read_dataset
from vqla_training.evaluation.scoring import run_inference
from vqla_training.models.wrappers import InferenceWrapper
from vqla_training.train.run import Resources, train
from vqla_training.train.run_folder import RunFolder
from vqla_training.train.settings import Settings

pytestmark = pytest.mark.gpu
IMAGE = CLIP.draw(80)[0]
open_engine = cache(Engine)


@pytest.fixture(params=["tensorrt", "torch-cuda", "onnxruntime-cuda"])
def backend(request):
    """Only a missing package skips; a back end that is installed must work."""
    if request.param == "tensorrt" and not any(map(find_spec, PACKAGES)):
        pytest.skip("TensorRT is not installed")
    if request.param == "onnxruntime-cuda" and "CUDAExecutionProvider" not in ort.get_available_providers():
        pytest.skip("onnxruntime-gpu is not installed")
    return request.param


@pytest.fixture
def gpu_engine(backend):
    return open_engine("drawings", backend=backend)


def assert_agrees(engine, checkpoint):
    spec = checkpoint.description.input_spec
    model_inputs = [*drawn_inputs(spec, 32), *(np.full((spec.height, spec.width, 3), v, np.uint8) for v in (0, 255))]
    expected = list(run_inference(InferenceWrapper(checkpoint.training_wrapper()), model_inputs))
    agreement = compare(expected, list(map(engine.session().infer, model_inputs)), checkpoint.description)
    assert agreement.meets(LIMITS["fp16"]), agreement


@pytest.mark.parametrize("name", ["drawings", "laparoscopic"])
def test_a_bundled_model_agrees_with_its_checkpoint(backend, name):
    assert_agrees(open_engine(name, backend=backend), Checkpoint.load(name))


def test_the_papers_model_agrees_with_its_checkpoint(backend, drawings, tmp_path):
    torch.manual_seed(0)
    checkpoint = tiny_checkpoint("gvle-lvit", read_dataset(drawings))
    if backend == "torch-cuda":
        checkpoint.save(path := tmp_path / "model.safetensors")
    else:
        export(checkpoint, path := tmp_path / "model.onnx", "fp16")
    assert_agrees(Engine(path, backend=backend), checkpoint)


def test_the_kernel_prepares_frames_as_python_does(gpu_engine):
    session = gpu_engine.session()
    frames = [frame_from_array(cv2.resize(IMAGE, size), "bgr") for size in [(64, 48), (1920, 1080), (333, 777)]]
    frames += [frame_from_array(np.pad(IMAGE, ((40, 0), (90, 30), (0, 0))), "rgb"), next(iter(Clip())).frame]
    for frame in frames:
        model_input, roi = preprocess(frame, gpu_engine.model.description.input_spec)
        assert session.answer(frame) == session.result(session.infer(model_input), roi)


def test_sessions_are_independent_and_results_are_the_callers_own(gpu_engine):
    sessions = [gpu_engine.session(), gpu_engine.session("find the grasper"), gpu_engine.session(["find the hook"] * 9)]
    jobs = [(sessions[n % 3], cv2.resize(CLIP.draw(5 * n)[0], (300 + 20 * n, 400))) for n in range(30)]
    expected = [session(image, pixel_format="rgb") for session, image in jobs]
    with ThreadPoolExecutor(4) as pool:
        late = pool.submit(gpu_engine.session, "find the scissors")  # captures while the others run
        assert list(pool.map(lambda job: job[0](job[1], pixel_format="rgb"), jobs * 10)) == expected * 10
    assert late.result()(IMAGE, pixel_format="rgb").answers[0].answer == "right-top"

    first, second = drawn_inputs(gpu_engine.model.description.input_spec, 2)
    kept = sessions[0].infer(first)
    boxes = kept.boxes.copy()
    assert (sessions[0].infer(second).boxes != boxes).any() and (kept.boxes == boxes).all()


def test_a_frame_on_the_gpu_gets_the_same_answers(gpu_engine):
    session, framed = gpu_engine.session(), np.pad(IMAGE, ((40, 0), (90, 30), (0, 0)))
    expected, tensor = session(framed, pixel_format="rgb"), torch.tensor(framed).cuda()
    assert session(tensor, pixel_format="rgb") == expected
    assert session(tensor.flip(2), pixel_format="bgr") == expected
    assert session(tensor.permute(2, 0, 1).contiguous().permute(1, 2, 0), pixel_format="rgb") == expected
    with pytest.raises(VqlaError, match="float32"):
        session(tensor.float(), pixel_format="rgb")


@pytest.mark.parametrize("pixel_format", ["bgra", "nv12", "uyvy", "yuyv"])
def test_capture_formats_get_pythons_input_from_the_host_and_from_the_gpu(gpu_engine, pixel_format):
    session, image = gpu_engine.session(), cv2.resize(IMAGE, (1280, 720))
    planar = cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420)
    pixels = {
        "bgra": cv2.cvtColor(image, cv2.COLOR_RGB2BGRA),
        "nv12": np.vstack([planar[:720], planar[720:].reshape(2, -1).T.reshape(360, 1280)]),
        "uyvy": cv2.cvtColor(image, cv2.COLOR_RGB2YUV_UYVY),
        "yuyv": cv2.cvtColor(image, cv2.COLOR_RGB2YUV_YUYV),
    }[pixel_format]
    layout = {"pixel_format": pixel_format, "matrix": "bt601", "full_range": False}
    model_input, roi = preprocess(host_frame(pixels, **layout), gpu_engine.model.description.input_spec)
    expected = session.result(session.infer(model_input), roi)
    assert expected.answers and session(pixels, **layout) == expected
    assert session(torch.tensor(pixels).cuda(), **layout) == expected


@pytest.mark.parametrize("protocol", ["dlpack", "cuda array interface"])
def test_the_producers_stream_is_waited_for(gpu_engine, protocol):
    session, source = gpu_engine.session(), torch.tensor(IMAGE).cuda()
    expected, frame = session(IMAGE, pixel_format="rgb"), torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(producer := torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        frame.copy_(source)
        interface = frame.__cuda_array_interface__ | {"version": 3, "stream": producer.cuda_stream}
        shared = frame if protocol == "dlpack" else SimpleNamespace(__cuda_array_interface__=interface)
        assert session(shared, pixel_format="rgb") == expected


def test_pinned_memory_a_video_session_and_a_hand_over_get_the_same_answers(gpu_engine):
    session, framed = gpu_engine.session(), np.pad(IMAGE, ((40, 0), (90, 30), (0, 0)))
    expected, pinned = session(framed, pixel_format="rgb").answers, gpu_engine.frame_buffer(framed.shape)
    pinned[:] = framed
    for frame in (pinned, torch.tensor(framed).pin_memory().numpy()):
        assert session(frame, pixel_format="rgb").answers == expected
    with Handover(session, smooth=False, max_age_s=60) as handover:
        handover.submit(tensor := torch.tensor(framed).cuda(), pixel_format="rgb")
        tensor.zero_()
        assert handover.wait(60) and handover.latest().result.answers == expected


def test_dropped_sessions_give_their_memory_back(gpu_engine):
    frame = cv2.resize(IMAGE, (7680, 4320))
    free = []
    for _ in range(12):
        gpu_engine.session()(frame, pixel_format="rgb")
        free.append(torch.cuda.mem_get_info()[0])
    assert free[1] - free[-1] < 5 * frame.size


def test_the_automatic_choice_is_the_gpu_unless_the_file_is_for_cpus():
    assert Engine("drawings").backend in ("tensorrt", "torch-cuda")
    on_cpu = Engine(bundled.resolve("drawings", bundled.INT8))
    with pytest.raises(VqlaError, match="on the GPU, but"):
        on_cpu.session()(torch.tensor(IMAGE).cuda(), pixel_format="rgb")


def test_a_run_on_the_gpu_learns_resumes_and_leaves_a_checkpoint_for_cpus(drawings, tmp_path):
    settings, folder = Settings(preset="tiny", epochs=8, batch_size=4, precision="bf16"), RunFolder(tmp_path)
    for start in ("new", "resume"):
        train(read_dataset(drawings), settings, folder, start, Resources(workers=2))
    losses = [epoch["loss"] for epoch in read_jsonl(folder.log)]
    assert len(losses) == 8 and losses[-1] < 0.9 * losses[0]
    assert_agrees(Engine(folder.checkpoint, backend="torch-cuda"), Checkpoint.load(folder.checkpoint))
