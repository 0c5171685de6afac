"""The C library gives Python's results. Its own tests, of bad arguments and threads, are ctest's."""

import json
import os
import runpy
import subprocess
import sys

import numpy as np
import onnx
import pytest

from support import CLIP, ROOT
from support.stub_models import checksum_model, grey, listing_model, random_detections, table_model
from vqla import Engine, Question, VqlaError
from vqla.imaging.borders import find_roi
from vqla.imaging.boxes import Rectangle
from vqla.imaging.frames import PIXEL_FORMATS, YUV_FORMATS, frame_from_array, host_frame
from vqla.imaging.preprocessing import InputSpec
from vqla.model import bundled

BUILD = ROOT / "build"
DRAWINGS = bundled.resolve("drawings", bundled.INT8)
NATIVE = runpy.run_path(ROOT / "benchmarks/native_driver.py")
pytestmark = pytest.mark.skipif(
    not (BUILD / "vqla_driver").exists(),
    reason="needs the C library, built on ONNX Runtime's C package: run .ci/native",
)


@pytest.fixture
def driver():
    with NATIVE["Driver"]() as driver:
        yield driver


def python_session(path, questions=None, tools=None):
    return Engine(path, backend="onnxruntime", threads=1).session(questions, tools=tools)


def random_frame(rng, pixel_format):
    height, width = rng.integers(1, rng.choice([6, 200, 900]), 2).tolist()
    if pixel_format in PIXEL_FORMATS:
        return rng.integers(0, 256, (height, width, PIXEL_FORMATS[pixel_format].channels), np.uint8)
    if pixel_format == "nv12":
        shapes = (height, width), ((height + 1) // 2, (width + 1) // 2, 2)
        return tuple(rng.integers(0, 256, shape, np.uint8) for shape in shapes)
    return rng.integers(0, 256, (height, width + width % 2, 2), np.uint8)


@pytest.mark.parametrize("resize_filter", ["linear", "antialias"])
def test_every_format_size_stride_and_rectangle_gives_pythons_input(driver, tmp_path, resize_filter):
    rng, checksums = np.random.default_rng(0), set()
    for height, width in [(256, 320), (37, 53)]:
        driver.open(path := checksum_model(tmp_path / "checksum.onnx", InputSpec(height, width, resize_filter)))
        session = python_session(path)
        for number, pixel_format in enumerate([*PIXEL_FORMATS, *YUV_FORMATS] * 12):
            pixels = random_frame(rng, pixel_format)
            colour = {"matrix": ("bt601", "bt709", "bt2020")[number % 3], "full_range": bool(number % 2)}
            frame = host_frame(pixels, pixel_format, **colour)
            (top, bottom), (left, right) = (
                sorted(rng.choice(side + 1, 2, replace=False).tolist()) if number % 5 else (0, side)
                for side in frame.planes[0].shape[:2]
            )
            roi = Rectangle(left, top, right, bottom)
            expected = session.result(*session.run(frame, roi if number % 5 else None))
            given = roi if number % 5 else Rectangle(0, 0, 0, 0)
            assert driver.answer(pixels, given, pixel_format=pixel_format, padding=number % 4, **colour) == expected
            checksums.update(answer.confidence for answer in expected.answers)
    assert len(checksums) > 120


@pytest.mark.parametrize("pixel_format", [*PIXEL_FORMATS, *YUV_FORMATS])
def test_borders_are_found_as_python_finds_them(driver, tmp_path, pixel_format):
    driver.open(path := checksum_model(tmp_path / "checksum.onnx", InputSpec(24, 32, "linear")))
    session, rng, boxes = python_session(path), np.random.default_rng(2), set()
    for _ in range(40):
        lit = rng.integers(0, rng.choice([20, 40, 256]), (2 * rng.integers(10, 150), 2 * rng.integers(10, 150), 3))
        padding = 2 * rng.integers(0, 40, (2, 2)) * rng.integers(0, 2, (2, 2))
        rgb = np.pad(lit, [*padding, (0, 0)], constant_values=rng.choice([0, 16, 27])).astype(np.uint8)
        call = NATIVE["in_format"](rgb, pixel_format)
        found = driver.answer(**call)
        assert found == session(call.pop("pixels"), **call)
        boxes.update(answer.box_xyxy[0] > 0.1 * rgb.shape[1] + 1 for answer in found.answers)
    assert boxes == {False, True}


@pytest.mark.parametrize("tools", [None, ["hook"]])
def test_the_list_of_instruments_and_its_answers_are_pythons(driver, tmp_path, tools):
    rng = np.random.default_rng(3)
    driver.open(path := listing_model(tmp_path / "stub.onnx", [random_detections(rng) for _ in range(256)]))
    if tools:
        with pytest.raises(VqlaError, match="no tool"):
            driver.use_tools(["needle driver"])
        driver.use_tools(tools)
    session = python_session(path, tools=tools)
    results = [driver.answer(grey(level), pixel_format="rgb") for level in range(256)]
    assert results == [session(grey(level), pixel_format="rgb") for level in range(256)]
    assert {result.status for result in results} == {"ok", "other-surgery"}
    assert {tool.name for result in results for tool in result.tools} == {"unknown", *(tools or ["grasper", "hook"])}


def test_a_version_1_file_gets_pythons_answers(driver):
    driver.open(path := ROOT / "tests/version_1/model.onnx")
    image = CLIP.draw(80)[0]
    assert driver.answer(image, pixel_format="rgb") == python_session(path)(image, pixel_format="rgb")


def answer_both_ways(driver, path, level=200):
    driver.open(path)
    session, pixels, roi = python_session(path), np.full((90, 130, 3), level, np.uint8), Rectangle(7, 3, 120, 81)
    found = driver.answer(pixels, roi, pixel_format="rgb")
    assert found == session.result(*session.run(frame_from_array(pixels, "rgb"), roi))
    return found


@pytest.mark.parametrize("answers", [("not-visible", "yes", "no", "é"), ("yes", "not-visible", "no"), ("no", "yes")])
def test_answers_and_boxes_follow_pythons_rule(driver, tmp_path, answers):
    rng = np.random.default_rng(1)
    kinds = [{}, {"absent": "no"}, {"has_box": False}]
    questions = [Question(f"Question {number}?", "other", **kinds[number % 3]) for number in range(300)]
    # Eighths make ties, and probabilities of exactly a half.
    probabilities = rng.multinomial(8, np.ones(len(answers)) / len(answers), 300) / 8
    probabilities[150:] = rng.dirichlet(np.ones(len(answers)), 150)
    path = table_model(tmp_path / "table.onnx", questions, answers, probabilities, rng.random((300, 4)))
    found = answer_both_ways(driver, path).answers
    assert {answer.answer for answer in found} == set(answers)
    assert {answer.answer for answer in found[1::3] if answer.box_xyxy is None} == {"no"}


@pytest.fixture
def absent_hook(tmp_path):
    question = Question("Where is the hook located?", "location")
    return table_model(tmp_path / "hook.onnx", [question], ["left-top", "not-visible"], [[0.2, 0.8]], [[0, 0, 1, 1]])


@pytest.mark.parametrize(
    ("level", "status"), [(63, "no-signal"), (64, "not-surgery"), (127, "not-surgery"), (128, "ok")]
)
def test_the_status_is_pythons(driver, absent_hook, level, status):
    assert answer_both_ways(driver, absent_hook, level).status == status


def test_a_file_that_names_no_absent_answer_means_not_visible(driver, absent_hook):
    absent_hook.write_bytes(absent_hook.read_bytes().replace(field := b', "absent": "not-visible"', b" " * len(field)))
    assert b"absent" not in absent_hook.read_bytes()
    (answer,) = answer_both_ways(driver, absent_hook).answers
    assert (answer.answer, answer.box_xyxy) == ("not-visible", None)


@pytest.mark.parametrize(("probability", "corner"), [(np.nan, 0), (1, np.inf)])
def test_a_nan_is_an_error(driver, tmp_path, probability, corner):
    question = Question("Which phase is it?", "phase", has_box=False)
    driver.open(table_model(tmp_path / "nan.onnx", [question], ["a"], [[probability]], [[corner] * 4]))
    with pytest.raises(VqlaError, match="gave a NaN"):
        driver.answer(np.zeros((4, 4, 3), np.uint8), Rectangle(0, 0, 4, 4), pixel_format="rgb")


def test_weights_beside_the_file_are_read_and_missed(driver, tmp_path):
    (folder := tmp_path / "modèles opératoires").mkdir()
    onnx.save(onnx.load(DRAWINGS), path := folder / "model.onnx", save_as_external_data=True, location="model.data")
    image, roi = CLIP.draw(80)[0], Rectangle(0, 0, 0, 0)
    driver.open(DRAWINGS)
    expected = driver.answer(image, roi, pixel_format="rgb")
    driver.open(path)
    assert expected.answers and driver.answer(image, roi, pixel_format="rgb") == expected
    os.truncate(folder / "model.data", 1000)
    with pytest.raises(VqlaError, match="cut off"):
        driver.open(path)


def benchmark(*args):
    script = [sys.executable, ROOT / "benchmarks/native.py", *args, "--json"]
    return json.loads(subprocess.run(script, stdout=subprocess.PIPE, check=True, timeout=300).stdout)


def test_200_real_frames_get_pythons_answers_and_boxes(shared):
    row = benchmark("agreement", shared / "data/videos/laparoscopic_720p.mp4")["agreement"]
    assert row["frames"] == 200 and row["boxes"] > 50
    assert row["differences"] == 0 and row["worst_box_px"] <= 1


def test_the_speed_benchmark_times_both_sides(clip):
    rows = benchmark("speed", clip, "--model=drawings", "--frames=10")
    assert len(rows) == 6 and all(row["c_ms"] > 0 and row["python_ms"] > 0 for row in rows.values())


def test_memory_is_flat(clip):
    rows = benchmark("memory", clip, "--model=drawings", "--frames=1000", "--opens=20")
    assert len(rows) == 2 and all(row["last_mb"] < row["early_mb"] + 5 for row in rows.values()), rows


def test_the_example_console_prints_pythons_answers():
    console = BUILD / "outside/build/console"
    if not console.exists():
        pytest.skip("needs the example console, which ctest builds")
    images = [CLIP.draw(number)[0] for number in range(0, 90, 10)]
    height, width, _ = images[-1].shape
    frames = b"".join(image.tobytes() for image in images)
    done = subprocess.run([console, DRAWINGS, str(width), str(height)], input=frames, capture_output=True, timeout=60)
    assert done.returncode == 0, done.stderr
    assert find_roi(frame_from_array(images[-1], "rgb")) == (0, 0, width, height)
    expected = python_session(DRAWINGS)(images[-1], pixel_format="rgb")
    printed = done.stdout.decode().partition("frame 8: ok\n")[2].splitlines()
    assert [line.partition(" [")[0] for line in printed] == [
        *(f"  {it.question} {it.answer}" for it in expected.answers),
        *(f"  {it.name}" for it in expected.tools),
    ]
