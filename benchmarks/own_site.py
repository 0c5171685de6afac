"""What a few corrected frames of a new site gain: suggested ones, against evenly spaced ones.

The set's own labels stand in for the corrections. Give a checkpoint that has not seen the set.
"""

import json
import tempfile
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from vqla import Engine
from vqla.cli.running import ArgumentParser, run_command
from vqla_export.export import export
from vqla_training.checkpoint import Checkpoint
from vqla_training.data import read_dataset
from vqla_training.data.scenes import read_frame
from vqla_training.evaluation.scoring import evaluate, open_model
from vqla_training.suggest import candidate, ranked
from vqla_training.train.run import Resources, train
from vqla_training.train.run_folder import RunFolder
from vqla_training.train.settings import Settings


def main() -> None:
    parser = ArgumentParser(prog="own_site.py", description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("data", type=Path)
    parser.add_argument("--frames", type=int, nargs="+", default=[25, 50, 100])
    parser.add_argument("--epochs", type=int, default=Settings().epochs)
    parser.add_argument("--precision", default="no")
    args = parser.parse_args()

    def command() -> None:
        dataset, settings = (
            read_dataset(args.data),
            Settings().changed({"epochs": args.epochs, "precision": args.precision}),
        )
        pool, report = dataset.split("train"), {}

        def note(name: str, model: str) -> None:
            scores = evaluate(open_model(model), replace(dataset, frames=dataset.split("test")), "test")["model"][
                "detection"
            ]
            report[name] = {key: round(scores[key], 3) for key in ("f1", "named_f1")}

        with tempfile.TemporaryDirectory() as folder:
            export(Checkpoint.load(args.checkpoint), file := Path(folder, "start.onnx"), "fp32")
            session, candidates = Engine(file).session(), []
            for frame in map(read_frame, pool):
                outputs, roi = session.run(frame, None)
                listing = session.reader.listing(outputs.detections)
                assert listing
                candidates.append(candidate(session, frame, roi, listing))
            note("none", str(file))
            for count in args.frames:
                even = np.linspace(0, len(pool) - 1, count).round().astype(int)
                for way, chosen in {"suggested": islice(ranked(candidates), count), "evenly spaced": even}.items():
                    run, own = (
                        RunFolder(Path(folder, f"{count} {way}")),
                        replace(dataset, frames=[pool[it] for it in chosen]),
                    )
                    train(own, settings, run, resources=Resources(start_from=args.checkpoint))
                    note(f"{count} {way}", str(run.checkpoint))
        print(json.dumps(report))

    run_command(parser.prog, command)


if __name__ == "__main__":
    main()
