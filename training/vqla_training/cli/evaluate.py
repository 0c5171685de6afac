"""The `vqla-eval` command."""

import argparse
import json
from pathlib import Path

from vqla.cli.running import ArgumentParser, run_command
from vqla_training.evaluation.report import format_report


def main(argv: list[str] | None = None) -> None:
    parser = ArgumentParser(prog="vqla-eval", description="Score a model beside the blind baseline.")
    parser.add_argument("model", help="robotic, laparoscopic, a model file, or a checkpoint (.safetensors)")
    parser.add_argument("data", type=Path, help="a folder of labelled frames; see docs/data.md")
    parser.add_argument("--split", choices=("train", "val", "test"), help="default: test, or val if there is none")
    parser.add_argument("--train-data", type=Path, help="the set whose `train` gives the blind baseline, if not DATA")
    parser.add_argument("--backend", metavar="NAME", help="one that `vqla info` lists (default: the fastest)")
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    args = parser.parse_args(argv)
    run_command(parser.prog, lambda: _evaluate(args))


def _evaluate(args: argparse.Namespace) -> None:
    # Imported here so that --help is quick, and a missing extra is a one-line error.
    from vqla_training.data import read_dataset
    from vqla_training.evaluation.scoring import evaluate, open_model

    dataset = read_dataset(args.data)
    split = args.split or ("test" if dataset.split("test") else "val")
    report = evaluate(
        open_model(args.model, args.backend), dataset, split, args.train_data and read_dataset(args.train_data)
    )
    print(json.dumps(report, indent=2) if args.json else format_report(report))
