"""Recordings are patient data: what written video leaves out, and how answers are drawn on it."""

from dataclasses import replace

import av
import cv2
import numpy as np
import pytest

from support import CLIP, read_jsonl
from support.streaming import stream_file
from support.stub_models import DETECTOR, FOREIGN, HOOK, LISTING_QUESTIONS, detection
from support.videos import decode, write_video
from vqla import VideoSession, VqlaError
from vqla.apps.stream import Destinations, StreamPipeline
from vqla.imaging.boxes import Rectangle
from vqla.imaging.preprocessing import InputSpec
from vqla.model.captions import captions
from vqla.model.metadata import Description
from vqla.model.reading import ResultReader
from vqla.model.results import Outputs
from vqla.video import VideoReader
from vqla.video.blanking import Mask, Privacy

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
    destinations = Destinations(tmp_path / "out.jsonl", tmp_path / "out.mp4", privacy=Privacy(keep_not_surgery=keep))
    with VideoReader(write_video(tmp_path / "a.mp4", [IMAGE] * 16)) as reader:
        StreamPipeline(VideoSession(session), destinations).recording(reader)
    statuses = [line["status"] for line in read_jsonl(tmp_path / "out.jsonl")]
    assert statuses[:11] == ["ok"] + ["not-surgery"] * 10 and statuses[-1] == "ok"
    lit = [image[100:].max() > 10 for _, image in decode(tmp_path / "out.mp4")]
    assert lit == [keep or status == "ok" for status in statuses]


def captioned(asked, rows, reliable=True):
    questions = [replace(it, reliable=reliable or it.kind != "state") for it in LISTING_QUESTIONS]
    description = Description("", InputSpec(1, 1, "linear"), tuple(questions), (), detector=DETECTOR)
    chosen = [questions[number] for number in asked]
    outputs = Outputs(np.zeros((0, 0)), np.zeros((0, 4)), np.ones(1), np.array(rows))
    result = ResultReader(description, chosen).read(outputs, Rectangle(0, 0, 100, 100))
    tags, notes = captions(description, chosen, result)
    return [tag.line for tag in tags], notes


def test_each_instrument_gets_one_short_line_with_only_what_is_trusted():
    rows, every = [detection(0.2, 0.2), detection(0.8, 0.2), detection(0.5, 0.8, HOOK)], range(6)
    assert captioned(every, rows) == (["grasper", "grasper", "hook · cut"], [])
    assert captioned(every, rows, reliable=False) == (["grasper", "grasper", "hook"], [])
    assert captioned(every, [detection(0.5, 0.8, HOOK, score=0.5)]) == (["hook"], [])
    assert captioned([4], rows, reliable=False) == (["hook · cut"], [])  # it was asked for
    assert "use the robotic model" in captioned(every, [detection(0.5, 0.5, FOREIGN)])[1][0]
