"""Stream a drawn clip through a tiny model."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from vqla import bundled
from vqla.commands import add_overwrite, format_result
from vqla.engine import Engine
from vqla.results import Result
from vqla.video_session import VideoSession


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, default=Path("demo.mp4"), metavar="VIDEO")
    add_overwrite(parser)


def run(args: Namespace) -> None:
    from vqla.drawings import Clip
    from vqla.stream import Destinations, Stream

    destinations = Destinations(video=args.output, caption="A drawing, not real surgery")
    destinations.check([], args.overwrite)
    engine = Engine(bundled.DEMO_MODEL)
    print("This clip is drawn, not real surgery, and its tiny model knows only such drawings.")
    stream = Stream(VideoSession(engine.session()), destinations)
    results: list[Result] = []
    stream.on_written = lambda answered: results.append(answered.result)
    stream.drawing(Clip())
    print(f"\nAnswers for the last frame:\n{format_result(results[-1])}\n")
    print(f"Drew, answered and encoded {stream.summary} with {engine.backend}. Play {args.output} to watch.")
    print("\nFor a real recording (--model is robotic or laparoscopic):")
    print("  vqla stream operation.mp4 --model laparoscopic --output answers.mp4 --jsonl answers.jsonl")
