"""Answer about every frame of a video."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from vqla import bundled
from vqla.commands import add_engine, add_overwrite, add_questions, open_engine
from vqla.errors import VqlaError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="SOURCE")
    add_engine(parser)
    add_questions(parser)
    parser.add_argument("--jsonl", type=Path, metavar="FILE", help="a line for each frame; - is standard output")
    parser.add_argument("-o", "--output", type=Path, metavar="VIDEO", help="H.264 with the answers drawn on it")
    add_overwrite(parser)


def run(args: Namespace) -> None:
    from vqla.stream import STANDARD_OUTPUT, Destinations, stream
    from vqla.video import VideoReader

    destinations = Destinations(args.jsonl or (None if args.output else STANDARD_OUTPUT), args.output)
    with closing(VideoReader(args.source)) as source:
        destinations.check([args.source, bundled.resolve(args.model, bundled.INT8)], args.overwrite)
        engine = open_engine(args)
        summary = stream(source, engine.session(args.question), destinations)
    print(f"Answered {summary} with {engine.backend}.", file=sys.stderr)
    if source.damage and source.damage[-1].cut_off:
        raise VqlaError(f"{source.name}: {source.damage[-1]}; copy it again")
