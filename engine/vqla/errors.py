"""The product's own errors, and how a command reports them."""

import argparse
import io
import logging
import os
import re
import sys
from collections.abc import Callable
from typing import NoReturn

INTERRUPTED = 130  # the exit status after Ctrl-C or SIGTERM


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
        self.exit(2, f"{self.prog}: {without_secrets(message)}; see `{self.prog} --help`\n")


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def address_without_secrets(address: str) -> str:
    """Its scheme, host and port. Passwords also turn up in paths and options."""
    scheme, _, rest = address.partition(":")
    login, _, rest = rest.lstrip("/").rpartition("@")
    host = re.split(r"[/?#&;]", rest)[0]
    # The last @ may be within an option's or a path's password, and a mistyped address may have lost its @.
    plain = not re.search(r"[?=]", login) and re.fullmatch(r"(\[[\w:.%]*\]|[\w.-]*)(:[0-9]{1,5})?", host)
    return f"{scheme}://{host if plain else '...'}"


def without_secrets(text: str) -> str:
    """For messages that may repeat an address that was typed in the wrong place."""
    address = r"\b[a-zA-Z][a-zA-Z0-9+]+:/\S*[@?=]\S*[^\s:;,'\"]"
    return re.sub(address, lambda found: address_without_secrets(found[0]), text)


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
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        # Python flushes standard output once more as it exits, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except ModuleNotFoundError as error:
        sys.exit(f"{program}: {error.name} is not installed; run `pip install '.[train]'` in vqla's folder")
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else first_line(error)
        sys.exit(f"{program}: {without_secrets(cause)}")
    except VqlaError as error:
        sys.exit(f"{program}: {without_secrets(' '.join(str(error).splitlines()))}")
