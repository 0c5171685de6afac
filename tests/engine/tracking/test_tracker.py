from collections import Counter

import numpy as np
import pytest

from support.stub_models import FOREIGN, HOOK, detection, grey, listing_model
from vqla import Engine, VideoSession


@pytest.fixture
def play(tmp_path):
    def play(frames, rate=25, smooth=True):
        engine = Engine(listing_model(tmp_path / "stub.onnx", frames), backend="onnxruntime")
        video = VideoSession(engine.session(), smooth=smooth)
        return [video(grey(number), time_s=number / rate, pixel_format="rgb") for number in range(len(frames))]

    return play


def tracks(result):
    """From left to right."""
    return [tool.track for tool in sorted(result.tools, key=lambda tool: tool.box_xyxy)]


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_two_of_a_kind_keep_their_tracks_through_a_crossing(play, seed, smooth):
    rng, frames = np.random.default_rng(seed), []
    for x in np.linspace(0.15, 0.85, 40):
        pair = [detection(*rng.normal((x, 0.48), 0.002)), detection(*rng.normal((1 - x, 0.52), 0.002))]
        frames.append(rng.permutation(pair)[: 1 if abs(x - 0.5) < 0.03 else 2])  # one hides the other
    results = play(frames, smooth=smooth)
    assert tracks(results[-1]) == tracks(results[0])[::-1]
    assert {track for result in results for track in tracks(result)} == {1, 2}


def test_a_track_outlasts_a_short_occlusion_and_its_number_is_never_reused(play):
    there = [[detection(0.5, 0.5)]] * 10
    results = play(there + [[]] * 20 + there + [[]] * 60 + there)
    assert [tracks(results[number]) for number in (9, 29, 39, 99, 109)] == [[1], [], [1], [], [2]]


def test_one_wrong_frame_neither_adds_nor_removes_nor_renames(play):
    steady = [[detection(0.3, 0.5)]] * 8
    odd = [[], [detection(0.3, 0.5), detection(0.8, 0.8, HOOK)], [detection(0.3, 0.5, HOOK)]]
    results = play([rows for wrong in odd for rows in [*steady, wrong]] + steady)
    assert {tuple((tool.name, tool.track) for tool in result.tools) for result in results} == {(("grasper", 1),)}


def test_a_tool_just_over_the_threshold_appears_on_video(play):
    assert play([[]] + [[detection(0.5, 0.5, score=0.45)]] * 12)[-1].answers[1].answer == "yes"


def test_a_question_about_two_of_a_kind_stays_with_one(play):
    frames = [[detection(0.2, 0.5, score=0.9), detection(0.8, 0.5, score=0.7)]] * 3
    frames += [[detection(0.8, 0.5, score=0.95), detection(0.2, 0.5, score=0.6)]] * 20
    assert Counter(result.answers[0].box_xyxy for result in play(frames)) == {(20, 40, 60, 60): 23}


def test_other_surgery_takes_more_than_a_frame_and_names_the_better_model_once(play, caplog):
    own, foreign = [[detection(0.5, 0.5)]], [[detection(0.5, 0.5, FOREIGN)]]
    statuses = [result.status for result in play(own * 10 + foreign + own * 10 + foreign * 100)]
    assert set(statuses[:25]) == {"ok"} and set(statuses[-50:]) == {"other-surgery"}
    assert ["use the robotic model" in message for message in caplog.messages] == [True]
