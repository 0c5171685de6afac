"""Stream a drawn clip through a tiny model."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from vqla.cli.interrupts import DeferredInterrupt
from vqla.cli.options import add_overwrite, format_result
from vqla.engine import Engine
from vqla.model import bundled
from vqla.model.results import Result
from vqla.tracking.video_session import VideoSession


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, default=Path("demo.mp4"), metavar="VIDEO")
    add_overwrite(parser)


def run(args: Namespace) -> None:
    from vqla.apps.stream import Destinations, StreamPipeline
    from vqla.imaging.drawings import Clip
    from vqla.video.blanking import Privacy

    destinations = Destinations(
        video=args.output, caption="A drawing, not real surgery", privacy=Privacy(keep_all=True)
    )
    destinations.check([], args.overwrite)
    engine = Engine(bundled.DEMO_MODEL)
    print("This clip is drawn, not real surgery, and its tiny model knows only such drawings.")
    stream = StreamPipeline(VideoSession(engine.session()), destinations)
    results: list[Result] = []
    stream.on_written = lambda answered: results.append(answered.result)
    with DeferredInterrupt(stream.stop):
        stream.frames(clip := Clip(), clip.rate, clip.frame_count)
    print(f"\nAnswers for the last frame:\n{format_result(results[-1], engine)}\n")
    print(f"Drew, answered and encoded {stream.summary} with {engine.backend}. Play {args.output} to watch.")
    print("\nFor a real recording (--model is robotic or laparoscopic):")
    print("  vqla stream operation.mp4 --model laparoscopic --output answers.mp4 --jsonl answers.jsonl")
