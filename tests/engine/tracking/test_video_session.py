import cv2
import numpy as np
import pytest

from support import CLIP
from vqla import Question, VideoSession
from vqla.imaging.boxes import iou
from vqla.model.results import Outputs
from vqla.tracking.smoothing import Smoother
from vqla.video import VideoReader

IMAGE, BOXES = CLIP.draw(80)
ANSWERS = ("left", "right", "not-visible", "yes", "no")
LEFT, RIGHT = np.array([0.1, 0.1, 0.3, 0.3]), np.array([0.6, 0.5, 0.9, 0.8])


def smoothed(frames, rate=30, absent="not-visible"):
    """Each frame is the answers' probabilities and a box."""
    smoother = Smoother([Question("?", "location", "hook", absent=absent)], ANSWERS)
    steps = [
        smoother(
            Outputs(np.array([[shares.get(it, 0.0) for it in ANSWERS]]), np.array([box]), np.ones(1)), number / rate
        )
        for number, (shares, box) in enumerate(frames)
    ]
    return [ANSWERS[step[0][0]] for step in steps], np.array([step[2][0] for step in steps])


@pytest.mark.parametrize(("there", "absent"), [("left", "not-visible"), ("yes", "no")])
def test_one_wrong_frame_changes_nothing_and_a_lasting_change_takes_the_same_time_at_any_rate(there, absent):
    seen, gone = ({there: 0.95, absent: 0.05}, LEFT), ({there: 0.05, absent: 0.95}, RIGHT)
    answers, boxes = smoothed([seen] * 5 + [gone] + [seen] * 5, absent=absent)
    assert answers == [there] * 11 and (boxes == LEFT).all()
    assert smoothed([gone] * 5 + [seen] + [gone] * 5, absent=absent)[0] == [absent] * 11
    for rate in (25, 60, 240):
        assert 0.07 < smoothed([seen] + [gone] * rate, rate, absent)[0].index(absent) / rate < 0.13


def test_a_near_tie_does_not_flicker():
    shares = np.random.default_rng(0).uniform(0.42, 0.58, 100)
    assert len(set(smoothed([({"left": share, "right": 1 - share}, LEFT) for share in shares])[0][5:])) == 1


def test_a_still_box_is_steadied_and_a_moving_one_is_followed():
    shaky = LEFT + np.random.default_rng(0).normal(0, 0.003, (100, 4))
    boxes = smoothed([({"left": 1}, box) for box in shaky])[1]
    assert np.abs(np.diff(boxes, axis=0)).mean() < 0.45 * np.abs(np.diff(shaky, axis=0)).mean()
    for step in (0.005, 0.02):
        moving = LEFT + step * np.arange(30)[:, None]
        assert np.abs(smoothed([({"left": 1}, box) for box in moving])[1] - moving)[5:].max() < 1.2 * step


def test_two_tools_of_a_kind_are_never_blended():
    rng = np.random.default_rng(0)
    tools = [({"left": 1}, LEFT), ({"right": 1}, RIGHT)]
    for picks in [np.arange(200) % 2, rng.integers(2, size=200), rng.integers(2, size=20).repeat(10)]:
        answers, boxes = smoothed([tools[pick] for pick in picks])
        assert np.allclose(boxes, [LEFT if answer == "left" else RIGHT for answer in answers])
    assert set(smoothed([tools[number % 2] for number in range(50)])[0]) == {"left"}
    assert smoothed([tools[0]] * 5 + [tools[1]] * 6)[0][-1] == "right"


@pytest.mark.parametrize(
    ("image", "time_s"), [(CLIP.draw(200)[0], 9), (CLIP.draw(200)[0], 0), (IMAGE[::-1, ::-1], 0.2)]
)
def test_a_seek_or_a_cut_starts_afresh(engine, image, time_s):
    video = VideoSession(session := engine.session())
    for number in range(5):
        video(IMAGE, time_s=number / 25, pixel_format="rgb")
    found, plain = video(image, time_s=time_s, pixel_format="rgb"), session(image, pixel_format="rgb")
    assert [(it.answer, it.box_xyxy) for it in found.answers] == [(it.answer, it.box_xyxy) for it in plain.answers]


def test_smoothing_can_be_turned_off(engine):
    session, images = engine.session(), [CLIP.draw(number)[0] for number in range(80, 85)]
    plain = [session(image, pixel_format="rgb") for image in images]
    for smooth in (False, True):
        video = VideoSession(session, smooth=smooth)
        results = [video(image, time_s=number / 30, pixel_format="rgb") for number, image in enumerate(images)]
        assert ([it.answers for it in results] == [it.answers for it in plain]) != smooth


@pytest.mark.parametrize(("stereo", "axis"), [("side-by-side", 1), ("top-bottom", 0)])
def test_stereo_answers_about_the_first_picture(engine, stereo, axis):
    pair = np.concatenate([np.pad(image, ((0, 0), (60, 60), (0, 0))) for image in (IMAGE, IMAGE[::-1])], axis)
    video = VideoSession(engine.session("where is the grasper"), stereo=stereo)
    box = video(pair, time_s=0, pixel_format="rgb").answers[0].box_xyxy
    assert iou(np.array(box), BOXES["grasper"] + (60, 0, 60, 0)) > 0.6 and video.roi == (60, 0, 540, 360)


def rois(engine, images, rate=4):
    video, found = VideoSession(engine.session("where is the grasper")), []
    for number, image in enumerate(images):
        video(image, time_s=number / rate, pixel_format="rgb")
        found.append(video.roi)
    return found


def framed(image, level=0):
    return np.pad(image, ((40, 40), (160, 120), (0, 0)), constant_values=level)


def test_borders_hold_through_shadows_darkness_and_blank_frames(engine):
    shaded = (IMAGE * np.linspace(-0.6, 1, 480).clip(0, 1)[:, None] ** 2).astype(np.uint8)
    covered = IMAGE * (np.arange(480) < 300)[:, None].astype(np.uint8)
    scenes = [IMAGE] + [shaded] * 12 + [IMAGE // 40] * 12 + [covered] * 4 + [IMAGE]
    images = [*map(framed, scenes), np.full_like(framed(IMAGE), 200), framed(IMAGE)]
    found = rois(engine, images)
    assert set(found[:-2] + found[-1:]) == {(160, 40, 640, 400)}
    assert set(rois(engine, [shaded] * 12)) == {(0, 0, 480, 360)}


def test_borders_that_really_change_are_followed(engine):
    full, lopsided = cv2.resize(IMAGE, (760, 440)), framed(IMAGE, 16)
    centred = np.pad(IMAGE, ((40, 40), (140, 140), (0, 0)))
    found = rois(engine, [full, centred, full] + [lopsided] * 10 + [IMAGE])
    assert found[:3] == [(0, 0, 760, 440), (140, 40, 620, 400), (0, 0, 760, 440)]
    assert found[-2:] == [(160, 40, 640, 400), (0, 0, 480, 360)]


def test_text_in_the_borders_is_not_picture(engine):
    image = framed(IMAGE)
    for place in [(2, 14), (4, 100), (4, 130), (4, 160), (645, 300), (300, 430), (620, 20)]:
        cv2.putText(image, "DOE, J. 1961-04-02", place, cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255, 255, 255))
    assert rois(engine, [image]) == [(160, 40, 640, 400)]


def test_the_borders_of_real_captures_keep_still(engine, shared):
    for name, expected in [
        ("robotic_1080p_borders", (320, 28, 1600, 1052)),
        ("robotic_console_overlay", (0, 0, 640, 512)),
    ]:
        video = VideoSession(engine.session())
        with VideoReader(shared / f"data/videos/{name}.mp4") as reader:
            (roi,) = {(video.answer(*timed), video.roi)[1] for timed in reader}
        assert np.abs(np.subtract(roi, expected)).max() <= 10
