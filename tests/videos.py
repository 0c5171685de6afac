"""Video files for tests."""

from fractions import Fraction

import av
import numpy as np

from support import CLIP


def write_video(path, images, times=None, codec="libx264", pixel_format="yuv420p", configure=None, **options):
    """Encode with PyAV alone, so that the product's writer is not on both sides of a test."""
    with av.open(str(path), "w", **options) as container:
        stream = container.add_stream(codec, 30, {"preset": "ultrafast", "crf": "15"} if codec == "libx264" else {})
        stream.codec_context.pix_fmt = pixel_format
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        for number, image in enumerate(images):
            if number == 0:
                stream.codec_context.height, stream.codec_context.width = image.shape[:2]
                if configure:
                    configure(stream)
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            if times:
                frame.pts, frame.time_base = round(times[number] * 1000), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def write_clip(path, frames, **options):
    return write_video(path, (CLIP.draw(number)[0] for number in range(frames)), **options)


def decode(path):
    with av.open(str(path)) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]
