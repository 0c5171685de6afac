"""Recordings are patient data: what written video leaves out, and how answers are drawn on it."""

import av
import cv2
import numpy as np
import pytest

from support import CLIP, read_jsonl
from support.streaming import stream_file
from support.videos import decode, write_video
from vqla import Answer, Question, Result, VideoSession, VqlaError
from vqla.apps.stream import Destinations, StreamPipeline
from vqla.video import VideoReader
from vqla.video.blanking import Mask
from vqla.video.overlay import Overlay

IMAGE = CLIP.draw(80)[0]


def named(image, *places):
    image = image.copy()
    for place in places:
        cv2.putText(image, "DOE, Jane", place, cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 2)
    return image


def test_nothing_but_the_picture_is_carried_over(engine, tmp_path):
    def add_details(video):
        video.container.metadata.update(title="Jane Doe", creation_time="2021-03-04T05:06:07Z")
        video.metadata["handler_name"] = "Jane Doe"
        sound = video.container.add_stream("pcm_s16le", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), "s16", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        video.container.mux(sound.encode(silence))

    image = named(np.pad(IMAGE, ((0, 0), (140, 140), (0, 0))), (10, 300), (640, 40))
    blank = named(np.zeros_like(image), (300, 300)) // 16
    source = write_video(tmp_path / "Jane Doe.mov", [blank, image, image], configure=add_details)
    lines, frames = stream_file(engine, source, tmp_path)
    assert [line["status"] for line in lines] == ["no-signal", "ok", "ok"]
    assert b"Doe" in source.read_bytes() and b"Doe" not in (tmp_path / "out.mp4").read_bytes()
    with av.open(str(tmp_path / "out.mp4")) as container:
        (stream,) = container.streams
        assert "creation_time" not in container.metadata | stream.metadata
    assert frames[0][1][100:].max() < 4
    assert frames[2][1][:, :130].max() < 12 and frames[2][1][:, 630:].max() < 12
    assert np.abs(frames[2][1][300:, 150:600].astype(int) - image[300:, 150:600]).mean() < 4


def test_a_clock_that_tells_the_date_is_not_written(engine, tmp_path):
    source = write_video(tmp_path / "a.mkv", [IMAGE] * 2, times=[1_600_000_000, 1_600_000_000.5])
    assert [time_s for time_s, _ in stream_file(engine, source, tmp_path)[1]] == [0, 0.5]


def test_masks_cover_text_on_the_picture_and_the_second_eye_is_left_out(engine, tmp_path):
    source = write_video(tmp_path / "a.mp4", [np.hstack([named(IMAGE, (10, 30), (300, 350))] * 2)])
    masks = (Mask.parse("0,0,131,41"), Mask.parse("50%, 90%, 100%, 999"))
    ((_, written),) = stream_file(engine, source, tmp_path, "side-by-side", masks=masks)[1]
    assert written.shape == IMAGE.shape
    assert written[:36, :126].max() < 16 and written[330:, 246:].max() < 16 and written[330:, :230].mean() > 50


@pytest.mark.parametrize("text", ["1,2,3", "0,0,nan,5", "-1,0,5,5", "50,50,20,20", "500,0,600,50", ""])
def test_a_mask_that_would_hide_nothing_is_refused(text):
    with pytest.raises(VqlaError, match="mask"):
        Mask.parse(text).within(480, 360)


@pytest.mark.parametrize("keep", [False, True])
def test_what_is_not_surgery_is_blanked_unless_it_is_asked_for(engine, tmp_path, keep):
    session, signals = engine.session("where is the grasper"), iter([1, 0.3, 1, 0.3] + [1] * 12)
    run = session.run

    def with_signal(frame, roi):
        outputs, roi = run(frame, roi)
        return outputs._replace(signal=np.array([next(signals)])), roi

    session.run = with_signal
    destinations = Destinations(tmp_path / "out.jsonl", tmp_path / "out.mp4", keep_not_surgery=keep)
    with VideoReader(write_video(tmp_path / "a.mp4", [IMAGE] * 16)) as reader:
        StreamPipeline(VideoSession(session), destinations).recording(reader)
    statuses = [line["status"] for line in read_jsonl(tmp_path / "out.jsonl")]
    assert statuses[:11] == ["ok"] + ["not-surgery"] * 10 and statuses[-1] == "ok"
    lit = [image[100:].max() > 10 for _, image in decode(tmp_path / "out.mp4")]
    assert lit == [keep or status == "ok" for status in statuses]


def arranged(*rows):
    questions = [
        Question("?", kind, tool, absent="no" if kind == "presence" else "not-visible") for kind, tool, *_ in rows
    ]
    tags, notes = Overlay(questions).arrange(Result("ok", [Answer("?", row[2], 0.9, row[3]) for row in rows]), 1000)
    return [(tag.name, tag.lines) for tag in tags], notes


def test_presence_and_tools_add_no_clutter():
    box, other = (10, 10, 90, 90), (500, 10, 590, 90)
    assert arranged(
        ("presence", "grasper", "yes", other),
        ("location", "grasper", "left-top", box),
        ("presence", "hook", "yes", other),
        ("presence", "clipper", "no", None),
        ("location", "clipper", "not-visible", None),
        ("tools", None, "grasper, hook", None),
    ) == ([("grasper", ["left-top 90%"]), ("hook", ["visible 90%"])], ["tools: grasper, hook 90%"])
    assert arranged(("presence", "hook", "no", None), ("tools", None, "none", None)) == ([], ["tools: none 90%"])
    assert arranged(("presence", "hook", "no", None)) == ([], ["none of the tools asked about is visible"])
    unboxed = arranged(("location", "hook", "left-top", None), ("state", "hook", "cut", None))
    assert unboxed == ([], ["hook: left-top 90%, cut 90%"])
