"""What smoothing does to flicker and to lag, and how well tracks last, on a recording. It needs no labels."""

import json
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from vqla import Answer, Engine, VideoSession
from vqla.cli.running import ArgumentParser, run_command
from vqla.errors import VqlaError
from vqla.video import VideoReader

BLINK_S = 0.2  # an answer that is shown for less is flicker
LASTING_S = 0.4  # and one that the model keeps for this long is a real change
JUMP = 0.05  # of the frame's width, between two frames


def main() -> None:
    parser = ArgumentParser(prog="smoothing.py", description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--model", default="laparoscopic")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()

    def command() -> None:
        session = Engine(args.model).session()
        videos = {"--no-smooth": VideoSession(session, smooth=False), "smoothed": VideoSession(session)}
        answers: dict[str, list[list[Answer]]] = {name: [] for name in videos}
        listed = {name: Counter[int | None]() for name in videos}
        with VideoReader(args.recording) as reader:
            for frame, time_s in reader:
                results = {name: video.answer(frame, time_s) for name, video in videos.items()}
                if all(result.status == "ok" for result in results.values()):
                    for name, result in results.items():
                        answers[name].append(result.answers)
                        listed[name].update(tool.track for tool in result.tools or ())
        if not answers["smoothed"]:
            raise VqlaError(f"{args.recording}: shows no surgery; give a recording that the model can answer about")
        tracks = {name: list(zip(*frames, strict=True)) for name, frames in answers.items()}
        rate, width = float(reader.rate), frame.planes[0].shape[1]
        rows = {name: flicker(track, rate, width) for name, track in tracks.items()}
        for name, frames in listed.items():
            longest = sum(count for _, count in frames.most_common(2)) / (2 * len(answers[name]))
            rows[name] |= {"tracks": len(frames), "two_longest_tracks_hold": longest}
        rows["smoothed"] |= lag(tracks["--no-smooth"], tracks["smoothed"], rate, width)
        table = (f"{name:12}" + "".join(f"  {key} {it:.3g}" for key, it in row.items()) for name, row in rows.items())
        print(json.dumps(rows, indent=2) if args.json else "\n".join(table))

    run_command(parser.prog, command)


type Tracks = Sequence[Sequence[Answer]]  # by question, then by frame


def runs(track: Sequence[Answer]) -> list[tuple[str, int, int]]:
    """Each answer's text, first frame and length."""
    groups = (list(group) for _, group in groupby(range(len(track)), lambda number: track[number].answer))
    return [(track[group[0]].answer, group[0], len(group)) for group in groups]


def boxes(tracks: Tracks) -> np.ndarray:
    return np.array([[answer.box_xyxy or [np.nan] * 4 for answer in track] for track in tracks])


def flicker(tracks: Tracks, rate: float, width: int) -> dict[str, float]:
    """Shake is how far a corner lies from halfway between where it was and where it goes, jumps aside."""
    corners = boxes(tracks)
    steps = np.abs(np.diff(corners, axis=1)).max(axis=2)
    steady = (steps[:, 1:] < JUMP * width) & (steps[:, :-1] < JUMP * width)
    return {
        "changes": sum(len(runs(track)) - 1 for track in tracks),
        "blinks": sum(length < BLINK_S * rate for track in tracks for _, _, length in runs(track)[1:-1]),
        "box_jumps": int((steps >= JUMP * width).sum()),
        "shake_px": float(np.abs(np.diff(corners, 2, axis=1))[steady].mean() / 2),
    }


def lag(plain: Tracks, smoothed: Tracks, rate: float, width: int) -> dict[str, float]:
    """How late lasting changes show, and the delay that best lays the plain boxes over the smoothed ones."""
    delays = [
        next((late for late in range(length) if slow[first + late].answer == answer), length) / rate
        for quick, slow in zip(plain, smoothed, strict=True)
        for answer, first, length in runs(quick)[1:]
        if length >= LASTING_S * rate
    ]
    quick_boxes, slow_boxes = boxes(plain), boxes(smoothed)
    # Velocity is taken across neighbours, so that a frame's own shake does not pass for movement.
    velocity = (quick_boxes[:, 4:] - quick_boxes[:, :-4]) * rate / 4
    behind = (quick_boxes - slow_boxes)[:, 2:-2]
    same_tool = (np.abs(behind).max(axis=2) < JUMP * width) & (np.abs(velocity).max(axis=2) < JUMP * width * rate / 4)
    velocity, behind = velocity[same_tool], behind[same_tool]
    return {
        "lasting_changes": len(delays),
        "answer_lag_median_ms": 1000 * float(np.median(delays or [0])),
        "answer_lag_most_ms": 1000 * max(delays, default=0),
        "box_lag_ms": 1000 * float((behind * velocity).sum() / (velocity**2).sum()),
    }


if __name__ == "__main__":
    main()
