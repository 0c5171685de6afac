"""Answer about still images."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from vqla._util.files import check_input
from vqla.apps.pool import SessionPool
from vqla.cli.options import add_engine, add_questions, format_result, open_engine, open_session
from vqla.imaging.images import read_image


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", type=Path, metavar="IMAGE")
    add_engine(parser)
    add_questions(parser)
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each image")


def run(args: Namespace) -> None:
    for path in args.images:
        check_input(path)
    engine = open_engine(args)
    pool = SessionPool.for_frames(engine, open_session(engine, args), len(args.images))
    with closing(pool.map(lambda session, path: session.answer(read_image(path)), args.images)) as results:
        for number, result in enumerate(results):
            print(
                result.to_json(number, None) if args.json else f"{args.images[number]}\n{format_result(result, engine)}"
            )
    print(f"Answered with {engine.backend}.", file=sys.stderr)
