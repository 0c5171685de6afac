"""The `vqla-experiments` command."""

import argparse
from pathlib import Path
from typing import Any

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
    parser.add_argument("--seeds", type=int, nargs="+", metavar="N", help="train with each, and give 95%% intervals")
    parser.add_argument("--best-epoch", action="store_true", help="add rows by the authors' protocol, which flatters")
    add_training_options(parser)
    args = parser.parse_args(argv)
    run_command(parser.prog, lambda: _run(args))


def _run(args: argparse.Namespace) -> None:
    # Imported here so that --help is quick, and a missing extra is a one-line error.
    from vqla_training.data import read_dataset
    from vqla_training.data.splits import folds
    from vqla_training.experiments.output import write_table
    from vqla_training.experiments.plan import TABLES, variants_of
    from vqla_training.experiments.rows import over_seeds, table_rows, with_best_epochs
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
    plan = {name: variants_of(name, args.models) for name in names}
    seeds = list(dict.fromkeys(args.seeds or [common.seed]))
    for variant in (variant for variants in plan.values() for variant in variants):
        variant.settings(common.changed({"seed": min(seeds)}))  # refuses a mistake now
    if not any(plan.values()):
        raise VqlaError("none of these tables has one of these models; leave out --models or --tables")
    dataset, external = read_dataset(args.data), args.external and read_dataset(args.external)
    if plan.get("folds"):
        folds(dataset, args.folds)  # refuses now, not after hours of other tables
    folder = args.output or Path("runs", f"{dataset.root.resolve().name}-experiments")
    resources = Resources(args.tokenizer, max(0, args.workers), folder / "features")

    def rows_of(name: str, best_epoch: bool) -> list[Any]:
        tables = []
        for seed in seeds:
            settings = common.changed({"seed": seed, "best_epoch": best_epoch})
            own = folder / ("best-epoch" if best_epoch else "") / ("" if seed == common.seed else f"seed-{seed}")
            study = Study(own, dataset, settings, resources, args.folds)
            tables.append(table_rows(name, study, [variant.settings(settings) for variant in plan[name]], external))
        return over_seeds(tables)

    shown = ("protocol", "preset", "epochs", "batch_size", "learning_rate", "precision", "augment")
    described = ", ".join(
        [*(f"{it} {getattr(common, it)}" for it in shown), *(f"{key}={it}" for key, it in common.config.items())]
    )
    caption = f"Settings: {described}; seeds {' '.join(map(str, seeds))}. vqla-rt has its own protocol, batch and rate."
    for name in filter(plan.get, plan):
        rows = with_best_epochs(rows_of(name, False), rows_of(name, True)) if args.best_epoch else rows_of(name, False)
        print(f"\n{write_table(rows, folder / name, caption)}\n\nWrote {folder / name}.md, .csv and .png", flush=True)
