import io
import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from support import CLIP
from support.streaming import stream_file
from support.videos import number_of, numbered, write_clip, write_video
from vqla import VqlaError
from vqla.imaging.boxes import iou
from vqla.video import VideoReader

IMAGE, BOXES = CLIP.draw(80)
B_FRAMES = {"preset": "veryfast", "x264-params": "keyint=20:bframes=3:b-adapt=0:scenecut=0"}
OPEN_GROUPS = {"preset": "veryfast", "x264-params": "keyint=20:bframes=3:b-adapt=0:scenecut=0:open-gop=1"}
KINDS = {
    "a.mp4": {"tuning": B_FRAMES, "container_options": {"movflags": "+faststart"}},
    "open.mp4": {"tuning": OPEN_GROUPS},
    "a.mkv": {"tuning": B_FRAMES},
    "a.ts": {"tuning": B_FRAMES},
    "a.avi": {"tuning": B_FRAMES},
    "a.h264": {"tuning": B_FRAMES},
    "hevc.mp4": {"codec": "libx265", "tuning": {"g": "20"}},
    "mpeg2.ts": {"codec": "mpeg2video", "tuning": {"g": "12", "bf": "2"}},
    "mjpeg.avi": {"codec": "mjpeg", "pixel_format": "yuvj420p"},
}


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    return {name: write_video(folder / name, map(numbered, range(120)), **options) for name, options in KINDS.items()}


def read(frames):
    return [(number_of(frame), time_s) for frame, time_s in frames]


def squeeze(stream):
    stream.codec_context.sample_aspect_ratio = Fraction(2)


def turn(*degrees, **flips):
    return {"configure": lambda stream: stream.set_display_rotation(*degrees, **flips)}


def with_another_moment_in_the_second_field(image):
    interleaved = image.copy()
    interleaved[1::2] = CLIP.draw(110)[0][1::2]
    return interleaved


@pytest.mark.parametrize(
    ("name", "stored", "options"),
    [
        ("odd size é.mkv", lambda image: image[:359, :479], {"pixel_format": "yuv444p"}),
        ("ten-bit.mp4", np.copy, {"codec": "libx265", "pixel_format": "yuv420p10le"}),
        ("ten-bit-full.mp4", np.copy, {"pixel_format": "yuv420p10le", "colour": ("ITU709", "JPEG")}),
        ("bt709.mp4", np.copy, {"colour": ("ITU709", "MPEG")}),
        ("bt601-full.mkv", np.copy, {"colour": ("ITU601", "JPEG")}),
        ("full-range.avi", np.copy, {"codec": "mjpeg", "pixel_format": "yuvj422p"}),
        ("prores.mov", np.copy, {"codec": "prores_ks", "pixel_format": "yuv422p10le"}),
        ("rgb.mov", np.copy, {"codec": "png", "pixel_format": "rgb24"}),
        ("mpeg2.ts", np.copy, {"codec": "mpeg2video"}),
        ("raw.h264", np.copy, {}),
        (
            "interlaced.ts",
            with_another_moment_in_the_second_field,
            {"pixel_format": "yuv422p", "tuning": {"x264-params": "tff=1"}},
        ),
        ("squeezed.mp4", lambda image: image[:, ::2], {"configure": squeeze}),
        (
            "squeezed.avi",
            lambda image: image[:, ::2],
            {"configure": squeeze, "codec": "mjpeg", "pixel_format": "yuvj420p"},
        ),
        ("right.mp4", np.rot90, turn(-90)),
        ("left.mp4", lambda image: np.rot90(image, -1), turn(90)),
        ("upside-down.mov", lambda image: np.rot90(image, 2), turn(180)),
        ("mirrored.mp4", np.fliplr, turn(0, hflip=True)),
    ],
)
def test_boxes_and_colours_are_as_displayed_however_the_video_was_saved(engine, tmp_path, name, stored, options):
    lines, frames = stream_file(engine, write_video(tmp_path / name, [stored(IMAGE)] * 3, **options), tmp_path)
    assert len(lines) == len(frames) == 3
    clean = engine.session("where is the grasper")(IMAGE, pixel_format="rgb").answers[0]
    assert lines[0]["answers"][0]["answer"] == clean.answer
    assert iou(np.array(lines[0]["answers"][0]["box_xyxy"]), np.array(clean.box_xyxy)) > 0.85
    difference = frames[0][1][:, 260:].astype(int) - IMAGE[:, 260:]
    assert np.abs(difference.mean((0, 1))).max() < 3 and np.abs(difference).mean() < 4


def test_joined_files_may_change_size_and_start_their_clock_again(engine, tmp_path):
    large = write_video(tmp_path / "large.ts", [IMAGE.repeat(2, 0).repeat(2, 1)] * 4, colour=("ITU709", "MPEG"))
    small = write_video(tmp_path / "small.ts", [IMAGE] * 4, colour=("ITU601", "MPEG"))
    (joined := tmp_path / "joined.ts").write_bytes(large.read_bytes() + small.read_bytes())
    lines, frames = stream_file(engine, joined, tmp_path)
    assert np.diff([line["time_s"] for line in lines]) == pytest.approx([1 / 30] * 7, abs=1e-3)
    for line, scale in zip(lines, [2] * 4 + [1] * 4, strict=True):
        assert iou(np.array(line["answers"][0]["box_xyxy"]), BOXES["grasper"] * scale) > 0.6
    assert np.abs(frames[7][1][:, 600:].mean((0, 1)) - IMAGE[:, 300:].mean((0, 1))).max() < 3


@pytest.mark.parametrize("name", KINDS)
def test_seeking_gives_the_frames_that_reading_through_gives(recordings, name):
    rng = np.random.default_rng(0)
    with VideoReader(recordings[name]) as reader:
        whole = read(reader)
        assert [number for number, _ in whole] == list(range(120))
        assert name == "a.h264" or reader.duration_s == pytest.approx(4, abs=0.11)
        for first in [0, 19, 20, 21, 119, *rng.integers(0, 120, 8)]:
            start_s = whole[first][1]
            assert read(reader.frames(start_s, start_s + 0.15)) == whole[first : first + 5]
            assert read([reader.frame_at(start_s), reader.frame_at(start_s + 0.02)]) == [whole[first]] * 2
        assert read([reader.frame_at(-5), reader.frame_at(99)]) == [whole[0], whole[-1]]
        assert read(reader.frames(99)) == reader.damage == []


@pytest.mark.parametrize("name", KINDS)
def test_sampling_gives_the_first_frame_of_each_interval(recordings, name):
    with VideoReader(recordings[name], threads=1) as reader:
        firsts = {}
        for number, time_s in read(reader):
            firsts.setdefault((time_s - reader.start_s + 1e-4) // 0.23, (number, time_s))
        assert read(reader.frames(every_s=0.23)) == list(firsts.values())
        assert len(read(reader.frames(every_s=0.001))) == 120
        assert reader.damage == []


def test_an_open_file_can_be_read(recordings):
    file = io.BytesIO(recordings["a.mp4"].read_bytes())
    file.name = "picked.mp4"
    with VideoReader(file) as reader:
        assert (number_of(reader.frame_at(2).frame), len(read(reader))) == (60, 120)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi", "hevc.mp4", "mpeg2.ts", "mjpeg.avi"])
def test_a_damaged_stretch_is_skipped_and_reported(recordings, tmp_path, caplog, name, threads):
    data = bytearray(recordings[name].read_bytes())
    start, size = len(data) * 4 // 10, len(data) // 25
    data[start : start + size] = bytes(size)
    (path := tmp_path / name).write_bytes(data)
    with VideoReader(recordings[name]) as sound, VideoReader(path, threads=threads) as reader:
        originals = {time_s: frame.planes[0].copy() for frame, time_s in sound}
        found = {time_s: frame.planes[0] for frame, time_s in reader}
    spoilt = sum((luma != originals[time_s]).any() for time_s, luma in found.items())
    assert spoilt <= (name == "mjpeg.avi")  # nothing shows that a JPEG's end is wrong
    assert 70 <= len(found) < 120 and max(found) == max(originals)
    (damage,) = reader.damage
    assert {time_s for time_s in originals if damage.start_s - 0.01 < time_s < damage.end_s} == originals.keys() - found
    assert "is damaged from" in caplog.text and not damage.cut_off


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_missing_end_is_noticed(recordings, tmp_path, name):
    data = recordings[name].read_bytes()
    (path := tmp_path / name).write_bytes(data[: len(data) // 2])
    with VideoReader(path) as reader:
        assert 50 < len(read(reader)) < 70
    (damage,) = reader.damage
    assert damage.cut_off and damage[:2] == pytest.approx((2, 4), abs=0.3)


def test_a_sound_track_that_outlasts_the_video_and_pauses_in_it_are_not_damage(tmp_path):
    def add_sound(video):
        sound = video.container.add_stream("pcm_s16le", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 32_000), np.int16), "s16", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        video.container.mux(sound.encode(silence))

    with VideoReader(write_clip(tmp_path / "a.mkv", 4, times=[0, 0.03, 1, 1.03], configure=add_sound)) as reader:
        assert (len(list(reader)), reader.damage) == (4, [])


def test_8k_is_read_and_a_frame_past_the_limit_is_refused_before_it_is_decoded(tmp_path):
    path = write_video(
        tmp_path / "8k.avi", [np.zeros((4320, 7680, 3), np.uint8)], codec="mjpeg", pixel_format="yuvj420p"
    )
    with VideoReader(path) as reader:
        assert [frame.planes[0].shape for frame, _ in reader] == [(4320, 7680)]
    data = path.read_bytes().replace(struct.pack("<II", 7680, 4320), struct.pack("<II", 15000, 15000))
    path.write_bytes(data.replace(struct.pack(">HH", 4320, 7680), struct.pack(">HH", 15000, 15000)))
    with pytest.raises(VqlaError, match="limit of 16384 pixels a side and 67 megapixels"), VideoReader(path) as reader:
        list(reader)


def test_a_playlist_is_not_followed(clip):
    (path := clip.with_name("list.mp4")).write_text(f"ffconcat version 1.0\nfile {clip.name}\n")
    with pytest.raises(VqlaError, match="playlist"):
        VideoReader(path)
