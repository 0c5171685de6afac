"""The `vqla-experiments` command."""

import argparse
from pathlib import Path

from vqla.cli.running import ArgumentParser, run_command
from vqla.errors import VqlaError
from vqla_training.cli.options import add_training_options, changed_settings

TABLE_NAMES = "comparison, external, fusions, loss, prompters, folds, corruptions or detector"


def main(argv: list[str] | None = None) -> None:
    parser = ArgumentParser(
        prog="vqla-experiments", description="Run the papers' comparisons. Run it again to go on after a stop."
    )
    parser.add_argument("data", type=Path, help="a folder of labelled frames; see docs/data.md")
    parser.add_argument("-o", "--output", type=Path, help="default: runs/NAME_OF_DATA-experiments")
    parser.add_argument("--recipe", default="compact", help="compact (default), paper or a TOML file of settings")
    parser.add_argument("--tables", nargs="+", metavar="TABLE", help=f"{TABLE_NAMES} (default: all but detector)")
    parser.add_argument("--models", nargs="+", metavar="MODEL", help="only these models' rows")
    parser.add_argument("--external", type=Path, metavar="DATA", help="a second set to score on, such as EndoVis-17")
    parser.add_argument("--folds", type=int, default=3, metavar="K")
    add_training_options(parser)
    args = parser.parse_args(argv)
    run_command(parser.prog, lambda: _run(args))


def _run(args: argparse.Namespace) -> None:
    # Imported here so that --help is quick, and a missing extra is a one-line error.
    from vqla_training.data import read_dataset
    from vqla_training.data.splits import folds
    from vqla_training.experiments.output import write_table
    from vqla_training.experiments.plan import TABLES
    from vqla_training.experiments.rows import table_rows
    from vqla_training.experiments.study import Study
    from vqla_training.models import ARCHITECTURES
    from vqla_training.train.run import Resources
    from vqla_training.train.settings import check_choice, load_settings

    names = args.tables or [name for name in TABLES if name != "detector" and (name != "external" or args.external)]
    for name in names:
        check_choice("table", name, TABLES)
    for model in args.models or ():
        check_choice("model", model, ARCHITECTURES)
    if "external" in names and not args.external:
        raise VqlaError("the external table needs a second data set; add --external")
    common = load_settings(args.recipe, changed_settings(args))
    plan = {
        name: [variant.settings(common) for variant in TABLES[name] if variant.model in (args.models or ARCHITECTURES)]
        for name in names
    }
    if not any(plan.values()):
        raise VqlaError("none of these tables has one of these models; leave out --models or --tables")
    dataset, external = read_dataset(args.data), args.external and read_dataset(args.external)
    if plan.get("folds"):
        folds(dataset, args.folds)  # refuses now, not after hours of other tables
    folder = args.output or Path("runs", f"{dataset.root.resolve().name}-experiments")
    study = Study(folder, dataset, common, Resources(args.tokenizer, max(0, args.workers)), args.folds)
    for name, variants in plan.items():
        if variants:
            table = write_table(table_rows(name, study, variants, external), folder / name)
            print(f"\n{table}\n\nWrote {folder / name}.md, .csv and .png", flush=True)
