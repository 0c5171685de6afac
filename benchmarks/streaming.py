"""The speed and memory of the `vqla stream` command, on a recording that is repeated to any length."""

import io
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path

import av
import numpy as np
import psutil

from vqla import Engine
from vqla._util.files import check_input
from vqla._util.threads import usable_cores
from vqla.cli.running import ArgumentParser, run_command
from vqla.errors import VqlaError
from vqla.video import VideoReader
from vqla.video.writer import X264_OPTIONS

QUESTIONS = 6
IDEAL_FRAMES, ENCODED_FRAMES = 750, 250


def main() -> None:
    parser = ArgumentParser(prog="streaming.py", description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--model", default="laparoscopic")
    parser.add_argument("--frames", type=int, default=10_000, help="at least this many are streamed")
    parser.add_argument("--only", choices=["lines", "video"], help="one of the two runs")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()

    def command() -> None:
        check_input(args.recording)
        questions = [question.text for question in Engine(args.model).questions[:QUESTIONS]]
        options = [f"--model={args.model}", *(f"--question={text}" for text in questions)]
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            source = repeated(args.recording, folder / "source.mp4", args.frames)
            rows, costs, cores = {}, stage_costs(source, args.model, questions), usable_cores()
            # Cores that share their units, as hyperthreads do, are slower when all are busy.
            with get_context("spawn").Pool(cores) as pool:
                busy = pool.starmap(stage_costs, [(source, args.model, questions)] * cores, chunksize=1)
            for title, kind in (("JSON Lines", "lines"), ("JSON Lines and video", "video")):
                if args.only in (None, kind):
                    own = {stage: ms for stage, ms in costs.items() if kind == "video" or stage != "encode_ms"}
                    row = measure(
                        source, folder / f"{kind}.jsonl", *options, *[f"--output={folder}/a.mp4"] * (kind == "video")
                    )
                    ideal = 1000 * cores / sum(own.values())  # every core does nothing but these
                    busy_ideal = sum(1000 / sum(each[stage] for stage in own) for each in busy)
                    rows[title] = own | row | {"ideal_fps": ideal, "per_cent_of_ideal": 100 * row["fps"] / ideal}
                    rows[title] |= {"busy_ideal_fps": busy_ideal, "per_cent_of_busy": 100 * row["fps"] / busy_ideal}
        table = (
            f"{name:22}" + "".join(f"  {key} {value:.5g}" for key, value in row.items()) for name, row in rows.items()
        )
        print(json.dumps(rows, indent=2) if args.json else "\n".join(table))

    run_command(parser.prog, command)


def stage_costs(source: Path, model: str, questions: list[str]) -> dict[str, float]:
    """Processor time for a frame, on one thread."""
    with av.open(str(source)) as container:
        container.streams.video[0].codec_context.thread_count = 1
        started = time.process_time()
        decoded = sum(1 for _ in islice(container.decode(video=0), IDEAL_FRAMES))
        decode_s = (time.process_time() - started) / decoded
    with VideoReader(source) as reader:
        frames = [timed.frame for timed in islice(reader, 16)]
    session = Engine(model, threads=1).session(questions)
    session.answer(frames[0])
    started = time.process_time()
    for frame in islice(cycle(frames), decoded):
        session.answer(frame)
    answer_s = (time.process_time() - started) / decoded
    with av.open(str(source)) as container, av.open(io.BytesIO(), "w", "mp4") as written:
        originals = list(islice(container.decode(video=0), ENCODED_FRAMES))
        stream = written.add_stream("libx264", 25, X264_OPTIONS, width=originals[0].width, height=originals[0].height)
        stream.codec_context.thread_count, stream.codec_context.max_b_frames = 1, 0
        started = time.process_time()
        for original in originals:
            original.pict_type = av.video.frame.PictureType.NONE
            stream.encode(original)
        stream.encode(None)
        encode_s = (time.process_time() - started) / len(originals)
    return {"decode_ms": 1000 * decode_s, "answer_ms": 1000 * answer_s, "encode_ms": 1000 * encode_s}


def repeated(recording: Path, path: Path, frames: int) -> Path:
    """Copy the packets again and again, so that decoding costs what it does for the recording."""
    with av.open(str(recording)) as source, av.open(str(path), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        written = 0
        while written < frames:
            source.seek(0)
            offset = None
            for packet in source.demux(video=0):
                if packet.pts is not None and packet.dts is not None and packet.duration:
                    offset = written * packet.duration if offset is None else offset
                    packet.pts, packet.dts, packet.stream = packet.pts + offset, packet.dts + offset, stream
                    target.mux(packet)
                    written += 1
            if offset is None:
                raise VqlaError(f"{recording}: has no timed frames; give an MP4 file")
    return path


def measure(source: Path, lines: Path, *options: str) -> dict[str, float]:
    """The time is the whole command's, with its start-up."""
    started, megabytes = time.perf_counter(), []
    arguments = [sys.executable, "-m", "vqla", "stream", str(source), f"--jsonl={lines}", *options]
    process = psutil.Popen(arguments, stderr=subprocess.PIPE, text=True)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            megabytes.append(process.memory_info().rss / 1e6)
        time.sleep(0.02)
    if process.returncode:
        raise VqlaError(process.stderr.read())
    seconds = time.perf_counter() - started
    with lines.open("rb") as file:
        frames = sum(1 for _ in file)
    tenths = [float(np.median(part)) for part in np.array_split([size for size in megabytes if size], 10)]
    return {
        "frames": frames,
        "fps": frames / seconds,
        "peak_mb": max(megabytes),
        "second_tenth_mb": tenths[1],
        "last_tenth_mb": tenths[-1],
    }


if __name__ == "__main__":
    main()
