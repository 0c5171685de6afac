"""Answer the IMAGE messages of OpenIGTLink peers, such as 3D Slicer and PLUS."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from importlib.util import find_spec

from vqla.cli.options import add_engine, add_questions, add_video_options, open_engine, open_session
from vqla.errors import VqlaError

STANDARD_PORT = 18944


def add_arguments(parser: ArgumentParser) -> None:
    add_engine(parser)
    add_questions(parser)
    parser.add_argument("--host", help="listen on this address (default: 127.0.0.1, this computer only)")
    parser.add_argument("--port", type=port, help=f"listen on this port (default: {STANDARD_PORT}; 0 picks a free one)")
    parser.add_argument(
        "--connect",
        type=address,
        metavar="HOST:PORT",
        help="take frames from this server, and send it the answers; with --port, those who connect there get them",
    )
    parser.add_argument("--device", metavar="NAME", help="the image to answer about (default: the first in colour)")
    parser.add_argument("--bgr", action="store_true", help="the peer sends blue first, as OpenCV holds it")
    add_video_options(parser)


def port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"{text!r} is not a port, from 0 to 65535")
    return int(text)


def address(text: str) -> tuple[str, int]:
    host, _, number = text.rpartition(":")
    if not host:
        raise ArgumentTypeError(f"{text!r} is not HOST:PORT, such as localhost:{STANDARD_PORT}")
    return host.strip("[]"), port(number)


def run(args: Namespace) -> None:
    if not find_spec("pyigtl"):
        raise VqlaError("pyigtl is not installed; run `pip install '.[igtl]'` in vqla's folder")
    if args.connect and args.host and args.port is None:
        raise VqlaError("with --connect, nothing listens on --host unless --port is given too; add it")
    from vqla.apps.igtl.answering import Options
    from vqla.apps.igtl.server import Server

    server = Server(open_session(open_engine(args), args), Options(args.device, args.bgr, args.smooth, args.stereo))
    listen_at = (args.host or "127.0.0.1", STANDARD_PORT if args.port is None else args.port)
    server.run(None if args.connect and args.port is None else listen_at, args.connect)
