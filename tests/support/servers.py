"""Runs `vqla serve` for a test."""

import subprocess
from contextlib import contextmanager
from typing import NamedTuple

from support import command


class Server(NamedTuple):
    address: str
    process: subprocess.Popen


@contextmanager
def serving(*arguments, **options):
    """It must end cleanly when it is told to."""
    arguments = command("vqla", "serve", *arguments, "--model=drawings")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            address = process.stdout.readline().strip()
            assert address, process.stderr.read()
            yield Server(address, process)
            process.terminate()
            assert process.wait(30) == 0
            errors = process.stderr.read()
            assert "Traceback" not in errors, errors
        finally:
            process.kill()
