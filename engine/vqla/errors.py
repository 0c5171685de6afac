"""The product's own errors, and how a command reports them."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Callable
from typing import NoReturn


class VqlaError(Exception):
    """A failure that the user can mend. The message names the cause and the way out."""


class QuestionError(VqlaError):
    """Typed text that is not one of the model's questions."""


class BackendError(VqlaError):
    """No back end that was tried could run the model. `reasons` says why, for each."""

    def __init__(self, model: object, reasons: dict[str, str], way_out: str = "see `vqla info`") -> None:
        listed = "; ".join(f"{name}: {reason}" for name, reason in reasons.items())
        super().__init__(f"{model}: cannot be run ({listed}); {way_out}")
        self.reasons = reasons


class ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see `{self.prog} --help`\n")


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def run_command(program: str, command: Callable[[], None]) -> None:
    """Run a command so that a failure is one line on standard error and a non-zero exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may not fit the terminal's encoding
    logger = logging.getLogger("vqla")
    logger.setLevel(logging.INFO)
    logger.addHandler(logging.StreamHandler())
    try:
        command()
        sys.stdout.flush()
    except KeyboardInterrupt:
        print(f"{program}: interrupted before the end", file=sys.stderr)
        sys.exit(130)
    except BrokenPipeError:
        # Python flushes standard output once more as it exits, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except ModuleNotFoundError as error:
        sys.exit(f"{program}: {error.name} is not installed; run `pip install '.[train]'` in vqla's folder")
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else first_line(error)
        sys.exit(f"{program}: {cause}")
    except VqlaError as error:
        sys.exit(f"{program}: {' '.join(str(error).splitlines())}")
