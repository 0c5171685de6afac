"""The C library against Python on ONNX Runtime: its answers, its time for a frame, and its memory in a long run."""

import json
import time
from argparse import Namespace
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil

from native_driver import BUILD, FORMATS, Driver, in_format
from vqla import Engine
from vqla.cli.running import ArgumentParser, run_command
from vqla.imaging.borders import find_roi
from vqla.imaging.boxes import Rectangle
from vqla.imaging.frames import host_frame
from vqla.imaging.preprocessing import InputSpec, preprocess
from vqla.model import bundled
from vqla.video import VideoReader

type Rows = dict[str, dict[str, float]]


def main() -> None:
    parts = {"agreement": agreement, "speed": speed, "memory": memory}
    parser = ArgumentParser(prog="native.py", description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--model", default="laparoscopic")
    parser.add_argument("--frames", type=int, help="default: 200, or 100,000 for memory")
    parser.add_argument("--opens", type=int, default=1000, help="for memory")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--build", type=Path, default=BUILD, help="CMake's folder")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    args.frames = args.frames or (100_000 if args.part == "memory" else 200)

    def command() -> None:
        args.model = bundled.resolve(args.model, bundled.INT8)
        with Driver(args.build) as driver:
            driver.open(args.model, threads=args.threads)
            rows = parts[args.part](driver, args)
        table = (f"{name:16}" + "".join(f"  {key} {n:.6g}" for key, n in row.items()) for name, row in rows.items())
        print(json.dumps(rows, indent=2) if args.json else "\n".join(table))

    run_command(parser.prog, command)


def images(recording: Path, count: int) -> Iterator[np.ndarray]:
    with VideoReader(recording) as reader:
        for frame, _ in islice(reader.frames(), count):
            height, width = (side // 2 * 2 for side in frame.planes[0].shape)
            yield preprocess(frame, InputSpec(height, width, "linear"), Rectangle(0, 0, width, height))[0]


def roi_of(pixels: Any, pixel_format: str, matrix: Any = None, full_range: bool | None = None) -> Rectangle:
    return find_roi(host_frame(pixels, pixel_format, matrix, full_range))


def agreement(driver: Driver, args: Namespace) -> Rows:
    """The frames take the pixel formats in turn."""
    session = Engine(args.model, backend="onnxruntime", threads=args.threads).session()
    row = dict.fromkeys(["frames", "answers", "boxes", "differences", "worst_box_px", "worst_confidence"], 0.0)
    for number, rgb in enumerate(images(args.recording, args.frames)):
        call = in_format(rgb, str(FORMATS[1 + number % (len(FORMATS) - 1)]))
        found = driver.answer(**call)
        expected = session(call.pop("pixels"), **call)
        row["frames"] += 1
        row["differences"] += found.status != expected.status
        row["differences"] += [it.name for it in found.tools or []] != [it.name for it in expected.tools or []]
        for ours, theirs in zip(found.answers, expected.answers, strict=False):
            row["answers"] += 1
            row["differences"] += ours.answer != theirs.answer or bool(ours.box_xyxy) != bool(theirs.box_xyxy)
            row["worst_confidence"] = max(row["worst_confidence"], abs(ours.confidence - theirs.confidence))
            if ours.box_xyxy and theirs.box_xyxy:
                row["boxes"] += 1
                gaps = abs(np.subtract(ours.box_xyxy, theirs.box_xyxy))
                row["worst_box_px"] = max(row["worst_box_px"], *gaps.tolist())
    return {"agreement": row}


def speed(driver: Driver, args: Namespace) -> Rows:
    """Medians of means of ten calls, C and Python in turn. Both are given the ROI."""
    session = Engine(args.model, backend="onnxruntime", threads=args.threads).session()
    (rgb,) = images(args.recording, 1)
    cv2.setNumThreads(args.threads)
    rows = {}
    cases = [("bgr", 640, 512), ("bgr", 1280, 1024), ("bgr", 3840, 2160)]
    for name, width, height in [*cases, *((name, 1920, 1080) for name in ("bgra", "nv12", "uyvy"))]:
        call, roi = in_format(cv2.resize(rgb, (width, height)), name), Rectangle(0, 0, width, height)
        frame = host_frame(call["pixels"], name, "bt709", False)
        times = []
        for _ in range(max(1, args.frames // 10)):
            driver.answer(roi=roi, repeats=10, **call)
            start = time.perf_counter()
            for _ in range(10):
                session.result(*session.run(frame, roi))
            times.append((driver.last_ms, (time.perf_counter() - start) * 100))
        rows[f"{name} {width}x{height}"] = dict(zip(["c_ms", "python_ms"], np.median(times, 0).tolist(), strict=True))
    return rows


def memory(driver: Driver, args: Namespace) -> Rows:
    """The driver's resident memory after a tenth of the run, and after all of it. Frames change size and format."""
    process = psutil.Process(driver.process.pid)
    (rgb,) = images(args.recording, 1)
    calls = [in_format(cv2.resize(rgb, (640 + 64 * n, 512)), str(name)) for n, name in enumerate(FORMATS[1:])]
    resident: dict[str, list[int]] = {"frames": [], "opens": []}
    for step in range(100):
        call = calls[step % len(calls)]
        driver.answer(roi=roi_of(**call), repeats=-(-args.frames // 100), **call)
        resident["frames"].append(process.memory_info().rss)
    for _ in range(args.opens):
        driver.open(args.model, threads=args.threads)
        resident["opens"].append(process.memory_info().rss)
    return {
        f"{getattr(args, name)} {name}": {"early_mb": sizes[len(sizes) // 10] / 1e6, "last_mb": sizes[-1] / 1e6}
        for name, sizes in resident.items()
    }


if __name__ == "__main__":
    main()
