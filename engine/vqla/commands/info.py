"""List the back ends, and why each is or is not usable."""

from argparse import ArgumentParser, Namespace

from vqla.info import describe_backends


def add_arguments(parser: ArgumentParser) -> None:
    """It takes none."""


def run(args: Namespace) -> None:
    for line in describe_backends():
        print(line, flush=True)
