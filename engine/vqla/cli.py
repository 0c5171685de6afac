"""The `vqla` command. Each module of `vqla.commands` adds one subcommand."""

import pkgutil
import signal
from importlib import import_module
from importlib.metadata import version

from vqla import commands
from vqla.errors import ArgumentParser, run_command


def main(argv: list[str] | None = None) -> None:
    parser = ArgumentParser(prog="vqla", description="Answer questions about surgical video, with a box for each.")
    parser.add_argument("--version", action="version", version=version("vqla"))
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    for found in pkgutil.iter_modules(commands.__path__):
        command = import_module(f"{commands.__name__}.{found.name}")
        own_parser = subcommands.add_parser(found.name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(own_parser)
        own_parser.set_defaults(run=command.run)
    args = parser.parse_args(argv)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # outputs are closed as after Ctrl-C
    run_command("vqla", lambda: args.run(args))
