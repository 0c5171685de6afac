"""Replaces a bundled model's files: `python -m vqla_export.bundle NAME CHECKPOINT DATA...`."""

import argparse
from pathlib import Path

from vqla._util.files import atomic_path
from vqla.cli.running import ArgumentParser, run_command
from vqla.model import bundled
from vqla_export.export import export
from vqla_training.checkpoint import Checkpoint
from vqla_training.data import read_dataset
from vqla_training.data.merging import merge


def bundle(args: argparse.Namespace) -> None:
    with atomic_path(bundled.resolve(args.name, bundled.CHECKPOINT)) as halved:
        Checkpoint.load(args.checkpoint).save(halved, half=True)
        # Exporting the halved weights lets anyone make the same files from what ships.
        checkpoint, dataset = Checkpoint.load(halved), merge([read_dataset(path) for path in args.data])
        for precision, suffix in (("int8", bundled.INT8), ("fp16", bundled.FP16)):
            path = bundled.resolve(args.name, suffix)
            for backend, agreement in export(checkpoint, path, precision, dataset).items():
                print(f"{path.name} on {backend}: {agreement}")


if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m vqla_export.bundle", description="Replace a bundled model.")
    parser.add_argument("name", choices=(*bundled.SURGICAL_MODELS, bundled.DEMO_MODEL))
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("data", type=Path, nargs="+")
    run_command(parser.prog, lambda: bundle(parser.parse_args()))
