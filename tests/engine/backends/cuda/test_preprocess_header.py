"""The GPU's resize, compiled for the CPU and given the very jobs that the GPU runner makes."""

import ctypes
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from cuda.core.utils import StridedMemoryView

from support import CLIP
from vqla import VqlaError
from vqla.backends.cuda import kernels
from vqla.backends.cuda.device_frames import frame_from_view
from vqla.backends.cuda.job import JOB_FIELDS, device_job, device_roi, peaks_job, stage, staging_size
from vqla.imaging.borders import SAMPLES_PER_LINE, find_roi
from vqla.imaging.boxes import Rectangle
from vqla.imaging.frames import PIXEL_FORMATS, YUV_FORMATS, YuvFrame, frame_from_array, host_frame
from vqla.imaging.preprocessing import InputSpec, preprocess

LOOPS = f"""
#include "preprocess.h"
_Static_assert(sizeof(vqla_job) == 8 * {JOB_FIELDS}, "job.py and preprocess.h disagree");
void preprocess(const vqla_job *job, unsigned char *out, int count) {{
    for (int pixel = 0; pixel < count / 3; pixel++) vqla_preprocess_pixel(job, pixel, out);
}}
void peaks(const vqla_job *job, unsigned char *out, int count) {{
    for (int line = 0; line < count; line++) out[line] = vqla_line_peak(job->channels, line, {SAMPLES_PER_LINE});
}}
"""
SPEC = InputSpec(256, 320, "linear")


@pytest.fixture(scope="module")
def header(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    path = tmp_path_factory.mktemp("header") / "picture.so"
    flags = ["-O2", "-Wall", "-Werror", "-ffp-contract=off", "-shared", "-fPIC", f"-I{kernels.FOLDER}"]
    subprocess.run(["cc", *flags, "-o", path, "-xc", "-"], input=LOOPS, text=True, check=True)
    library = ctypes.CDLL(path)

    def run(function, job, shape):
        fields, output = np.array(job, np.int64), np.empty(shape, np.uint8)
        getattr(library, function)(fields.ctypes, output.ctypes, output.size)
        return output

    return run


def staged_input(header, frame, roi, spec):
    staging = np.empty(staging_size(frame), np.uint8)
    job, used = stage(frame, roi, spec, staging, staging.ctypes.data)
    staging[used:] = 77  # these bytes are never uploaded
    return header("preprocess", job, (spec.height, spec.width, 3))


def random_case(rng):
    height, width = rng.integers(2, rng.choice([12, 300, 1300]), 2).tolist()
    left, right = sorted(rng.choice(width + 1, 2, replace=False).tolist())
    top, bottom = sorted(rng.choice(height + 1, 2, replace=False).tolist())
    spec = InputSpec(*rng.choice([1, 7, 96, 128, 256, 300], 2).tolist(), "linear")
    return rng.integers(0, 256, (height, width, 3), np.uint8), Rectangle(left, top, right, bottom), spec


def as_device_frame(pixels, *layout):
    return frame_from_view(StridedMemoryView.from_dlpack(pixels, stream_ptr=-1), *layout)


@pytest.mark.parametrize(("height", "width"), [(1024, 1280), (512, 640), (256, 320), (1080, 1920), (2160, 3840)])
def test_common_sizes_give_pythons_bytes(header, height, width):
    frame = frame_from_array(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8), "bgr")
    expected, roi = preprocess(frame, SPEC)
    assert (staged_input(header, frame, roi, SPEC) == expected).all()


def test_any_size_rectangle_and_layout_gives_pythons_bytes(header):
    rng = np.random.default_rng(0)
    for number in range(150):
        pixels, roi, spec = random_case(rng)
        pixels = [pixels, pixels[::-1, :, ::-1], np.asfortranarray(pixels)][number % 3]
        frame = frame_from_array(pixels, pixel_format := ("rgb", "bgr")[number % 2])
        expected, _ = preprocess(frame, spec, roi)
        assert (staged_input(header, frame, roi, spec) == expected).all()
        in_place = device_job(as_device_frame(pixels, pixel_format), roi, spec)
        assert (header("preprocess", in_place, expected.shape) == expected).all()


@pytest.mark.parametrize("matrix", ["bt601", "bt709", "bt2020"])
@pytest.mark.parametrize("full_range", [False, True])
def test_yuv_gives_pythons_bytes(header, matrix, full_range):
    rng = np.random.default_rng(1)
    for _ in range(20):
        pixels, roi, spec = random_case(rng)
        frame = YuvFrame((pixels[..., 0], pixels[::2, ::2, 1], pixels[::2, ::2, 2]), matrix, full_range)
        assert (staged_input(header, frame, roi, spec) == preprocess(frame, spec, roi)[0]).all()


@pytest.mark.parametrize("pixel_format", ["rgba", "bgra", *YUV_FORMATS])
def test_capture_formats_give_pythons_bytes_from_the_host_and_in_place(header, pixel_format):
    rng = np.random.default_rng(4)
    for number in range(16):
        pixels, roi, spec = random_case(rng)
        height, width = ((side + 1) // 2 * 2 for side in pixels.shape[:2])
        channels = 4 if pixel_format in PIXEL_FORMATS else 2
        shape = (height * 3 // 2, width) if pixel_format == "nv12" else (height, width, channels)
        padded = rng.integers(0, 256, (shape[0], width + 6, *shape[2:]), np.uint8)[:, :width]
        pixels = [padded.copy(), padded, padded[::-1], np.asfortranarray(padded)][number % 4]
        layout = (pixel_format, "bt709", bool(number % 3))
        expected, _ = preprocess(frame := host_frame(pixels, *layout), spec, roi)
        assert (staged_input(header, frame, roi, spec) == expected).all()
        in_place = device_job(as_device_frame(pixels, *layout), roi, spec)
        assert (header("preprocess", in_place, expected.shape) == expected).all()


def test_antialias_is_within_a_grey_level_of_pillow(header):
    rng = np.random.default_rng(2)
    for _ in range(30):
        pixels, roi, spec = random_case(rng)
        frame, spec = frame_from_array(pixels, "rgb"), replace(spec, filter="antialias")
        difference = staged_input(header, frame, roi, spec).astype(int) - preprocess(frame, spec, roi)[0]
        assert np.abs(difference).max() <= 1


@pytest.mark.parametrize("layout", [("bgr", None, None), ("uyvy", "bt709", False)])
def test_borders_are_the_same_from_the_kernels_peaks(header, layout):
    rng, cropped = np.random.default_rng(3), 0
    for _ in range(40):
        margins = [*rng.choice([0, 4, 30, 90], (2, 2)), (0, 0)]
        pixels = np.pad(CLIP.draw(0)[0] // rng.choice([1, 4, 12]).astype(np.uint8), margins)
        pixels += rng.integers(0, rng.integers(1, 25), pixels.shape, np.uint8) * (pixels < 200)
        height, width = pixels.shape[:2]
        pixels = pixels if layout[0] == "bgr" else pixels[..., 1::-1] // 8 * 7 + 16
        frame = as_device_frame(pixels, *layout)
        roi = device_roi(frame, header("peaks", peaks_job(frame, SPEC), height + width))
        assert roi == find_roi(host_frame(pixels, *layout))
        cropped += roi != (0, 0, width, height)
    assert cropped > 20


@pytest.mark.parametrize(
    ("pixels", "layout", "words"),
    [
        (np.zeros((4, 4, 3), np.float32), ["rgb"], "float32"),
        (np.zeros((6, 4), np.float32), ["nv12", "bt709", False], "float32"),
        (np.zeros((6, 4), np.uint8), ["nv12"], "needs matrix"),
        (np.zeros((4, 3, 2), np.uint8), ["uyvy", "bt709", False], "even width"),
        (np.zeros((0, 4, 2), np.uint8), ["uyvy", "bt709", False], "shape"),
    ],
)
def test_a_shared_frame_is_checked_like_any_other(pixels, layout, words):
    with pytest.raises(VqlaError, match=words):
        as_device_frame(pixels, *layout)


@pytest.mark.parametrize("target", ["sm_75", "sm_90", "sm_120"])
def test_nvrtc_compiles_the_kernels(target):
    code = kernels.compile_kernels(target)
    assert code.startswith(b"\x7fELF") and b".text.preprocess" in code and b".text.line_peaks" in code
