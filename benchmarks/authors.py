"""Takes the authors' models' test vectors through `vqla-export` and `vqla ask`, and gives each box's error."""

import json
import subprocess
import sysconfig
import tempfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vqla.cli.running import ArgumentParser, run_command
from vqla_training.authors import IDENTIFYING_KEYS
from vqla_training.data.formats.endovis import ANSWERS, FRAME_SIZE


def main() -> None:
    parser = ArgumentParser(prog="authors.py", description=__doc__)
    parser.add_argument("vectors", type=Path, help="a folder with NAME.json and tokenizer/, beside the folder data")
    parser.add_argument("--model", action="append", choices=IDENTIFYING_KEYS.values(), help="default: all four")
    args = parser.parse_args()

    def command() -> None:
        for name in args.model or IDENTIFYING_KEYS.values():
            with tempfile.TemporaryDirectory() as folder:
                print(json.dumps({"model": name} | compare(args.vectors, name, Path(folder))), flush=True)

    run_command(parser.prog, command)


def write_made_up_checkpoint(reference: dict[str, Any], path: Path) -> None:
    """The weights with which the vectors were made."""

    def weight(key: str, shape: list[int], mean: float = 0, std: float = 1, arange: bool = False) -> torch.Tensor:
        if arange:
            return torch.arange(shape[1])[None]
        normal = np.random.default_rng(zlib.crc32(key.encode())).standard_normal(shape, dtype=np.float32)
        return torch.from_numpy(normal).mul_(std).add_(mean)

    torch.save({key: weight(key, **about) for key, about in reference["weights"].items()}, path)


def compare(vectors: Path, name: str, folder: Path) -> dict[str, Any]:
    reference = json.loads((vectors / f"{name}.json").read_text())
    write_made_up_checkpoint(reference, folder / "Best.pth")
    _run("vqla-export", folder / "Best.pth", "--tokenizer", vectors / "tokenizer", "-o", model := folder / "m.onnx")
    cases = reference["cases"]
    frames, questions = (list(dict.fromkeys(case[key] for case in cases)) for key in ("frame", "question"))
    images, asked = [vectors.parent / "data" / frame for frame in frames], [f"--question={text}" for text in questions]
    lines = [json.loads(line) for line in _run("vqla", "ask", *images, "--model", model, *asked, "--json").splitlines()]
    errors, same = [], []
    for case in cases:
        answer = lines[frames.index(case["frame"])]["answers"][questions.index(case["question"])]
        centre, size = np.reshape(case["box_cxcywh"], (2, 2))
        expected = np.hstack([centre - size / 2, centre + size / 2]).clip(0, 1) * (FRAME_SIZE * 2)
        errors.append(np.abs(expected - answer["box_xyxy"]).max())
        same.append(answer["answer"] == ANSWERS[np.argmax(case["logits"])])
    return {"same_answers": f"{sum(same)} of {len(same)}", "largest_error_px": round(float(max(errors)), 2)}


def _run(command: str, *args: object) -> str:
    program = Path(sysconfig.get_path("scripts"), command)
    return subprocess.run([program, *map(str, args)], check=True, stdout=subprocess.PIPE, text=True).stdout


if __name__ == "__main__":
    main()
