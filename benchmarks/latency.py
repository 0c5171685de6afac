"""How long users wait: for a live frame's answer, for `Handover.submit`, and for `vqla ask` to start."""

import json
import subprocess
import sys
import tempfile
import time
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np
from PIL import Image

from vqla import Engine, Handover, Session, VideoSession
from vqla.apps.stream import Destinations, StreamPipeline
from vqla.cli.running import ArgumentParser, run_command
from vqla.imaging.drawings import Clip
from vqla.video import LiveSource, VideoReader
from vqla.video.live.feeds import Frames, Replay

WIDTH, HEIGHT, RATE = 1920, 1080, 60
QUESTIONS = 6


def main() -> None:
    parser = ArgumentParser(prog="latency.py", description=__doc__)
    parser.add_argument("--recording", type=Path, help="its frames are scaled to 1080p (default: a drawn clip)")
    parser.add_argument("--model", default="laparoscopic")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()

    def command() -> None:
        engine, count = Engine(args.model), round(args.seconds * RATE)
        session = engine.session(question.text for question in engine.questions[:QUESTIONS])
        images = frames_of(args.recording, min(count, 30))
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            rows = {
                "decoded frame to its line": live(session, encoded(images, count, folder / "live.mp4"), folder),
                "submit, RGB": submit(session, images, count),
                "vqla ask": ask(args.model, images[0], folder, runs=max(1, round(args.seconds))),
            }
        table = (f"{name:26}" + "".join(f"  {key} {it:.4g}" for key, it in row.items()) for name, row in rows.items())
        print(json.dumps(rows, indent=2) if args.json else "\n".join(table))

    run_command(parser.prog, command)


def frames_of(recording: Path | None, count: int) -> list[np.ndarray]:
    if recording is None:
        clip = Clip(width=WIDTH, height=HEIGHT)
        return [clip.draw(number)[0] for number in range(count)]
    with av.open(str(recording)) as container:
        frames = islice(container.decode(video=0), count)
        return [frame.to_ndarray(width=WIDTH, height=HEIGHT, format="rgb24") for frame in frames]


def encoded(images: list[np.ndarray], count: int, path: Path) -> Path:
    """As a live encoder sends it: 12 Mbit/s, a key frame each second, and no reordering."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", RATE, {"preset": "superfast", "bf": "0", "g": str(RATE), "b": "12M"})
        stream.codec_context.width, stream.codec_context.height = WIDTH, HEIGHT
        frames = [av.VideoFrame.from_ndarray(image, "rgb24").reformat(format="yuv420p") for image in images]
        for number, frame in enumerate(islice(cycle(frames + frames[::-1]), count)):
            frame.pts, frame.time_base = number, Fraction(1, RATE)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def live(session: Session, path: Path, folder: Path) -> dict[str, float]:
    """Through all that `vqla stream --realtime` runs, with the next frame being decoded meanwhile."""
    decoded: list[float] = []
    waits: list[float] = []

    class TimedReplay(Replay):
        def frames(self) -> Frames:
            for timed in super().frames():
                decoded.append(time.perf_counter())
                yield timed

    stream = StreamPipeline(VideoSession(session), Destinations(folder / "live.jsonl"))
    stream.on_written = lambda answered: waits.append(time.perf_counter() - decoded[answered.frame])
    stream.live(LiveSource(TimedReplay(VideoReader(path, threads=1))))
    return spread(waits) | {"dropped": stream.dropped}


def submit(session: Session, images: list[np.ndarray], count: int) -> dict[str, float]:
    """A render loop at 60 Hz, while the hand-over answers."""
    waits, origin = [], time.perf_counter()
    with Handover(session) as handover:
        for number, image in enumerate(islice(cycle(images), count)):
            time.sleep(max(0, origin + number / RATE - time.perf_counter()))
            started = time.perf_counter()
            handover.submit(image, pixel_format="rgb")
            waits.append(time.perf_counter() - started)
        handover.wait()
    return spread(waits) | {"dropped": handover.dropped}


def ask(model: str, image: np.ndarray, folder: Path, runs: int) -> dict[str, float]:
    """The whole process, for a PNG and all of the model's questions."""
    Image.fromarray(image).save(path := folder / "frame.png")
    waits = []
    for _ in range(runs):
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "vqla", "ask", path, "--model", model], capture_output=True, check=True)
        waits.append(time.perf_counter() - started)
    return spread(waits)


def spread(waits: list[float]) -> dict[str, float]:
    median, p99, most = 1000 * np.percentile(waits, [50, 99, 100])
    return {"count": len(waits), "median_ms": median, "p99_ms": p99, "most_ms": most}


if __name__ == "__main__":
    main()
