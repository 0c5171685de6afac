"""Frames a second, one frame at a time, beside the paper's model and YOLO nanos in the same run. Needs no data."""

import json
import os
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version
from itertools import cycle, islice, product
from pathlib import Path
from typing import Any

import numpy as np
import torch

from paper_model import PaperModel
from peers import PEERS, build_peer, missing_packages
from vqla import Engine, Session, VqlaError
from vqla.apps.pool import SessionPool
from vqla.backends import all_backends, why_not
from vqla.backends.cuda.device import why_no_gpu
from vqla.cli.running import ArgumentParser, run_command
from vqla.errors import BackendError
from vqla.imaging.boxes import Rectangle
from vqla.imaging.drawings import Clip
from vqla.imaging.frames import frame_from_array
from vqla.imaging.preprocessing import InputSpec, preprocess
from vqla.model import bundled

WIDTH, HEIGHT = 1280, 1024
DISTINCT_FRAMES = 16  # more bytes than a processor's cache holds, as with live video
QUESTIONS = 6
ROUNDS = 5  # the contenders take turns, so that a noisy machine slows all alike
BASELINE = "gvle-lvit, eager PyTorch FP32"

type Step = Callable[[np.ndarray], object]


def main() -> None:
    parser = ArgumentParser(prog="fps.py", description=__doc__)
    parser.add_argument("--model", action="append", help="may be repeated (default: both bundled models)")
    parser.add_argument("--seconds", type=float, default=5, help="of timing for each row")
    parser.add_argument("--baseline-preset", choices=("full", "tiny"), default="full", help="tiny is for tests")
    parser.add_argument("--recording", type=Path, help="take the frames from this (default: drawn ones)")
    parser.add_argument("--backend", help="only this one")
    parser.add_argument("--no-peers", dest="peers", action="store_false", help="though ultralytics and nncf are there")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--only", choices=("cpu", "gpu"), help="default: the CPU, and the GPU if there is one")
    args = parser.parse_args()

    def command() -> None:
        if args.only == "gpu" and why_no_gpu():
            raise VqlaError(f"{why_no_gpu()}; leave out --only")
        devices = [args.only] if args.only else ["cpu"] if why_no_gpu() else ["cpu", "gpu"]
        models, paper = args.model or bundled.SURGICAL_MODELS, PaperModel(args.baseline_preset)
        frames, about = load_frames(args.recording)
        with tempfile.TemporaryDirectory() as folder:
            reports = {
                device: benchmark(paper, models, frames, device == "gpu", args, Path(folder))
                | {"baseline_preset": args.baseline_preset, "frames": about}
                for device in devices
            }
        print(json.dumps(reports, indent=2) if args.json else "\n\n".join(map(format_table, reports.values())))

    run_command(parser.prog, command)


def load_frames(recording: Path | None) -> tuple[list[np.ndarray], str]:
    """In RGB, and what they are."""
    if recording is None:
        clip = Clip(width=WIDTH, height=HEIGHT)
        return [clip.draw(19 * number)[0] for number in range(DISTINCT_FRAMES)], f"drawn {WIDTH}x{HEIGHT} frames"
    from vqla.video.recorded.files import open_recording  # needs PyAV, which a GPU machine may lack

    with open_recording(recording) as reader:
        timed = islice(reader.frames(every_s=(reader.duration_s or 0) / DISTINCT_FRAMES), DISTINCT_FRAMES)
        frames = [
            preprocess(it, InputSpec(*it.shape, "linear"), Rectangle(0, 0, *it.shape[::-1]))[0] for it, _ in timed
        ]
    return frames, f"{frames[0].shape[1]}x{frames[0].shape[0]} frames of {recording.name}"


def benchmark(
    paper: PaperModel, models: Sequence[str], frames: list[np.ndarray], on_gpu: bool, args: Namespace, folder: Path
) -> dict[str, Any]:
    """On the CPU, gvle-lvit answers one question, as the baseline does. On the GPU it answers six."""
    seconds = args.seconds
    if on_gpu:
        exports = [paper.save(folder), *([] if args.backend == "torch-cuda" else [paper.export(folder, "fp16")])]
        paper.wrapper.cuda()
    else:
        exports = [paper.export(folder, precision) for precision in ("fp32", "int8")]
    rows: dict[str, dict[str, Any]] = {BASELINE: {"answers": 1, "same_weights": True}}
    steps: dict[str, Step] = {BASELINE: paper}
    skipped = []
    if args.peers and not on_gpu:
        if missing := missing_packages():
            skipped.append(f"the YOLO peers need {' and '.join(missing)}")
        for peer in () if missing else PEERS:
            rows[f"{peer}, openvino INT8"] = {"answers": 0, "same_weights": False, "is_peer": True}
            steps[f"{peer}, openvino INT8"] = build_peer(peer, frames, folder)
    for model, backend in product([*map(str, exports), *models], all_backends().values()):
        if backend.needs_gpu != on_gpu or why_not(backend, bundled.resolve(model, backend.bundled_file)):
            continue
        if args.backend not in (None, backend.name):
            continue
        same_weights = Path(model) in exports
        label = "gvle-lvit" if same_weights else Path(model).name
        try:
            engine = Engine(model, backend=backend.name)
            asked = engine.questions[: 1 if same_weights and not on_gpu else QUESTIONS]
            session = engine.session([question.text for question in asked])
        except BackendError as error:
            skipped.append(f"{label} on {backend.name}: {error.reasons[backend.name]}")
            continue
        name = f"{label}, {backend.name} {engine.model.precision.upper()}"
        steps[name] = partial(session, pixel_format="rgb")
        rows[name] = {"answers": len(asked), "same_weights": same_weights}
        if on_gpu and not same_weights:
            rows[name] |= from_pinned_memory(engine, session, frames, seconds)
        if not on_gpu:  # there, the stages are one graph
            if engine.model.precision == "int8" and sys.platform == "linux":
                rows[name]["peak_mb"] = peak_megabytes(model, backend.name, len(asked))
            rows[name]["stage_shares"] = stage_shares(
                session, engine.model.description.input_spec, frames, seconds / ROUNDS
            )
    for name, times in time_in_turns(steps, frames, seconds).items():
        rows[name] |= {
            "fps": len(times) / sum(times),
            "median_ms": 1000 * float(np.median(times)),
            "p99_ms": 1000 * float(np.percentile(times, 99)),
        }
    peer_fps = max((row["fps"] for row in rows.values() if row.get("is_peer")), default=None)
    for row in rows.values():
        row["times_the_faster_peer"] = peer_fps and row["fps"] / peer_fps
        row["speed_up"] = row["fps"] / rows[BASELINE]["fps"]
    return {"hardware": hardware(on_gpu), "rows": rows, "skipped": skipped}


def from_pinned_memory(engine: Engine, session: Session, frames: list[np.ndarray], seconds: float) -> dict[str, float]:
    """A frame's time to its answer, and the rate with several in flight."""
    pinned = [engine.frame_buffer(frame.shape) for frame in frames]
    for buffer, frame in zip(pinned, frames, strict=True):
        buffer[:] = frame
    (times,) = time_in_turns({"": partial(session, pixel_format="rgb")}, pinned, seconds / 2).values()
    pool = SessionPool(engine, session, copies=True)
    for count in (100, max(100, round(seconds * 2000))):  # the first round makes the sessions
        started = time.perf_counter()
        deque(pool.map(lambda own, frame: own(frame, pixel_format="rgb"), islice(cycle(pinned), count)), maxlen=0)
    return {
        "pinned_median_ms": 1000 * float(np.median(times)),
        "in_flight_fps": count / (time.perf_counter() - started),
    }


def peak_megabytes(model: str, backend: str, questions: int) -> float:
    """Of a process that loads the model and answers some frames."""
    program = f"""
import sys, numpy, vqla
engine = vqla.Engine(sys.argv[1], backend=sys.argv[2])
session = engine.session([question.text for question in engine.questions[:{questions}]])
for _ in range(10):
    session(numpy.ones(({HEIGHT}, {WIDTH}, 3), "uint8"), pixel_format="rgb")
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    return int(subprocess.check_output([sys.executable, "-c", program, model, backend])) * 1024 / 1e6


def time_in_turns(steps: dict[str, Step], frames: list[np.ndarray], seconds: float) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in steps}
    source = cycle(frames)
    for _ in range(ROUNDS):
        for name, step in steps.items():
            time.sleep(min(0.2, seconds))  # the previous runtime's threads stop spinning
            step(next(source))
            deadline = (now := time.perf_counter()) + seconds / ROUNDS
            while (started := now) < deadline:
                step(next(source))
                times[name].append((now := time.perf_counter()) - started)
    return times


def stage_shares(session: Session, spec: InputSpec, frames: list[np.ndarray], seconds: float) -> dict[str, float]:
    spans: list[np.ndarray] = []
    for frame in cycle(frames):
        started = time.perf_counter()
        model_input, roi = preprocess(frame_from_array(frame, "rgb"), spec)
        prepared = time.perf_counter()
        outputs = session.infer(model_input)
        inferred = time.perf_counter()
        session.result(outputs, roi)
        spans.append(np.diff([started, prepared, inferred, time.perf_counter()]))
        if len(spans) >= 3 and spans[-1].sum() * len(spans) > seconds:
            break
    medians = np.median(spans, axis=0)
    return dict(zip(("preprocess", "infer", "result"), (medians / medians.sum()).tolist(), strict=True))


def hardware(on_gpu: bool) -> dict[str, Any]:
    common = {"cores": os.cpu_count(), "pytorch_threads": torch.get_num_threads(), "torch": torch.__version__}
    if on_gpu:
        return {"gpu": torch.cuda.get_device_name(0)} | common
    import openvino  # after vqla, which turns its telemetry off

    processor = openvino.Core().get_property("CPU", "FULL_DEVICE_NAME").strip()
    return {"processor": processor} | common | {"openvino": version("openvino")}


def format_table(report: dict[str, Any]) -> str:
    lines = [
        ", ".join(f"{name} {value}" for name, value in report["hardware"].items()),
        f"RGB bytes of {report['frames']} in, answers out; gvle-lvit is at its {report['baseline_preset']} size.",
        "",
        f"{'':38}answers       FPS  median ms   p99 ms  speed-up  x peer  peak MB  preprocess / infer / result",
    ]
    for name, row in report["rows"].items():
        shares = " / ".join(f"{share:.0%}" for share in row.get("stage_shares", {}).values())
        lines.append(
            f"{name:38}{row['answers']:7}{row['fps']:10.1f}{row['median_ms']:11.2f}{row['p99_ms']:9.2f}"
            f"{row['speed_up']:8.1f}x{' ' if row['same_weights'] else '*'}"
            f"{format(row['times_the_faster_peer'], '.2f') if row['times_the_faster_peer'] else '':>7}"
            f"{round(row.get('peak_mb', 0)) or '':>8}  {shares}"
        )
        if "in_flight_fps" in row:
            lines.append(
                f"  from pinned memory: {row['pinned_median_ms']:.2f} ms, and {row['in_flight_fps']:.0f} FPS in flight"
            )
    lines += [
        "",
        "* compares two different models. The gvle-lvit rows are the speed-up with the same weights.",
    ]
    return "\n".join(lines + [f"Skipped: {reason}" for reason in report["skipped"]])


if __name__ == "__main__":
    main()
