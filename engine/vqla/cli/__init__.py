"""The `vqla` command.

Each command's module has `add_arguments(parser)` and `run(args)`, and its docstring is its help. All are imported at
every start, so they import what is slow to load inside `run`.
"""

import signal
from importlib import import_module
from importlib.metadata import version

from vqla.cli.running import ArgumentParser, run_command

COMMANDS = ("ask", "demo", "igtl", "info", "questions", "serve", "stream", "summarize")


def main(argv: list[str] | None = None) -> None:
    parser = ArgumentParser(prog="vqla", description="Answer questions about surgical video, with a box for each.")
    parser.add_argument("--version", action="version", version=version("vqla"))
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        command = import_module(f"{__name__}.{name}")
        own_parser = subcommands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(own_parser)
        own_parser.set_defaults(run=command.run)
    args = parser.parse_args(argv)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # outputs are closed as after Ctrl-C
    run_command("vqla", lambda: args.run(args))
