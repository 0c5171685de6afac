"""Answer about still images."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from vqla.commands import add_engine, add_questions, format_result, open_engine
from vqla.files import check_input
from vqla.images import read_image
from vqla.pipeline import read_ahead


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", type=Path, metavar="IMAGE")
    add_engine(parser)
    add_questions(parser)
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each image")


def run(args: Namespace) -> None:
    for path in args.images:
        check_input(path)
    with read_ahead(map(read_image, args.images)) as frames:  # the first are read while the model loads
        engine = open_engine(args)
        session = engine.session(args.question)
        for number, frame in enumerate(frames):
            result = session.answer(frame)
            print(result.to_json(number, None) if args.json else f"{args.images[number]}\n{format_result(result)}")
    print(f"Answered with {engine.backend}.", file=sys.stderr)
