"""Times the commands as users run them, start-up included, on small and large inputs made from one recording."""

import json
import subprocess
import sysconfig
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import av

from streaming import repeated
from vqla import Engine
from vqla.cli.running import ArgumentParser, run_command

SIZES = {"480p": (854, 480), "720p": (1280, 720), "1080p": (1920, 1080), "4K": (3840, 2160)}
ENCODED_FRAMES = 25
STREAMED_PIXELS = 1.2e9  # for each run, so that all sizes take about as long


def main() -> None:
    parser = ArgumentParser(prog="interfaces.py", description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--model", default="laparoscopic", help="a bundled model's name")
    parser.add_argument("--data", type=Path, help="its data set, to time training and export too")
    parser.add_argument("--share", type=float, default=1, help="of the images and frames; less is for tests")
    parser.add_argument("--sizes", nargs="*", choices=SIZES, default=list(SIZES))
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()

    def command() -> None:
        with tempfile.TemporaryDirectory() as name, av.open(str(args.recording)) as recording:
            folder, frames = Path(name), list(islice(recording.decode(video=0), ENCODED_FRAMES))
            rows = ask(frames, args.model, folder, round(1000 * args.share))
            for size in args.sizes:
                rows |= stream(frames, args.model, folder, size, args.share)
            rows |= training(args.model, args.data, folder) if args.data else {}
        print(json.dumps(rows, indent=2) if args.json else "\n".join(f"{key:48}{rows[key]:8.2f}" for key in rows))

    run_command(parser.prog, command)


def seconds(command: str, *args: object) -> float:
    started = time.perf_counter()
    subprocess.run([Path(sysconfig.get_path("scripts"), command), *map(str, args)], check=True, capture_output=True)
    return time.perf_counter() - started


def ask(frames: list[av.VideoFrame], model: str, folder: Path, count: int) -> dict[str, float]:
    images = [folder / f"{number}.jpg" for number in range(len(frames))]
    for frame, path in zip(frames, images, strict=True):
        frame.to_image().save(path, quality=90)
    return {
        "--version, s": min(seconds("vqla", "--version") for _ in range(3)),
        "ask, 1 JPEG, s": min(seconds("vqla", "ask", images[0], "--model", model) for _ in range(3)),
        f"ask, {count} JPEGs, s": seconds("vqla", "ask", *islice(cycle(images), count), "--model", model, "--json"),
    }


def stream(frames: list[av.VideoFrame], model: str, folder: Path, size: str, share: float) -> dict[str, float]:
    width, height = SIZES[size]
    with av.open(str(clip := folder / f"{size}.mp4"), "w") as container:
        track = container.add_stream("libx264", 25, {"preset": "veryfast"}, width=width, height=height)
        for number, frame in enumerate(frames):
            scaled = av.VideoFrame.from_ndarray(
                frame.to_ndarray(width=width, height=height, format="yuv420p"), "yuv420p"
            )
            scaled.pts = number
            container.mux(track.encode(scaled))
        container.mux(track.encode(None))
    source = repeated(clip, folder / f"{size}-long.mp4", max(1, round(share * STREAMED_PIXELS / (width * height))))
    lines, one = folder / "answers.jsonl", f"--question={Engine(model).questions[0].text}"
    runs = {"1 question": [one], "all questions": [], "all questions and video": [f"--output={folder}/answers.mp4"]}
    rows = {}
    for name, options in runs.items():
        spent = seconds("vqla", "stream", source, "--model", model, "--jsonl", lines, "--overwrite", *options)
        rows[f"stream {size}, {name}, FPS"] = len(lines.read_bytes().splitlines()) / spent
    return rows


def training(model: str, data: Path, folder: Path) -> dict[str, float]:
    whole = seconds("vqla-train", data, "--recipe", model, "--start-from", model, "--epochs", 1, "-o", folder / "run")
    epoch = json.loads((folder / "run/metrics.jsonl").read_text())["seconds"]
    return {
        "a training epoch, s": epoch,
        "the rest of vqla-train, s": whole - epoch,
        "export FP32, s": seconds("vqla-export", model, "-o", folder / "fp32.onnx"),
        "export INT8, s": seconds("vqla-export", model, "--int8", "--data", data, "-o", folder / "int8.onnx"),
    }


if __name__ == "__main__":
    main()
