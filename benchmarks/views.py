"""How `not-surgery` does on real views of each operation, with that operation's views left out of its fit."""

import json
from collections import Counter, defaultdict
from pathlib import Path

from vqla.cli.running import ArgumentParser, run_command
from vqla_training.checkpoint import Checkpoint
from vqla_training.data import read_dataset
from vqla_training.data.not_surgery import read_photographs
from vqla_training.data.scenes import load_scenes
from vqla_training.data.views import read_views
from vqla_training.evaluation.scoring import run_inference
from vqla_training.models.wrappers import InferenceWrapper
from vqla_training.train.ood import OodFit


def main() -> None:
    parser = ArgumentParser(prog="views.py", description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("data", type=Path, nargs="+", help="the sets that it was trained on")
    parser.add_argument("--views", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--not-surgery", type=Path, required=True, metavar="FOLDER")
    args = parser.parse_args()

    def command() -> None:
        checkpoint = Checkpoint.load(args.checkpoint)
        spec = checkpoint.description.input_spec
        views, scenes = (
            read_views(args.views, spec),
            [load_scenes(read_dataset(it).split("train"), spec) for it in args.data],
        )
        fit = OodFit(checkpoint, scenes, read_photographs(args.not_surgery), views)
        statuses: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for video in dict.fromkeys(view.video for view in views):
            fit.fit(left_out=video)
            own = [view for view in views if view.video == video]
            outputs = run_inference(InferenceWrapper(checkpoint.training_wrapper()), (view.image for view in own))
            for view, each in zip(own, outputs, strict=True):
                statuses["inside" if view.is_inside else "outside"][each.status] += 1
        print(json.dumps(statuses, indent=2))

    run_command(parser.prog, command)


if __name__ == "__main__":
    main()
