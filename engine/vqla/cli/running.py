"""How every command reports a failure, and with which exit status."""

import argparse
import io
import logging
import os
import re
import sys
from collections.abc import Callable
from typing import NoReturn

from vqla._util.text import first_line, without_secrets
from vqla.cli.interrupts import repeat_swallowed_interrupt
from vqla.errors import VqlaError

INTERRUPTED = 130  # the exit status after Ctrl-C or SIGTERM
OUT_OF_MEMORY = "ran out of memory; close other programs, or use fewer threads or jobs, or a smaller batch"


class ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {without_secrets(message)}; see `{self.prog} --help`\n")


def run_command(program: str, command: Callable[[], None]) -> None:
    """Run a command so that a failure is one line on standard error and a non-zero exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may not fit the terminal's encoding
    logger = logging.getLogger("vqla")
    logger.setLevel(logging.INFO)
    logger.addHandler(logging.StreamHandler())
    sys.unraisablehook = repeat_swallowed_interrupt
    try:
        command()
        sys.stdout.flush()
    except KeyboardInterrupt:
        print(f"{program}: interrupted before the end", file=sys.stderr)
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        # Python flushes standard output once more as it exits, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except MemoryError:
        sys.exit(f"{program}: {OUT_OF_MEMORY}")
    except ModuleNotFoundError as error:
        sys.exit(f"{program}: {error.name} is not installed; run `pip install '.[train]'` in vqla's folder")
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else first_line(error)
        sys.exit(f"{program}: {without_secrets(cause)}")
    except VqlaError as error:
        sys.exit(f"{program}: {without_secrets(' '.join(str(error).splitlines()))}")
    except Exception as error:  # OpenCV, PyTorch and the runtimes each have their own type for it
        if not re.search(
            "out of memory|allocat(e|ion) |bad_alloc|insufficient memory|start new thread", str(error), re.I
        ):
            raise
        sys.exit(f"{program}: {OUT_OF_MEMORY}")
