import numpy as np
import pytest
import torch
from torchvision import ops

from vqla import Question
from vqla.imaging.boxes import generalized_iou, iou, published_iou
from vqla_training.data.scenes import Fact
from vqla_training.evaluation.metrics import Reply, blind_replies, macro_scores, score

QUESTIONS = [Question("", "location", "hook"), Question("", "location", "bag"), Question("", "phase")]
BOX, HALF = np.array([0, 0, 0.4, 0.4]), np.array([0, 0, 0.4, 0.2])


def test_overlaps_agree_with_torchvision():
    first, second = torch.rand(2, 200, 2, 2, generator=torch.manual_seed(0)).sort(2).values.flatten(2)
    assert torch.allclose(iou(first, second), ops.box_iou(first, second).diag(), atol=1e-3)
    assert torch.allclose(generalized_iou(first, second), ops.generalized_box_iou(first, second).diag(), atol=1e-3)
    assert np.allclose(iou(first.numpy(), second.numpy()), iou(first, second))


def test_the_published_formula_rewards_boxes_that_only_touch():
    first, second = np.array([0, 0, 0.2, 0.2]), np.array([0.2, 0, 0.4, 0.2])
    assert (iou(first, second), published_iou(first, second)) == pytest.approx((0, 0.714), abs=1e-3)


def test_macro_f_counts_classes_in_truth_or_prediction():
    assert macro_scores(["a", "a", "b"], ["a", "c", "b"]) == pytest.approx([(2 / 3 + 1 + 0) / 3, 2 / 3, 1.5 / 3])


def test_forced_delivered_and_presence_scores():
    one = [Fact("left-top", BOX)]
    right, unseen = Reply("left-top", BOX, "left-top"), Reply("left-top", HALF, "not-visible")
    phase = Reply("Clipping_Cutting", BOX, "Clipping_Cutting")
    truth = [[one, [], [Fact("clipping cutting", None)]], [one, [], None], [one + one, [], None]]
    report = score(QUESTIONS, truth, [[right, unseen, phase], [unseen, right, phase], [right, unseen, phase]])

    location = report["location"]
    assert (location["count"], location["presence_count"]) == (2, 6)
    assert (location["forced"]["accuracy"], location["forced"]["miou"]) == pytest.approx((1, 0.75), abs=1e-5)
    assert (location["delivered"]["accuracy"], location["delivered"]["miou"]) == pytest.approx((0.5, 0.5), abs=1e-5)
    assert location["presence_f1"] == pytest.approx(4 / 6)
    assert location["tools"]["hook"]["presence_f1"] == pytest.approx(4 / 5)
    assert location["tools"]["bag"]["forced"] is None
    assert report["phase"]["forced"] == dict.fromkeys(
        ["accuracy", "macro_f", "precision", "recall"], 1
    ) | dict.fromkeys(["miou", "published_miou"])


def test_the_blind_baseline_gives_the_commonest_answer_and_the_median_box():
    truth = [[[Fact("a", HALF)]], [[Fact("b", BOX)]], [[Fact("b", BOX)]], [[]], [[]], [[]]]
    (reply,) = blind_replies(QUESTIONS[:1], truth)
    assert (reply.forced, reply.box.tolist()) == ("b", BOX.tolist())


def test_the_calibration_error_is_the_gap_between_confidence_and_accuracy():
    question = Question("", "presence", "hook", answers=("yes", "no"), absent="no")
    truth = [[[Fact("yes", None)]]] * 3 + [[[]]] * 7
    replies = [[Reply("yes", None, "yes", 0.95)]] * 5 + [[Reply("no", None, "no", 0.75)]] * 5
    report = score([question], truth, replies)["presence"]
    assert report["forced"]["accuracy"] == 0.8
    assert report["calibration_error"] == pytest.approx((0.35 + 0.25) / 2)
    assert report["calibration_error_when_visible"] == pytest.approx(0.35)
