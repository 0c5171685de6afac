"""Every answer about a tool is read from one list."""

import json

import numpy as np
import pytest

from support.stub_models import FOREIGN, GRASPER, HOOK, detection, grey, listing_model, random_detections, table_model
from vqla import Engine, Question, QuestionError, Tool, VideoSession


def result_for(tmp_path, rows, tools=None):
    session = Engine(listing_model(tmp_path / "stub.onnx", [rows]), backend="onnxruntime").session(tools=tools)
    return session(grey(0), pixel_format="rgb")


def test_two_of_a_kind_are_both_listed_with_their_tips(tmp_path):
    result = result_for(tmp_path, [detection(0.2, 0.3), detection(0.7, 0.6, score=0.5), detection(0.5, 0.5, HOOK)])
    assert result.tools == [
        Tool("grasper", 0.864, (20, 20, 60, 40), (30, 25)),
        Tool("grasper", 0.48, (120, 50, 160, 70), (130, 55)),
        Tool("hook", 0.864, (80, 40, 120, 60), (100, 50)),  # its boxes are on tips
    ]
    assert [it.answer for it in result.answers] == ["left-top", "yes", "right-bottom", "yes", "cut", "grasper, hook"]
    assert list(json.loads(result.to_json(0, None))["tools"][0]) == [
        "name",
        "confidence",
        "box_xyxy",
        "tip_xy",
        "track",
    ]


def test_a_doubtful_tool_is_reported_with_its_true_confidence(tmp_path):
    visible = result_for(tmp_path, [detection(0.5, 0.5, score=0.42)]).answers[1]
    odds = (0.42 * 0.96 / (1 - 0.42 * 0.96)) ** 0.9 * np.exp(0.2)
    assert (visible.answer, visible.confidence) == ("yes", round(odds / (1 + odds), 4)) and visible.confidence < 0.5


def test_an_instrument_that_could_be_either_is_unknown_until_the_tools_are_told(tmp_path):
    rows = [detection(0.5, 0.5, (0.4, 0.35, 0.25))]
    result = result_for(tmp_path, rows)
    assert [it.name for it in result.tools] == ["unknown"]
    assert [it.answer for it in result.answers[1::2]] == ["no", "no", "unknown"]
    assert [it.name for it in result_for(tmp_path, rows, "the hook").tools] == ["hook"]


def test_a_tool_that_is_plainly_not_among_those_told_does_not_get_their_name(tmp_path):
    assert [it.name for it in result_for(tmp_path, [detection(0.5, 0.5, (0.998, 0.001, 0.001))], "hook").tools] == [
        "unknown"
    ]


@pytest.mark.parametrize("tools", ["stapler", "needle driver", "", "hook and knife", [3]])
def test_tools_that_the_model_lacks_are_refused(tmp_path, tools):
    with pytest.raises(QuestionError, match="tool"):
        result_for(tmp_path, [], tools)


def test_another_kind_of_surgery_gets_no_answers_and_one_stray_instrument_does(tmp_path):
    result = result_for(tmp_path, [detection(0.3, 0.3, FOREIGN), detection(0.7, 0.7, FOREIGN)])
    assert (result.status, result.answers, result.tools) == ("other-surgery", [], [])
    result = result_for(tmp_path, [detection(0.3, 0.3, GRASPER), detection(0.7, 0.7, FOREIGN)])
    assert (result.status, [it.name for it in result.tools]) == ("ok", ["grasper", "unknown"])


@pytest.mark.parametrize(
    ("question", "answer", "box"),
    [
        ("how many tools are there", "3", None),
        ("how many graspers", "2", None),
        ("where are the graspers", "left-top, right-bottom", (20, 20, 60, 40)),
        ("where is the right grasper", "right-bottom", (120, 50, 160, 70)),
        ("where is the right hook", "not-visible", None),
        ("which tool is at the bottom left", "hook", (40, 70, 80, 90)),
        ("which tool is at the top right", "none", None),
        ("what tool is that", "grasper", (20, 20, 60, 40)),
        ("which tool is cutting", "hook", (40, 70, 80, 90)),
        ("is the hook cutting", "yes", (40, 70, 80, 90)),
        ("is the hook idle", "no", None),
        ("where is the tip of the grasper", "left-top", (27, 23.5, 33, 26.5)),
    ],
)
def test_queries_are_read_from_the_list(tmp_path, question, answer, box):
    rows = [detection(0.2, 0.3), detection(0.7, 0.6), detection(0.3, 0.8, HOOK)]
    session = Engine(listing_model(tmp_path / "stub.onnx", [rows]), backend="onnxruntime").session(question)
    for result in (session(grey(0), pixel_format="rgb"), VideoSession(session)(grey(0), time_s=0, pixel_format="rgb")):
        assert (result.answers[0].answer, result.answers[0].box_xyxy) == (answer, box)
        assert 0.45 < result.answers[0].confidence < 1


def test_a_counts_confidence_allows_for_what_was_not_listed(tmp_path):
    rows = [detection(0.2, 0.3, score=0.8), detection(0.7, 0.6, score=0.3)]
    session = Engine(listing_model(tmp_path / "stub.onnx", [rows]), backend="onnxruntime").session("how many tools")
    first, second = (odds / (1 + odds) for odds in np.array([0.8 / 0.2, 0.3 / 0.7]) ** 0.9 * np.exp(0.2))
    (answer,) = session(grey(0), pixel_format="rgb").answers
    assert (answer.answer, answer.confidence) == ("1", round(first * (1 - second) + second * (1 - first), 4))


def test_whether_it_is_a_phase_needs_no_list(tmp_path):
    phase = Question("Which phase?", "phase", answers=("opening", "closing", "rest"), has_box=False)
    engine = Engine(table_model(tmp_path / "stub.onnx", [phase], phase.answers, [[0.5, 0.3, 0.2]], [[0] * 4]))
    session = engine.session(["are we in opening", "is this the closing phase"])
    for result in (
        session(grey(200), pixel_format="rgb"),
        VideoSession(session)(grey(200), time_s=0, pixel_format="rgb"),
    ):
        assert [(it.answer, it.confidence) for it in result.answers] == [("yes", 0.5), ("no", 0.7)]


@pytest.mark.parametrize("smooth", [False, True])
def test_no_answer_disagrees_with_the_list(tmp_path, smooth):
    rng = np.random.default_rng(0)
    frames = [rows for _ in range(50) for rows in [random_detections(rng)] * int(rng.integers(1, 6))]
    session = Engine(listing_model(tmp_path / "stub.onnx", frames), backend="onnxruntime").session()
    video, seen = VideoSession(session, smooth=smooth), set()
    for number in range(len(frames)):
        result = video(grey(number), time_s=number / 25, pixel_format="rgb")
        names = sorted({tool.name for tool in result.tools})
        for question, answer in zip(session.questions, result.answers, strict=result.status == "ok"):
            boxes = [tool.box_xyxy for tool in result.tools if tool.name == question.subject]
            if question.kind == "tools":
                assert answer.answer == (", ".join(names) or "none")
            else:
                assert (answer.answer != question.absent, answer.box_xyxy) == (bool(boxes), next(iter(boxes), None))
                seen.add(bool(boxes))
    assert seen == {False, True}
