"""What several test files need."""

import json
import subprocess
import sysconfig
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from vqla.drawings import Clip
from vqla_training.checkpoint import Checkpoint
from vqla_training.data.questions import taught_questions
from vqla_training.models import ARCHITECTURES
from vqla_training.tokens import tokenize

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
CLIP = Clip(width=480, height=360)


def command(name, *args):
    return [str(Path(sysconfig.get_path("scripts"), name)), *map(str, args)]


def run(name, *args, **options):
    """Run an installed command that must succeed."""
    done = subprocess.run(command(name, *args), capture_output=True, text=True, timeout=400, **options)
    assert done.returncode == 0, done.stderr
    return done


def refused(name, *args, **options):
    """The single line with which a command fails."""
    done = subprocess.run(command(name, *args), capture_output=True, text=True, timeout=120, **options)
    assert done.returncode != 0
    assert len(done.stderr.splitlines()) == 1, done.stderr
    return done.stderr


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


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


def tiny_checkpoint(architecture, dataset):
    questions = taught_questions(dataset)
    text = tokenize([question.text for question in questions])
    return Checkpoint.untrained(architecture, ARCHITECTURES[architecture].presets["tiny"], questions, text, False)
