"""The `vqla-data suggest` command."""

import argparse
import tempfile
from pathlib import Path

from vqla.cli.options import add_model
from vqla.cli.running import ArgumentParser, run_command
from vqla.errors import VqlaError

MOST_FRAMES = 5000


def main(argv: list[str]) -> None:
    parser = ArgumentParser(prog="vqla-data suggest", description="Pick frames to correct, with the model's boxes.")
    parser.add_argument("recordings", nargs="+", type=Path, metavar="RECORDING", help="a file, or a folder of them")
    add_model(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER", help="a new or empty one")
    parser.add_argument("--frames", type=int, default=50, metavar="N", help="default: 50")
    args = parser.parse_args(argv)
    run_command(parser.prog, lambda: _suggest(args))


def _suggest(args: argparse.Namespace) -> None:
    from vqla import Engine
    from vqla.apps.summarize.summarizer import find_recordings
    from vqla_training.suggest import suggest

    if not 1 <= args.frames <= MOST_FRAMES:
        raise VqlaError(f"--frames is {args.frames}; it must be from 1 to {MOST_FRAMES}")
    if (folder := args.output.resolve()).exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise VqlaError(f"{args.output}: is not empty, and may hold corrections; choose a new folder")
    recordings, engine = find_recordings(args.recordings).recordings, Engine(args.model)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as scratch:
        count = suggest(recordings, engine, args.frames, Path(scratch))
        for part in Path(scratch).iterdir():
            part.rename(folder / part.name)
    print(f"Wrote {count} frames to {args.output}. Correct their boxes, and then train on the export:")
    print(f"  vqla-train EXPORT --start-from {args.model}")
