"""The `vqla-train` command."""

import argparse
from pathlib import Path

from vqla.cli.running import ArgumentParser, run_command
from vqla_training.cli.options import add_training_options, changed_settings


def main(argv: list[str] | None = None) -> None:
    parser = ArgumentParser(
        prog="vqla-train",
        description="Train a model on labelled frames. For several devices or machines, start it with "
        "`accelerate launch -m vqla_training.train_cli`.",
    )
    parser.add_argument("data", type=Path, nargs="+", help="folders of labelled frames; see docs/data.md")
    parser.add_argument("-o", "--output", type=Path, help="the run's folder (default: runs/NAME_OF_DATA)")
    parser.add_argument(
        "--recipe", help="surgery, robotic, laparoscopic, drawings, paper, compact or a TOML file of settings"
    )
    parser.add_argument("--start-from", metavar="CHECKPOINT", help="robotic, laparoscopic or a file, to fine-tune")
    parser.add_argument("--backgrounds", type=Path, metavar="DATA", help="other surgery, to paste the tools on")
    parser.add_argument("--not-surgery", type=Path, metavar="FOLDER", help="photographs, to train that status")
    parser.add_argument(
        "--views", type=Path, metavar="FOLDER", help="real frames inside and outside the body, likewise"
    )
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--resume", action="store_true", help="go on from the last finished epoch")
    start.add_argument("--overwrite", action="store_true", help="replace an existing run")
    add_training_options(parser).add_argument("--model", help="vqla-rt (default), or one in docs/papers.md")
    args = parser.parse_args(argv)
    run_command(parser.prog, lambda: _train(args))


def _train(args: argparse.Namespace) -> None:
    # Imported here so that --help is quick, and a missing extra is a one-line error.
    from accelerate import PartialState

    from vqla_training.data import read_dataset
    from vqla_training.experiments.published import with_published_rows
    from vqla_training.train.run import Resources, train
    from vqla_training.train.run_folder import RunFolder, Start
    from vqla_training.train.settings import load_settings

    settings = load_settings(args.recipe, changed_settings(args))
    datasets = [read_dataset(path) for path in args.data]
    dataset = datasets[0]
    folder = RunFolder(args.output or Path("runs", dataset.root.resolve().name))
    start: Start = "resume" if args.resume else "overwrite" if args.overwrite else "new"
    backgrounds = args.backgrounds and read_dataset(args.backgrounds)
    resources = Resources(
        args.tokenizer, max(0, args.workers), None, args.start_from, backgrounds, args.not_surgery, args.views
    )
    train(datasets, settings, folder, start, resources)
    if settings.protocol == "paper" and dataset.split("val") and PartialState().is_main_process:
        print(f"\nForced scores on `val`:\n\n{with_published_rows(settings, dataset, folder)}")
