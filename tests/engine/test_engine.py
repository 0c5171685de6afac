import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from support import CLIP
from vqla import Engine, QuestionError, VqlaError
from vqla.backends import CPU_BACKENDS
from vqla.imaging.boxes import iou
from vqla.model import bundled
from vqla.model.results import choose_answers

IMAGE, BOXES = CLIP.draw(80)


@pytest.mark.parametrize("backend", CPU_BACKENDS)
def test_answers_come_in_the_order_asked_with_boxes_in_frame_pixels(backend):
    session = Engine("drawings", backend=backend).session(["find the scissors", "where's the hook", "locate grasper"])
    framed = np.pad(IMAGE, ((30, 0), (200, 40), (0, 0)))
    scissors, hook, grasper = session(framed, pixel_format="rgb").answers
    assert (scissors.question, scissors.answer) == ("Where is the scissors located?", "right-top")
    assert (hook.answer, hook.box_xyxy) == ("not-visible", None)
    for answer, tool in ((scissors, "scissors"), (grasper, "grasper")):
        assert iou(np.array(answer.box_xyxy), BOXES[tool] + (200, 30, 200, 30)) > 0.6
        assert 0.5 < answer.confidence <= 1


def test_pixel_order_and_memory_layout_change_nothing(engine):
    session = engine.session()
    expected = session(IMAGE, pixel_format="rgb")
    frozen = IMAGE.copy()
    frozen.flags.writeable = False
    assert session(IMAGE[..., ::-1], pixel_format="bgr") == expected
    assert session(np.asfortranarray(IMAGE), pixel_format="rgb") == expected
    assert session(frozen, pixel_format="rgb") == expected


def test_a_question_may_be_asked_twice(engine):
    first, other, again = engine.session(["find the hook", "find the grasper", "where's the hook"])(
        IMAGE, pixel_format="rgb"
    ).answers
    assert first == again != other


@pytest.mark.parametrize("backend", CPU_BACKENDS)
def test_threads_can_share_an_engine_and_a_session(backend):
    engine = Engine("drawings", backend=backend)
    sessions = [engine.session(), engine.session("where is the grasper")]
    jobs = [(sessions[number % 2], CLIP.draw(number * 5)[0]) for number in range(40)]
    expected = [session(image, pixel_format="rgb") for session, image in jobs]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda job: job[0](job[1], pixel_format="rgb"), jobs)) == expected
    assert expected[0] != expected[10]


@pytest.mark.parametrize("model", ["drawings", *bundled.SURGICAL_MODELS])
def test_a_blank_frame_is_no_signal_and_a_dim_one_is_not(model):
    session = Engine(model).session()
    noise = np.random.default_rng(0).integers(0, 12, IMAGE.shape, np.uint8)
    for colour in [(0, 0, 0), (0, 0, 200), (240, 240, 240)]:
        result = session(noise + np.array(colour, np.uint8), pixel_format="rgb")
        assert (result.status, result.answers) == ("no-signal", [])
    assert session(IMAGE // 4, pixel_format="rgb").status != "no-signal"


def test_doubt_about_the_answer_does_not_hide_a_tool():
    probabilities = np.array([[0.31, 0.4, 0.29], [0.1, 0.6, 0.3]])
    forced, given = choose_answers(probabilities, ("cut", "not-visible", "idle"))
    assert (forced.tolist(), given.tolist()) == ([0, 2], [0, 1])


@pytest.mark.parametrize(
    ("frame", "pixel_format", "cause"),
    [
        (None, "rgb", "NoneType"),
        (IMAGE.astype(np.float32), "rgb", "float32"),
        (IMAGE[..., 0], "rgb", "shape"),
        (IMAGE.transpose(2, 0, 1), "rgb", "shape"),
        (IMAGE[:0], "rgb", "shape"),
        (np.zeros((1, 20_000, 3), np.uint8), "rgb", "limit"),
        (IMAGE, "hsv", "pixel format"),
    ],
)
def test_a_bad_frame_is_refused(engine, frame, pixel_format, cause):
    with pytest.raises(VqlaError, match=cause):
        engine.session()(frame, pixel_format=pixel_format)


@pytest.mark.parametrize("shape", [(1, 1), (2, 500), (37, 3)])
def test_tiny_frames_get_a_result(engine, shape):
    assert engine.session()(np.zeros((*shape, 3), np.uint8), pixel_format="rgb").status == "no-signal"


def test_no_questions_are_refused(engine):
    with pytest.raises(QuestionError):
        engine.session([])


def test_files_that_are_not_models_are_refused(engine, tmp_path):
    foreign = onnx.load(engine.model.path)
    foreign.ClearField("metadata_props")
    later = onnx.load(engine.model.path)
    onnx.helper.set_model_props(later, engine.model.metadata() | {"vqla.format_version": "3"})
    for content, cause in [
        (b"", "empty"),
        (b"hello", "not a vqla model"),
        (engine.model.path.read_bytes()[:50_000], "cut off"),
        (foreign.SerializeToString(), "not a vqla model"),
        (later.SerializeToString(), "format version 3"),
    ]:
        (path := tmp_path / "model.onnx").write_bytes(content)
        with pytest.raises(VqlaError, match=rf"model\.onnx.*{cause}"):
            Engine(path)
    with pytest.raises(VqlaError, match="robotic, laparoscopic"):
        Engine("robotics")


def test_a_nan_is_an_error(engine, tmp_path):
    model = onnx.load(engine.model.path)
    table = next(tensor for tensor in model.graph.initializer if tensor.name == "table")
    table.CopyFrom(onnx.numpy_helper.from_array(np.full(table.dims, np.nan, np.float32), "table"))
    onnx.save(model, tmp_path / "nan.onnx")
    with pytest.raises(VqlaError, match="NaN"):
        Engine(tmp_path / "nan.onnx", backend="onnxruntime").session()(IMAGE, pixel_format="rgb")


WATCHED_RUN = """
import os, sys
def watch(event, args):
    if event == "import" and args[0] in ("openvino", "onnxruntime"):
        print(args[0], os.getenv("ORT_DISABLE_TELEMETRY"), os.getenv("OPENVINO_TELEMETRY_OPTOUT"))
    if event in ("socket.connect", "socket.getaddrinfo", "urllib.Request") or (event, args[0]) == ("import", "torch"):
        os._exit(3)
sys.addaudithook(lambda event, args: args and watch(event, args))
import vqla.cli
for backend in ("openvino", "onnxruntime"):
    vqla.Engine("drawings", backend=backend).session()
"""


def test_the_runtime_has_no_telemetry_and_no_pytorch(tmp_path):
    # OpenVINO keeps quiet under CI=true, so that must not be inherited.
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "VQLA_CACHE": os.environ["VQLA_CACHE"]}
    done = subprocess.run([sys.executable, "-c", WATCHED_RUN], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert set(done.stdout.splitlines()) == {"openvino 1 1", "onnxruntime 1 1"}
    assert not list(tmp_path.iterdir())  # no client id was stored
