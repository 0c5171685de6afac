"""What the tests of streaming share."""

import time

from support import read_jsonl
from support.videos import decode
from vqla import VideoSession
from vqla.apps.stream import Destinations, StreamPipeline
from vqla.video import open_source
from vqla.video.blanking import Privacy

GRASPER = ("--model", "drawings", "-q", "where is the grasper")


def stream_file(engine, source, folder, stereo=None, **options):
    """The lines and the video's frames."""
    destinations = Destinations(folder / "out.jsonl", folder / "out.mp4", privacy=Privacy(**options))
    with open_source(source) as reader:
        StreamPipeline(VideoSession(engine.session("where is the grasper"), stereo=stereo), destinations).recording(
            reader
        )
    return read_jsonl(folder / "out.jsonl"), decode(folder / "out.mp4")


def wait_until(condition, limit_s=60):
    deadline = time.monotonic() + limit_s
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)
    return found
