"""The options that `vqla-train` and `vqla-experiments` share."""

import argparse
import tomllib
from pathlib import Path
from typing import Any

SETTINGS = ("model", "preset", "epochs", "batch_size", "learning_rate", "seed", "precision")


def add_training_options(parser: argparse.ArgumentParser) -> Any:
    """Returns the group of those that change settings."""
    parser.add_argument("--tokenizer", type=Path, help="a BERT tokenizer's folder (default: the questions' words)")
    parser.add_argument("--workers", type=int, default=0, help="processes that prepare batches; use some on a GPU")
    group = parser.add_argument_group("settings, which override the recipe's")
    group.add_argument("--preset", help="full (default), compact or tiny")
    group.add_argument("--epochs", type=int)
    group.add_argument("--batch-size", type=int, help="for each process")
    group.add_argument("--learning-rate", type=float)
    group.add_argument("--seed", type=int)
    group.add_argument("--precision", help="mixed precision: no (default), bf16 or fp16")
    group.add_argument(
        "--set", type=_change, action="append", default=[], metavar="NAME=VALUE", help="a change to the preset"
    )
    return group


def changed_settings(args: argparse.Namespace) -> dict[str, Any]:
    given = {name: value for name in SETTINGS if (value := getattr(args, name, None)) is not None}
    return given | {"config": dict(args.set)}


def _change(text: str) -> tuple[str, Any]:
    name, equals, value = map(str.strip, text.partition("="))
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not like fusion=aff")
    try:
        return name, tomllib.loads(f"value = {value.lower()}")["value"]
    except tomllib.TOMLDecodeError:  # a name, which needs no quotes here
        return name, value
