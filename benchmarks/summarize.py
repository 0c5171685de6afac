"""The speed of `vqla summarize` beside that of decoding alone, on a recording that is repeated to any length."""

import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av

from streaming import repeated
from vqla._util.files import check_input
from vqla._util.threads import usable_cores
from vqla.cli.running import ArgumentParser, run_command
from vqla.errors import VqlaError
from vqla.timeline.scan import decoding_threads


def main() -> None:
    parser = ArgumentParser(prog="summarize.py", description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--model", default="laparoscopic")
    parser.add_argument("--frames", type=int, default=10_000, help="at least this many, in all")
    parser.add_argument("--files", type=int, default=1, help="how many recordings they are spread over")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()

    def command() -> None:
        check_input(args.recording)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            first = repeated(args.recording, folder / "0.mp4", args.frames // args.files)
            files = [first, *(folder / f"{number}.mp4" for number in range(1, args.files))]
            for number, other in enumerate(files[1:]):  # an empty atom makes each a recording of its own
                other.write_bytes(first.read_bytes() + b"\0\0\0\x0cfree" + number.to_bytes(4))
            row = measure(files, args.model, folder / "summary")
        print(json.dumps(row, indent=2) if args.json else "\n".join(f"{key:20}{row[key]:10.2f}" for key in row))

    run_command(parser.prog, command)


def measure(files: list[Path], model: str, output: Path) -> dict[str, float]:
    """The command's time has its start-up and its outputs in it. That of decoding has neither."""
    workers = min(len(files), usable_cores())
    threads = 1 if workers == usable_cores() else decoding_threads(workers)  # the fastest for decoding alone
    started = time.perf_counter()
    with ThreadPoolExecutor(workers) as pool:
        counts = list(pool.map(lambda path: decode(path, threads), files))
    decoding_s = time.perf_counter() - started
    frames, video_s = map(sum, zip(*counts, strict=True))
    first_s, again_s = (summarize(files, model, output) for _ in range(2))
    return {
        "frames": frames,
        "decoding_fps": frames / decoding_s,
        "summarize_fps": frames / first_s,
        "share_of_decoding": decoding_s / first_s,
        "times_real_time": video_s / first_s,
        "second_run_s": again_s,
    }


def decode(path: Path, threads: int) -> tuple[int, float]:
    """Every frame, with PyAV alone. Returns their number, and their length in seconds."""
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", threads
        return sum(1 for _ in container.decode(stream)), (container.duration or 0) / av.time_base


def summarize(files: list[Path], model: str, output: Path) -> float:
    started = time.perf_counter()
    arguments = [sys.executable, "-m", "vqla", "summarize", *map(str, files), "--model", model, "-o", str(output)]
    done = subprocess.run(arguments, capture_output=True, text=True)
    if done.returncode:
        raise VqlaError(done.stderr)
    return time.perf_counter() - started


if __name__ == "__main__":
    main()
