"""A drawn operation whose timeline is known, for the tests of `summarize` and `serve`."""

from functools import cache

import av
import numpy as np

from support import CLIP
from support.videos import write_video

RATE = 15
LENGTH_S = 14
BLACK_S = (2, 4)
# The hand with the scissors leaves at about 4.6 s, and comes back with a hook from about 6.4 s to 10.1 s.


@cache
def drawn(number):
    """A frame, and the box of each tool."""
    image, boxes = CLIP.draw(2 * number)
    return (np.zeros_like(image), {}) if BLACK_S[0] <= number / RATE < BLACK_S[1] else (image, boxes)


def write_operation(path, seconds=LENGTH_S, codec="libx264", start_s=0):
    """With a key frame every second."""
    with av.open(str(path), "w") as container:
        options = {"preset": "ultrafast", "crf": "18", "bf": "2"} if codec == "libx264" else {"b": "3M"}
        stream = container.add_stream(codec, RATE, options | {"g": str(RATE)})
        stream.codec_context.height, stream.codec_context.width = drawn(0)[0].shape[:2]
        for number in range(seconds * RATE):
            frame = av.VideoFrame.from_ndarray(drawn(number)[0], "rgb24")
            frame.pts = start_s * RATE + number
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def write_paused(path):
    """Two seconds, no frames for twenty, and two more."""
    numbers = range(4 * RATE, 8 * RATE)
    times = [index / RATE + 20 * (index >= 2 * RATE) for index in range(len(numbers))]
    return write_video(path, (drawn(number)[0] for number in numbers), times)


def damaged(source, path, start_s, end_s):
    """A copy of an MP4 file with zeros for the frames of that time."""
    data = bytearray(source.read_bytes())
    with av.open(str(source)) as container:
        for packet in container.demux(video=0):
            if packet.size and start_s <= packet.pts * packet.time_base < end_s:
                data[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    path.write_bytes(data)
    return path
