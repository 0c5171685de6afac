"""The `vqla-eval` command."""

import argparse
import json
from pathlib import Path

from vqla._util.files import check_output
from vqla.cli.running import ArgumentParser, run_command
from vqla_training.evaluation.report import format_comparison, format_report


def main(argv: list[str] | None = None) -> None:
    parser = ArgumentParser(prog="vqla-eval", description="Score a model beside the blind baseline.")
    parser.add_argument("model", help="robotic, laparoscopic, a model file, or a checkpoint (.safetensors)")
    parser.add_argument("data", type=Path, help="a folder of labelled frames; see docs/data.md")
    parser.add_argument("--split", choices=("train", "val", "test"), help="default: test, or val if there is none")
    parser.add_argument("--train-data", type=Path, help="the set whose `train` gives the blind baseline, if not DATA")
    parser.add_argument("--compare", metavar="MODEL", help="another model, to score beside it")
    parser.add_argument("--backend", metavar="NAME", help="one that `vqla info` lists (default: the fastest)")
    parser.add_argument("--predictions", type=Path, metavar="FILE", help="write each frame's answers, as JSON Lines")
    parser.add_argument("--overwrite", action="store_true", help="replace that file")
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    args = parser.parse_args(argv)
    run_command(parser.prog, lambda: _evaluate(args))


def _evaluate(args: argparse.Namespace) -> None:
    # Imported here so that --help is quick, and a missing extra is a one-line error.
    from vqla_training.data import read_dataset
    from vqla_training.evaluation.scoring import evaluate, open_model

    if args.predictions:
        check_output(args.predictions, [args.data, Path(args.model)], args.overwrite)
    dataset = read_dataset(args.data)
    split = args.split or ("test" if dataset.split("test") else "val")
    trained_on = args.train_data and read_dataset(args.train_data)
    models = filter(None, (args.model, args.compare))
    reports = {
        name: evaluate(
            open_model(name, args.backend), dataset, split, trained_on, args.predictions if name == args.model else None
        )
        for name in models
    }
    if args.json:
        print(json.dumps(reports if args.compare else reports[args.model], indent=2))
    else:
        print(format_comparison(reports) if args.compare else format_report(reports[args.model]))
