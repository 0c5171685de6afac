"""The `vqla-data` command."""

import argparse
import sys
from pathlib import Path

from vqla._util.files import atomic_path, check_output
from vqla.cli.running import ArgumentParser, run_command
from vqla.errors import VqlaError
from vqla_training.cli import suggest


def main(argv: list[str] | None = None) -> None:
    argv = sys.argv[1:] if argv is None else argv
    if argv[:1] == ["suggest"]:
        return suggest.main(argv[1:])
    parser = ArgumentParser(
        prog="vqla-data",
        description="Summarise and check a data set, and draw some labels.",
        epilog="`vqla-data suggest` picks frames of recordings to label.",
    )
    parser.add_argument("data", type=Path, help="a folder of labelled frames; see docs/data.md")
    parser.add_argument("--samples", type=Path, metavar="IMAGE", help="draw 16 frames' labels, as PNG or JPEG")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing image")
    args = parser.parse_args(argv)
    run_command(parser.prog, lambda: _summarise(args))


def _summarise(args: argparse.Namespace) -> None:
    # Imported here so that --help is quick, and a missing extra is a one-line error.
    from vqla_training.data import check_dataset, read_labels
    from vqla_training.data.summary import check_images, describe, draw_samples

    dataset = read_labels(args.data)
    if args.samples:
        if args.samples.suffix.lower() not in (".png", ".jpg", ".jpeg"):
            raise VqlaError(f"{args.samples}: is not a name for an image; end it in .png or .jpg")
        inputs = [path for frame in dataset.frames for path in (frame.image, frame.mask) if path]
        check_output(args.samples, inputs, args.overwrite)
    print(describe(dataset), flush=True)
    check_dataset(dataset)
    check_images(dataset)
    if args.samples:
        with atomic_path(args.samples) as scratch:
            draw_samples(dataset).save(scratch)
        print(f"Wrote {args.samples}")
