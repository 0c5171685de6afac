"""The `vqla-train` command."""

import argparse
from pathlib import Path

from vqla.errors import ArgumentParser, run_command


def main(argv: list[str] | None = None) -> None:
    parser = ArgumentParser(
        prog="vqla-train",
        description="Train a model on labelled frames. For several devices or machines, start it with "
        "`accelerate launch -m vqla_training.train_cli`.",
    )
    parser.add_argument("data", type=Path, help="a folder with objects.csv, or EndoVis-18-VQLA")
    parser.add_argument("-o", "--output", type=Path, help="the run's folder (default: runs/NAME_OF_DATA)")
    parser.add_argument("--recipe", help="robotic, laparoscopic, drawings or a TOML file of settings")
    parser.add_argument("--tokenizer", type=Path, help="a BERT tokenizer's folder (default: the questions' words)")
    parser.add_argument("--workers", type=int, default=0, help="processes that prepare batches; use some on a GPU")
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--resume", action="store_true", help="go on from the last finished epoch")
    start.add_argument("--overwrite", action="store_true", help="replace an existing run")
    group = parser.add_argument_group("settings, which override the recipe's")
    settings = [
        group.add_argument("--model", help="vqla-rt (default) or gvle-lvit"),
        group.add_argument("--preset", help="full (default) or tiny"),
        group.add_argument("--epochs", type=int),
        group.add_argument("--batch-size", type=int, help="frames for each process"),
        group.add_argument("--learning-rate", type=float),
        group.add_argument("--seed", type=int),
        group.add_argument("--precision", help="mixed precision: no (default), bf16 or fp16"),
    ]
    args = parser.parse_args(argv)
    changes = {item.dest: value for item in settings if (value := getattr(args, item.dest)) is not None}
    run_command(parser.prog, lambda: _train(args, changes))


def _train(args: argparse.Namespace, changes: dict[str, object]) -> None:
    # Imported here so that --help is quick, and a missing extra is a one-line error.
    from vqla_training.data import read_dataset
    from vqla_training.run_folder import RunFolder, Start
    from vqla_training.settings import load_settings
    from vqla_training.trainer import train

    settings = load_settings(args.recipe, changes)
    dataset = read_dataset(args.data)
    folder = RunFolder(args.output or Path("runs", dataset.root.resolve().name))
    start: Start = "resume" if args.resume else "overwrite" if args.overwrite else "new"
    train(dataset, settings, folder, start, args.tokenizer, max(0, args.workers))


if __name__ == "__main__":
    main()
