"""Study a recording or a live source on a page in your browser."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing
from importlib.util import find_spec

from vqla.cli.options import add_engine, add_track, add_video_options, open_engine
from vqla.errors import VqlaError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "sources", nargs="*", metavar="SOURCE", help="a recording, a folder of them, or what `vqla stream` takes"
    )
    add_engine(parser)
    parser.add_argument(
        "-q", "--question", action="append", default=[], metavar="TEXT", help="one to start with; may be repeated"
    )
    add_video_options(parser)
    add_track(parser)
    parser.add_argument("--realtime", action="store_true", help="show a file as if it were live")
    parser.add_argument("--port", type=int, default=0, metavar="N", help="on 127.0.0.1 (default: any that is free)")


def run(args: Namespace) -> None:
    if not find_spec("aiohttp"):
        raise VqlaError("the replay page needs aiohttp; run `pip install '.[serve]'` in vqla's folder")
    from vqla.apps.serve.library import Library
    from vqla.apps.serve.server import listen, serve

    def announce(address: str) -> None:
        print("Open this address in a browser. Ctrl-C stops the server.", file=sys.stderr)
        print(address, flush=True)

    with (
        listen(args.port) as listener,
        closing(Library(open_engine(args), args.question, args.smooth, args.stereo, args.tools, args.track)) as library,
    ):
        for text in args.sources:
            library.add(text, args.realtime)
        serve(library, listener, announce)
