"""The host's part of a frame on a GPU back end, measured with every call to the driver made free. Needs no GPU."""

import gc
import json
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice

import numpy as np

from stand_in_driver import BACKEND, StandIn, stand_in_driver
from vqla import Engine
from vqla.cli.running import ArgumentParser, run_command
from vqla.imaging.drawings import Clip
from vqla.imaging.frames import frame_from_array

QUESTIONS = 6
DISTINCT_FRAMES = 16


def main() -> None:
    parser = ArgumentParser(prog="gpu_host.py", description=__doc__)
    parser.add_argument("--model", default="laparoscopic")
    parser.add_argument("--frames", type=int, default=3000)
    args = parser.parse_args()

    def command() -> None:
        with stand_in_driver() as stand_in:
            print(json.dumps(measure(stand_in, args.model, args.frames), indent=2))
            gc.collect()

    run_command(parser.prog, command)


def measure(stand_in: StandIn, model: str, count: int) -> dict[str, float]:
    """Medians, in microseconds, for 1280x1024 RGB. They include the stand-in's own calls."""
    engine, clip = Engine(model, backend=BACKEND), Clip(width=1280, height=1024)
    session = engine.session([question.text for question in engine.questions[:QUESTIONS]])
    plain = [clip.draw(19 * number)[0] for number in range(DISTINCT_FRAMES)]
    pinned = [engine.frame_buffer(frame.shape) for frame in plain]
    for buffer, frame in zip(pinned, plain, strict=True):
        buffer[:] = frame
    tools = len(session(plain[0], pixel_format="rgb").tools or ())
    stand_in.is_free = True

    def median_us(step: Callable[[np.ndarray], object], frames: list[np.ndarray]) -> float:
        times = []
        for frame in islice(cycle(frames), count):
            started = time.perf_counter()
            step(frame)
            times.append(time.perf_counter() - started)
        return round(1e6 * float(np.median(times)), 1)

    return {
        "tools_in_view": tools,
        "ordinary_memory_us": median_us(partial(session, pixel_format="rgb"), plain),
        "pinned_memory_us": median_us(partial(session, pixel_format="rgb"), pinned),
        "pinned_memory_to_raw_outputs_us": median_us(lambda it: session.run(frame_from_array(it, "rgb"), None), pinned),
    }


if __name__ == "__main__":
    main()
