"""Writes a data set of drawn instruments: `python -m vqla_training.drawings FOLDER`."""

import csv
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from vqla.cli.running import ArgumentParser, run_command
from vqla.imaging.drawings import TOOLS, Pose, draw_tissue, draw_tool

WIDTH, HEIGHT = 256, 192
VIDEOS = 4  # in each split, so that folds can be tried on them
FRAMES = {"train": 2400, "val": 200, "test": 200}


def write_drawings(folder: Path, frames: Mapping[str, int] = FRAMES, seed: int = 0) -> None:
    rng = np.random.default_rng(seed)
    (folder / "images").mkdir(parents=True)
    with (folder / "objects.csv").open("x", newline="") as file:
        table = csv.writer(file)
        table.writerow(["split", "video", "image", "tool", "x1", "y1", "x2", "y2", "action"])
        for split, count in frames.items():
            for number in range(count):
                name, image = f"images/{split}_{number:05}.jpg", draw_tissue(rng, WIDTH, HEIGHT)
                rows = [[pose.tool, *draw_tool(image, pose).round(1), pose.state] for pose in _random_poses(rng)]
                table.writerows([split, f"{split}{number % VIDEOS}", name, *row] for row in rows or [[""] * 6])
                Image.fromarray(image).save(folder / name, quality=92)


def _random_poses(rng: np.random.Generator) -> list[Pose]:
    """Up to three tools, each coming in from its own side."""
    poses: list[Pose] = []
    for tool in rng.permutation(TOOLS)[: rng.choice(4, p=(0.1, 0.3, 0.45, 0.15))]:
        x, y = rng.uniform(0.08, 0.92, 2)
        if all(np.hypot(x - other.x, y - other.y) > 0.3 for other in poses):
            angle = np.arctan2(0.5 - y, 0.5 - x) + rng.uniform(-1.2, 1.2)
            opening = float(rng.choice([rng.uniform(0, 0.2), rng.uniform(0.5, 1)]))
            poses.append(Pose(str(tool), x, y, angle, rng.uniform(0.14, 0.22), opening))
    return poses


if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m vqla_training.drawings", description="Write a data set of drawings.")
    parser.add_argument("folder", type=Path)
    run_command(parser.prog, lambda: write_drawings(parser.parse_args().folder))
