"""Text, panels and insets stay out of written video from their first frame, and the tissue stays in."""

from itertools import islice
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from support import CLIP, run
from support.streaming import stream_file
from support.videos import decode, write_video
from vqla import Engine
from vqla.imaging.preprocessing import InputSpec, preprocess
from vqla.video import VideoReader
from vqla.video.screening import overlay_regions
from vqla_training.data.not_surgery import slide

FONTS = Path(matplotlib.get_data_path(), "fonts/ttf")


def with_text(image, place, font="DejaVuSans", size=20, colour="white"):
    """The image, and the window that the letters take."""
    canvas, face = Image.fromarray(image), ImageFont.truetype(FONTS / f"{font}.ttf", size)
    (pen := ImageDraw.Draw(canvas)).text(place, "Okafor, Ngozi 4471903", colour, face)
    left, top, right, bottom = pen.textbbox(place, "Okafor, Ngozi 4471903", face)
    return np.asarray(canvas), np.s_[top:bottom, left:right]


def lit(image):
    return (image.max(axis=2) > 40).mean()


@pytest.mark.parametrize(
    ("font", "size", "colour", "shown"),
    [("STIXGeneralItalic", 14, "white", slice(7, 40)), ("cmtt10", 30, "yellow", slice(12, 15))],
)
def test_text_is_black_from_its_first_frame_to_its_last(engine, shared, tmp_path, font, size, colour, shown):
    # Real tissue, since the flat shapes of a drawing can look like a panel.
    with VideoReader(shared / "data/videos/laparoscopic_720p.mp4") as video:
        images = [preprocess(frame, InputSpec(360, 640, "linear"))[0] for frame, _ in islice(video, 40)]
    for number in range(40)[shown]:
        images[number], window = with_text(images[number], (60, 310), font, size, colour)
    frames = [image for _, image in stream_file(engine, write_video(tmp_path / "a.mp4", images), tmp_path)[1]]
    assert len(frames) == 40 and max(lit(image[window]) for image in frames[shown]) < 0.02
    assert min(lit(image[:280]) for image in frames) > 0.95 * min(lit(image[:280]) for image in images)


def test_one_option_keeps_everything(engine, tmp_path):
    image, window = with_text(np.pad(CLIP.draw(0)[0], ((0, 0), (300, 300), (0, 0))), (10, 310))
    ((_, written),) = stream_file(engine, write_video(tmp_path / "a.mp4", [image]), tmp_path, keep_all=True)[1]
    assert np.abs(written[window].astype(int) - image[window]).mean() < 8


def test_a_model_that_never_learned_not_surgery_still_writes_none(tmp_path, caplog):
    source = write_video(tmp_path / "a.mp4", [slide((480, 360), np.random.default_rng(1))] * 2)
    lines, frames = stream_file(Engine(Path(__file__).parents[2] / "version_1/model.onnx"), source, tmp_path)
    assert [line["status"] for line in lines] == ["ok"] * 2 and "--keep-not-surgery" in caplog.text
    assert max(lit(image[40:]) for _, image in frames) == 0


def test_a_region_needs_a_peak_and_reaches_to_its_faint_edge():
    overlay = np.zeros((4, 10))
    overlay[0, :3], overlay[3, 7:] = (0.2, 0.9, 0.2), 0.3
    (corners,) = overlay_regions(overlay)
    assert corners[[0, 2]] == pytest.approx(np.array([[-0.03, -0.075], [0.33, 0.325]]))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_on_real_tissue_with_other_fonts_sizes_and_places(shared, tmp_path, seed):
    rng = np.random.default_rng(seed)
    images = [image for _, image in decode(shared / "data/videos/laparoscopic_720p.mp4")[60 * seed :][:12]]
    clean, windows = images[-1], []
    for top in (40, 250, 460, 620):
        font = rng.choice(["DejaVuSerif-Bold", "DejaVuSansMono", "cmr10", "cmss10", "STIXGeneral"])
        look = (
            (int(rng.integers(150, 650)), top),
            font,
            int(rng.integers(12, 44)),
            str(rng.choice(["white", "lime", "cyan"])),
        )
        for number in range(4, 12):
            images[number], window = with_text(images[number], *look)
        windows.append(window)
    source = write_video(tmp_path / "a.mp4", images)
    run("vqla", "stream", source, "-m", "laparoscopic", "-q", "where is the bag", "-o", tmp_path / "out.mp4")
    frames = [image for _, image in decode(tmp_path / "out.mp4")]
    assert max(lit(image[window]) for image in frames[4:] for window in windows) < 0.03
    assert lit(frames[-1]) > 0.75 * lit(clean)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "window"),
    [
        ("name-beside-thumbnail", np.s_[0.07:0.13, 0:0.26]),
        ("name-on-panel", np.s_[0.07:1, 0:0.2]),
        ("face-in-inset", np.s_[0.56:0.95, 0.7:0.88]),
        ("face-through-scope", np.s_[0.1:1, 0:1]),
    ],
)
def test_the_known_leaks_are_black(shared, tmp_path, name, window):
    run("vqla", "stream", shared / f"cases/video/{name}.mp4", "-m", "laparoscopic", "-o", tmp_path / "out.mp4")
    for _, image in decode(tmp_path / "out.mp4"):
        rows, columns = (
            slice(int(it.start * side), int(it.stop * side)) for it, side in zip(window, image.shape, strict=False)
        )
        assert lit(image[rows, columns]) < 0.01
        assert name == "face-through-scope" or lit(image) > 0.35


def test_a_name_on_a_drawing_is_black_and_most_of_the_drawing_is_not(engine, tmp_path):
    image, window = with_text(CLIP.draw(0)[0], (60, 310))
    ((_, written),) = stream_file(engine, write_video(tmp_path / "a.mp4", [image]), tmp_path)[1]
    assert lit(written[window]) < 0.02 and lit(written) > 0.5
