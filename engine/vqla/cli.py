"""The `vqla` command."""

import argparse
import signal
import sys
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from vqla import bundled
from vqla.drawings import Clip
from vqla.engine import Engine
from vqla.errors import ArgumentParser, run_command
from vqla.files import check_input
from vqla.images import read_image
from vqla.info import describe_backends
from vqla.model_file import ModelFile
from vqla.pipeline import read_ahead
from vqla.results import Result
from vqla.stream import STANDARD_OUTPUT, Destinations, stream
from vqla.video import VideoReader


def main(argv: list[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # outputs are closed as after Ctrl-C
    run_command("vqla", lambda: args.command(args))


def _parser() -> ArgumentParser:
    model = ArgumentParser(add_help=False)
    model.add_argument("-m", "--model", required=True, metavar="M", help="robotic, laparoscopic or a model file")
    asking = ArgumentParser(add_help=False, parents=[model])
    asking.add_argument(
        "-q",
        "--question",
        action="append",
        metavar="TEXT",
        help="may be repeated (default: all of the model's)",
    )
    asking.add_argument("--backend", metavar="NAME", help="one that `vqla info` lists (default: the fastest)")
    asking.add_argument("--threads", type=int, metavar="N", help="the most cores that inference may use")
    writing = ArgumentParser(add_help=False)
    writing.add_argument("--overwrite", action="store_true", help="replace existing outputs")

    parser = ArgumentParser(prog="vqla", description="Answer questions about surgical video, with a box for each.")
    parser.add_argument("--version", action="version", version=version("vqla"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    demo = commands.add_parser("demo", parents=[writing], help="stream a drawn clip through a tiny model")
    demo.add_argument("-o", "--output", type=Path, default=Path("demo.mp4"), metavar="VIDEO")
    demo.set_defaults(command=_demo)

    questions = commands.add_parser("questions", parents=[model], help="list a model's questions and answers")
    questions.set_defaults(command=_questions)

    info = commands.add_parser("info", help="list the back ends, and why each is or is not usable")
    info.set_defaults(command=_info)

    ask = commands.add_parser("ask", parents=[asking], help="answer about still images")
    ask.add_argument("images", nargs="+", type=Path, metavar="IMAGE")
    ask.add_argument("--json", action="store_true", help="print a line of JSON for each image")
    ask.set_defaults(command=_ask)

    video = commands.add_parser("stream", parents=[asking, writing], help="answer about every frame of a video")
    video.add_argument("source", type=Path, metavar="SOURCE")
    video.add_argument("--jsonl", type=Path, metavar="FILE", help="a line for each frame; - is standard output")
    video.add_argument("-o", "--output", type=Path, metavar="VIDEO", help="H.264 with the answers drawn on it")
    video.set_defaults(command=_stream)
    return parser


def _demo(args: argparse.Namespace) -> None:
    destinations = Destinations(video=args.output, caption="A drawing, not real surgery")
    destinations.check([], args.overwrite)
    engine = Engine(bundled.DEMO_MODEL)
    print("This clip is drawn, not real surgery, and its tiny model knows only such drawings.")
    summary = stream(Clip(), engine.session(), destinations)
    print(f"\nAnswers for the last frame:\n{_table(summary.last)}\n")
    print(f"Drew, answered and encoded {summary} with {engine.backend}. Play {args.output} to watch.")
    print("\nFor a real recording (--model is robotic or laparoscopic):")
    print("  vqla stream operation.mp4 --model laparoscopic --output answers.mp4 --jsonl answers.jsonl")


def _questions(args: argparse.Namespace) -> None:
    for question in ModelFile.read(bundled.resolve(args.model, bundled.INT8)).description.questions:
        print(f"{question.text}\n    {', '.join(question.answers)}")


def _info(args: argparse.Namespace) -> None:
    for line in describe_backends():
        print(line, flush=True)


def _ask(args: argparse.Namespace) -> None:
    for path in args.images:
        check_input(path)
    engine = Engine(args.model, backend=args.backend, threads=args.threads)
    session = engine.session(args.question)
    with read_ahead(map(read_image, args.images)) as frames:
        for number, frame in enumerate(frames):
            result = session.answer(frame)
            print(result.to_json(number, None) if args.json else f"{args.images[number]}\n{_table(result)}")
    print(f"Answered with {engine.backend}.", file=sys.stderr)


def _stream(args: argparse.Namespace) -> None:
    destinations = Destinations(args.jsonl or (None if args.output else STANDARD_OUTPUT), args.output)
    with closing(VideoReader(args.source)) as source:
        destinations.check([args.source, bundled.resolve(args.model, bundled.INT8)], args.overwrite)
        engine = Engine(args.model, backend=args.backend, threads=args.threads)
        summary = stream(source, engine.session(args.question), destinations)
    print(f"Answered {summary} with {engine.backend}.", file=sys.stderr)


def _table(result: Result) -> str:
    if result.status != "ok":
        return f"  {result.status}: there is nothing to answer about"
    question_width = max(len(answer.question) for answer in result.answers)
    answer_width = max(len(answer.answer) for answer in result.answers)
    return "\n".join(
        f"  {answer.question:{question_width}}  {answer.answer:{answer_width}}  {answer.confidence:4.0%}"
        + (f"  box {[round(corner) for corner in answer.box_xyxy]}" if answer.box_xyxy else "")
        for answer in result.answers
    )
