import tracemalloc
from itertools import cycle

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from support import CLIP
from vqla import VqlaError
from vqla.imaging.borders import find_roi, line_samples, roi_from_peaks
from vqla.imaging.boxes import Rectangle
from vqla.imaging.frames import YuvFrame, frame_from_array, host_frame
from vqla.imaging.images import read_image
from vqla.imaging.preprocessing import InputSpec, preprocess
from vqla.video import VideoReader
from vqla.video.display import planes_of

SPEC = InputSpec(96, 128, "linear")
IMAGE = CLIP.draw(40)[0]


def roi_of(pixels):
    return find_roi(frame_from_array(pixels, "rgb"))


def test_borders_of_any_width_and_blackness_are_left_out():
    rng = np.random.default_rng(0)
    for _ in range(50):
        top, bottom, left, right = rng.choice([0, 20, 57, 200], 4).tolist()
        framed = np.pad(IMAGE, ((top, bottom), (left, right), (0, 0)), constant_values=rng.integers(17))
        assert roi_of(framed) == (left, top, left + 480, top + 360)
        assert (
            preprocess(frame_from_array(framed, "rgb"), SPEC)[0] == preprocess(frame_from_array(IMAGE, "rgb"), SPEC)[0]
        ).all()


def test_a_thin_margin_stays():
    assert roi_of(np.pad(IMAGE, ((5, 5), (6, 60), (0, 0)))) == (0, 0, 486, 370)


def test_a_light_in_a_dark_scene_is_not_a_picture_inside_borders():
    dark = np.zeros_like(IMAGE)
    dark[100:150, 100:160] = 200
    assert roi_of(dark) == (0, 0, 480, 360)


def test_the_coarse_search_finds_what_reading_every_line_finds():
    rng = np.random.default_rng(0)
    for _ in range(300):
        pixels = np.full((*rng.integers(1, 400, 2), 3), rng.integers(0, 32), np.uint8)
        for _ in range(rng.integers(4)):
            (top, bottom), (left, right) = (np.sort(rng.integers(0, side + 1, 2)) for side in pixels.shape[:2])
            pixels[top:bottom, left:right] = rng.choice([12, 28, 31, 200])
        peaks = (line_samples(lines).max(axis=1) for lines in (pixels[..., 0], pixels[..., 0].T))
        assert roi_of(pixels) == roi_from_peaks(*peaks)


def test_borders_of_a_real_capture(shared):
    for frame, _ in VideoReader(shared / "data/videos/robotic_1080p_borders.mp4"):
        assert np.abs(np.subtract(find_roi(frame), (320, 28, 1600, 1052))).max() <= 10


def test_boxes_go_to_pixels_and_back():
    roi = Rectangle(10, 20, 110, 220)
    assert roi.to_pixels(np.array([[0, 0.5, 0.5, 1]])).tolist() == [[10, 120, 60, 220]]
    boxes = np.random.default_rng(0).random((20, 4))
    assert np.allclose(roi.to_fractions(roi.to_pixels(boxes)), boxes)


def test_the_filters_are_opencvs_and_pillows():
    frame = frame_from_array(IMAGE[..., ::-1], "bgr")
    assert (preprocess(frame, SPEC)[0] == cv2.resize(IMAGE, (128, 96), interpolation=cv2.INTER_LINEAR_EXACT)).all()
    expected = Image.fromarray(IMAGE).resize((128, 96), Image.Resampling.BILINEAR)
    assert (preprocess(frame, InputSpec(96, 128, "antialias"))[0] == np.asarray(expected)).all()


def test_shrinking_by_whole_factors_gives_the_exact_filters_bytes():
    rng = np.random.default_rng(0)
    for down, across, channels in zip(rng.integers(1, 8, 30), rng.integers(1, 8, 30), cycle([3, 4])):
        noise = rng.integers(0, 256, (96 * down, 128 * across, channels), np.uint8)
        expected = cv2.resize(noise, (128, 96), interpolation=cv2.INTER_LINEAR_EXACT)[..., :3]
        assert (preprocess(frame_from_array(noise, "rgba"[:channels]), SPEC)[0] == expected).all()


def strided(pixels):
    """The same pixels, bottom up and with padded rows."""
    return np.pad(pixels[::-1], [(0, 0), (3, 5), (0, 0)][: pixels.ndim], constant_values=99)[::-1, 3:-5]


@pytest.mark.parametrize("spec", [SPEC, InputSpec(96, 128, "antialias")])
@pytest.mark.parametrize("layout", [np.copy, strided, np.asfortranarray])
def test_capture_formats_give_the_picture_that_their_planes_give(spec, layout):
    image = np.pad(IMAGE, ((0, 0), (40, 60), (0, 0)))

    def model_input(pixels, pixel_format):
        return preprocess(host_frame(pixels, pixel_format, "bt709", False), spec)[0]

    with_alpha = np.dstack([image, np.zeros_like(image[..., 0])])
    assert (model_input(layout(with_alpha), "rgba") == model_input(image, "rgb")).all()
    assert (model_input(layout(with_alpha[..., [2, 1, 0, 3]]), "bgra") == model_input(image, "rgb")).all()
    for planar, packed in [("yuv420p", "nv12"), ("yuv422p", "uyvy422"), ("yuv422p", "yuyv422")]:
        frame = av.VideoFrame.from_ndarray(image, "rgb24").reformat(format=planar, dst_colorspace="ITU709")
        expected = preprocess(YuvFrame(planes_of(frame), "bt709", False), spec)[0]
        pixels = frame.to_ndarray(format=packed.replace("uyvy", "yuyv"))
        pixels = pixels[..., ::-1] if packed == "uyvy422" else pixels
        assert (model_input(layout(pixels), packed[:4]) == expected).all()
        if packed == "nv12":
            assert (model_input((layout(pixels[:360]), layout(pixels[360:])), "nv12") == expected).all()


@pytest.mark.parametrize(
    ("pixels", "pixel_format", "matrix", "cause"),
    [
        (np.zeros((6, 4), np.uint8), "nv12", None, "needs matrix"),
        (np.zeros((7, 4), np.uint8), "nv12", "bt601", "shape"),
        ((np.zeros((4, 4), np.uint8),) * 2, "nv12", "bt601", "shape"),
        (np.zeros((4, 5, 2), np.uint8), "uyvy", "bt601", "even width"),
        (np.zeros((4, 4, 2), np.uint16), "yuyv", "bt601", "uint16"),
    ],
)
def test_a_capture_frame_that_is_not_as_stated_is_refused(pixels, pixel_format, matrix, cause):
    with pytest.raises(VqlaError, match=cause):
        host_frame(pixels, pixel_format, matrix, False)


@pytest.mark.parametrize(("matrix", "name"), [("bt601", "ITU601"), ("bt709", "ITU709")])
@pytest.mark.parametrize("full_range", [False, True])
def test_yuv_becomes_the_colours_that_ffmpeg_encoded(matrix, name, full_range):
    colours = np.random.default_rng(0).integers(40, 256, (96, 128, 3), np.uint8)
    encoded = av.VideoFrame.from_ndarray(colours, "rgb24").reformat(
        format="yuv444p", dst_colorspace=name, dst_color_range="JPEG" if full_range else "MPEG"
    )
    model_input, _ = preprocess(YuvFrame(planes_of(encoded), matrix, full_range), SPEC)
    assert np.abs(model_input.astype(int) - colours).max() <= 2


def test_images_are_read_as_a_viewer_shows_them(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(IMAGE)).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(IMAGE).convert("RGBA").save(tmp_path / "alpha.png")
    Image.fromarray(IMAGE[..., 0].astype(np.uint16) * 257).save(tmp_path / "deep.png")
    assert (read_image(tmp_path / "turned.png").planes[0] == IMAGE).all()
    assert (read_image(tmp_path / "alpha.png").planes[0] == IMAGE).all()
    assert (read_image(tmp_path / "deep.png").planes[0] == IMAGE[..., :1]).all()


def test_grey_and_deep_colour_and_transparent_margins_are_read(tmp_path):
    Image.fromarray(IMAGE[..., 0]).save(tmp_path / "grey.png")
    cv2.imwrite(tmp_path / "deep.png", IMAGE[..., ::-1].astype(np.uint16) * 257)
    cut_out = np.pad(np.dstack([IMAGE, np.full((360, 480), 255, np.uint8)]), ((0, 0), (50, 50), (0, 0)))
    cut_out[:, :50, :3] = 255
    Image.fromarray(cut_out).save(tmp_path / "cut-out.png")
    assert (read_image(tmp_path / "grey.png").planes[0] == IMAGE[..., :1]).all()
    assert (read_image(tmp_path / "deep.png").planes[0] == IMAGE).all()
    assert find_roi(read_image(tmp_path / "cut-out.png")) == (50, 0, 530, 360)


@pytest.mark.parametrize("side", [8200, 10_000, 30_000])
def test_an_image_past_the_limit_is_refused_by_its_header(tmp_path, side):
    (path := tmp_path / "huge.ppm").write_bytes(f"P6 {side} {side} 255 ".encode())
    with pytest.raises(VqlaError, match="over the limit"):
        read_image(path)


@pytest.mark.parametrize("name", ["cut.jpg", "cut.png"])
def test_a_cut_off_image_is_refused(tmp_path, name):
    Image.fromarray(IMAGE).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:4000])
    with pytest.raises(VqlaError, match=name):
        read_image(path)


def test_shrinking_to_one_pixel_takes_little_memory():
    pixels = np.full((90, 110, 3), 200, np.uint8)
    tracemalloc.start()
    image, _ = preprocess(frame_from_array(pixels, "rgb"), InputSpec(1, 1, "linear"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (image == 200).all() and peak < 50 * pixels.nbytes
