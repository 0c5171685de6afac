"""The `vqla-export` command."""

import argparse
from pathlib import Path

from vqla import bundled
from vqla.errors import ArgumentParser, run_command
from vqla.files import check_output


def main(argv: list[str] | None = None) -> None:
    parser = ArgumentParser(prog="vqla-export", description="Turn a checkpoint into a model file for the engine.")
    parser.add_argument("checkpoint", help="robotic, laparoscopic, or a checkpoint that vqla-train wrote")
    parser.add_argument("--int8", action="store_true", help="quantise for CPUs; needs --data (default: FP32)")
    parser.add_argument("--data", type=Path, help="the data set whose training frames calibrate and check the file")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: CHECKPOINT.PRECISION.onnx")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing file")
    args = parser.parse_args(argv)
    if args.int8 and not args.data:
        parser.error("--int8 needs --data, whose training frames calibrate it")
    run_command(parser.prog, lambda: _export(args))


def _export(args: argparse.Namespace) -> None:
    precision = "int8" if args.int8 else "fp32"
    source = bundled.resolve(args.checkpoint, bundled.CHECKPOINT)
    output = args.output or Path(args.checkpoint).with_suffix(f".{precision}.onnx")
    check_output(output, [source], args.overwrite)

    # Imported here so that --help and refusals are quick, and a missing extra is a one-line error.
    from vqla_export.export import export
    from vqla_training.checkpoint import Checkpoint
    from vqla_training.data import read_dataset

    agreements = export(Checkpoint.load(source), output, precision, args.data and read_dataset(args.data))
    print(f"Wrote {output} ({precision.upper()}, {output.stat().st_size / 1e6:.1f} MB). Against the checkpoint:")
    for backend, agreement in agreements.items():
        print(f"  {backend}: {agreement}")
