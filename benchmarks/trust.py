"""How a model holds up: on corrupted frames, on views with no tool, at other sites, and outside surgery."""

import json
from collections import Counter
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from vqla import Engine, Result
from vqla.cli.running import ArgumentParser, run_command
from vqla.model.metadata import UNKNOWN_TOOL
from vqla.video import VideoReader
from vqla_training.data import read_dataset
from vqla_training.data.copy_paste import tool_free_crop
from vqla_training.data.corruptions import CORRUPTIONS
from vqla_training.data.labels import Dataset
from vqla_training.data.not_surgery import read_photographs, slide, static
from vqla_training.data.scenes import load_scenes, read_frame
from vqla_training.evaluation.scoring import corrupted_scenes, open_model, score_scenes

LEVELS = (1, 2, 3)
DRAWN = 100


def main() -> None:
    parser = ArgumentParser(prog="trust.py", description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="corrupt only every Nth frame")
    parser.add_argument("--surgery", type=Path, nargs="*", default=[], metavar="VIDEO", help="from other sites")
    parser.add_argument("--other", type=Path, nargs="*", default=[], metavar="DATA", help="other kinds of surgery")
    parser.add_argument("--photographs", type=Path, metavar="FOLDER", help="ones that the model has not seen")
    parser.add_argument("--json", action="store_true", help="on one line")
    args = parser.parse_args()

    def command() -> None:
        engine, dataset = Engine(args.model), read_dataset(args.data)
        report = {
            "tool_free": tool_free(engine, dataset, args.split),
            "statuses": statuses(engine, args.surgery, args.photographs),
            "kinds": {path.name: named_tools(engine, path, args.split) for path in [args.data, *args.other]},
            "corruptions": corruptions(args.model, dataset, args.split, args.every),
        }
        print(json.dumps(report, indent=None if args.json else 2))

    run_command(parser.prog, command)


def corruptions(name: str, dataset: Dataset, split: str, every: int) -> dict[str, Any]:
    """Location accuracy."""
    model, frames = open_model(name), dataset.required_split(split)[::every]
    spec, modes = model.description.input_spec, ("forced", "delivered")
    clean = score_scenes(model, load_scenes(frames, spec), dataset)["location"]
    scores = {
        key: score_scenes(model, corrupted_scenes(frames, spec, *key), dataset)["location"]
        for key in product(CORRUPTIONS, LEVELS)
    }

    def kept(mode: str, kinds: Iterable[str]) -> float:
        return round(
            fmean(scores[key][mode]["accuracy"] for key in product(kinds, LEVELS)) / clean[mode]["accuracy"], 3
        )

    return {
        "frames": len(frames),
        "share_of_clean": {mode: kept(mode, CORRUPTIONS) for mode in modes},
        "delivered_by_kind": {kind: kept("delivered", [kind]) for kind in CORRUPTIONS},
    }


def tool_free(engine: Engine, dataset: Dataset, split: str) -> dict[str, Any]:
    rng, scenes = (
        np.random.default_rng(0),
        load_scenes(dataset.required_split(split), engine.model.description.input_spec),
    )
    session = engine.session([question.text for question in engine.questions if question.kind == "location"])
    results = [session(crop.image, pixel_format="rgb") for scene in scenes if (crop := tool_free_crop(scene, rng))]
    looked = [result for result in results if result.status == "ok"]
    empty = sum(not any(answer.box_xyxy for answer in result.answers) for result in looked)
    return {"crops": len(results), "answered": len(looked), "with_no_tool_reported": empty}


def named_tools(engine: Engine, data: Path, split: str) -> Counter:
    """The frames of each status, and those in which it names a tool."""
    session, frames = engine.session(), read_dataset(data).required_split(split)
    results = [session.answer(read_frame(frame)) for frame in frames]
    named = sum(any(tool.name != UNKNOWN_TOOL for tool in result.tools or ()) for result in results)
    return Counter({"frames": len(results), "with_a_named_tool": named}) + Counter(str(it.status) for it in results)


def statuses(engine: Engine, videos: list[Path], photographs: Path | None) -> dict[str, Counter]:
    session, rng = engine.session(engine.questions[0].text), np.random.default_rng(1)
    images = {draw.__name__: [draw((640, 480), rng) for _ in range(DRAWN)] for draw in (slide, static)}
    images |= {"photographs": read_photographs(photographs)} if photographs else {}
    results: dict[str, list[Result]] = {
        name: [session(image, pixel_format="rgb") for image in group] for name, group in images.items()
    }
    for path in videos:
        with VideoReader(path) as video:
            results[path.name] = [session.answer(timed.frame) for timed in video.frames()]
    return {name: Counter(result.status for result in group) for name, group in results.items()}


if __name__ == "__main__":
    main()
