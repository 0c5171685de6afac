from dataclasses import replace

import numpy as np
import pytest

from support.stub_models import detection
from vqla.imaging.boxes import Rectangle
from vqla.model.instruments import Instrument
from vqla_training.data.labels import Topic
from vqla_training.data.scenes import Instance, Scene
from vqla_training.evaluation.detection import score_detections


def scene(*labels):
    instances = [Instance({Topic("location", name): None}, has_tip=True) for name, _ in labels]
    rows = np.array([detection(x, 0.5) for _, x in labels])
    return replace(
        Scene.empty(np.zeros((2, 2, 3))),
        instances=instances,
        boxes=rows[:, :4],
        tips=rows[:, 4:6],
        roi=Rectangle(0, 0, 2, 1),
    )


def found(name, x, score):
    row = detection(x, 0.5, score=score)
    return Instrument(row, name=name, confidence=score, tip=(row[4] + 0.03, row[5] + 0.08))


def test_scores_that_were_worked_out_on_paper():
    scenes = [scene(("hook", 0.2), ("hook", 0.8)), scene(("bag", 0.2), ("unknown", 0.8))]
    instruments = [
        [found("hook", 0.2, 0.9), found("hook", 0.21, 0.8), found("hook", 0.8, 0.2)],  # right, a repeat, too weak
        [found("hook", 0.2, 0.7), found("bag", 0.8, 0.6)],  # misnamed, and any name fits
    ]
    report = score_detections(instruments, scenes, threshold=0.5)
    assert (report["count"], report["f1"], report["named_f1"]) == (4, 6 / 8, 4 / 8)
    assert (report["tools"]["hook"]["ap50"], report["tools"]["bag"]["ap50"]) == ((1 + 2 / 4) / 2, 0)
    assert report["tip_error"] == pytest.approx(0.05)  # of the width, which is twice the height
