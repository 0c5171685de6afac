"""Video files for tests."""

from fractions import Fraction

import av
import numpy as np

from support import CLIP

CODEC_OPTIONS = {
    "libx264": {"preset": "ultrafast", "crf": "15"},
    "libx265": {"preset": "ultrafast", "crf": "15", "x265-params": "log-level=none"},
    "mpeg2video": {"qmax": "3"},
    "mjpeg": {"qmax": "3"},
}


def write_video(
    path, images, times=None, codec="libx264", pixel_format="yuv420p", configure=None, tuning=(), colour=None, **options
):
    """Encode with PyAV alone, so that the product's writer is not on both sides of a test.

    `colour` is a matrix and a range, by FFmpeg's names.
    """
    with av.open(str(path), "w", **options) as container:
        stream = container.add_stream(codec, 30, CODEC_OPTIONS.get(codec, {}) | dict(tuning))
        stream.codec_context.pix_fmt = pixel_format
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        for number, image in enumerate(images):
            if number == 0:
                stream.codec_context.height, stream.codec_context.width = image.shape[:2]
                if configure:
                    configure(stream)
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            if colour:
                frame = frame.reformat(format=pixel_format, dst_colorspace=colour[0], dst_color_range=colour[1])
                if number == 0:
                    stream.codec_context.colorspace = {"ITU709": 1, "ITU601": 6}[colour[0]]
                    stream.codec_context.color_range = frame.color_range
            if times:
                frame.pts, frame.time_base = round(times[number] * 1000), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def write_clip(path, frames, **options):
    return write_video(path, (CLIP.draw(number)[0] for number in range(frames)), **options)


def numbered(number):
    """A small image that shows its number in ten stripes, over moving texture that keeps the encoder busy."""
    image = np.random.default_rng(number).integers(60, 200, (12, 20, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    image[:16] = np.repeat([235 if number >> bit & 1 else 40 for bit in range(10)], 16)[:, None]
    return image


def number_of(frame):
    return sum(1 << bit for bit in range(10) if frame.planes[0][4:12, 16 * bit + 8].mean() > 128)


def decode(path):
    with av.open(str(path)) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]
