import numpy as np
import pytest

from vqla import Question
from vqla.imaging.boxes import iou
from vqla.model.queries import quadrant
from vqla_training.data.augment import Augmentation, Augmenter
from vqla_training.data.copy_paste import tool_free_crop
from vqla_training.data.instance_masks import extent
from vqla_training.data.labels import Topic
from vqla_training.data.scenes import Instance, Scene

GEOMETRY = Augmentation(colour=0, paste=0, background=0, overlay=0, upside_down=0.5)
PHASE = Topic("phase", None)


def ellipse_scene(rng, tool, channel, masked):
    """An ellipse in one colour channel, which shows where it really went."""
    centre, radii = rng.uniform(0.25, 0.75, 2), rng.uniform(0.08, 0.14, 2)
    y, x = (np.mgrid[:192, :256] + 0.5) / np.reshape([192, 256], (2, 1, 1))
    inside = np.hypot((x - centre[0]) / radii[0], (y - centre[1]) / radii[1]) < 1
    image = np.zeros((192, 256, 3), np.uint8)
    image[inside, channel] = 255
    known = {Topic("location", tool): None, Topic("state", tool): "cut"}
    tip, mask = centre + radii * (0.6, 0), inside.astype(np.uint8) * masked
    image[np.hypot(x - tip[0], y - tip[1]) < 0.02, 2] = 255
    return Scene(image, [Instance(known)], extent(inside)[None], tip[None], mask, {PHASE: "clipping"}, masked)


@pytest.mark.parametrize("masked", [False, True])
def test_boxes_and_quadrants_follow_the_image(masked):
    rng, seen = np.random.default_rng(0), set()
    for _ in range(100):
        scene = Augmenter(GEOMETRY)(ellipse_scene(rng, "hook", 0, masked), rng)
        drawn = extent(scene.image[..., 0] > 127)
        for fact in scene.facts(Question("", "location", "hook"), True):
            assert iou(fact.box, drawn) > (0.85 if 0 < drawn.min() < drawn.max() < 1 else 0.6)
            if abs(drawn[:2] + drawn[2:] - 1).min() > 0.02:
                assert fact.answer == quadrant(drawn)
                seen.add(fact.answer)
    assert len(seen) == 4


def test_tips_follow_the_image():
    rng, errors = np.random.default_rng(0), []
    for _ in range(50):
        scene = Augmenter(GEOMETRY)(ellipse_scene(rng, "hook", 0, True), rng)
        spot = scene.image[..., 2] > 127
        if spot.any() and 0 < (box := extent(spot)).min() < box.max() < 1:
            errors.append(np.abs((box[:2] + box[2:]) / 2 - scene.tips[0]).max())
    assert len(errors) > 30 and max(errors) < 0.01


@pytest.mark.parametrize("masked", [False, True])
def test_a_pasted_tool_gets_its_box_but_not_its_action(masked):
    rng, overlaps = np.random.default_rng(0), []
    for _ in range(60):
        donors = [ellipse_scene(rng, "clipper", 1, masked)]
        scene = Augmenter(GEOMETRY.model_copy(update={"paste": 1}), donors)(ellipse_scene(rng, "hook", 0, masked), rng)
        facts = scene.facts(Question("", "state", "clipper"), True)
        assert all(fact.answer is None for fact in facts)
        assert scene.scene_answers == {PHASE: "clipping"}
        if len(facts) == 1:
            overlaps.append(iou(facts[0].box, extent(scene.image[..., 1] > 127)))
    assert len(overlaps) > 20 and min(overlaps) > 0.6 and np.mean(overlaps) > 0.9


def test_a_tool_free_crop_holds_no_part_of_a_tool():
    rng = np.random.default_rng(0)
    assert tool_free_crop(ellipse_scene(rng, "hook", 0, False), rng) is None  # a box may leave the shaft out
    crops = [crop for _ in range(50) if (crop := tool_free_crop(ellipse_scene(rng, "hook", 0, True), rng))]
    assert len(crops) > 40 and not any(crop.image.any() for crop in crops)
    assert crops[0].facts(Question("", "location", "hook"), True) == []


def test_nothing_moves_where_locations_follow_another_rule():
    rng = np.random.default_rng(0)
    scene = ellipse_scene(rng, "hook", 0, False)
    scene.image[..., 1] = 100
    changed = Augmenter(Augmentation(paste=1, overlay=0), [scene], movable=False)(scene, rng)
    assert (changed.boxes == scene.boxes).all() and (changed.image != scene.image).any()
