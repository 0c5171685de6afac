"""Times the page of `vqla serve` in headless Chromium, on a recording that is repeated to any length."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import Page, sync_playwright

from streaming import repeated
from vqla._util.files import check_input
from vqla.cli.running import ArgumentParser, run_command
from vqla.errors import VqlaError
from vqla.video import VideoReader

# Notes the wall-clock time and the frame's time of each picture that is drawn.
WATCH = """
window.drawn = [];
new MutationObserver(([{ target }]) => drawn.push([performance.now() / 1000, Number(target.dataset.time)]))
    .observe(document, { subtree: true, attributeFilter: ["data-time"] });
for (const type of ["pointerdown", "keydown"])
    addEventListener(type, () => (window.acted = performance.now() / 1000), true);
"""
AFTER_ACTING = "drawn.at(-1)[0] > acted && drawn.at(-1)[0] - acted"


def main() -> None:
    parser = ArgumentParser(prog="replay.py", description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--model", default="laparoscopic")
    parser.add_argument("--minutes", type=float, default=180, help="the least length of the recording")
    parser.add_argument("--seconds", type=float, default=5, help="of each measurement of a rate")
    parser.add_argument("--seeks", type=int, default=20)
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()

    def command() -> None:
        check_input(args.recording)
        if not shutil.which("chromium"):
            raise VqlaError("chromium is not on the PATH; install it")
        with tempfile.TemporaryDirectory() as folder:
            with VideoReader(args.recording) as reader:
                frames, source = round(args.minutes * 60 * reader.rate), args.recording
                if frames > (reader.frame_count or 0):
                    source = repeated(args.recording, Path(folder, "long.mp4"), frames)
            row = measure(source, args.model, args.seconds, args.seeks)
        print(json.dumps(row, indent=2) if args.json else "\n".join(f"{key:28}{row[key]:10.3f}" for key in row))

    run_command(parser.prog, command)


def measure(source: Path, model: str, seconds: float, seeks: int) -> dict[str, float]:
    """The browser runs on the same cores as the server, and the timeline is being scanned throughout."""
    with VideoReader(source) as reader:
        length_s = reader.duration_s or 0
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": 1440, "height": 900})
        page.add_init_script(WATCH)
        started = time.perf_counter()
        server = psutil.Popen(
            [sys.executable, "-m", "vqla", "serve", str(source), "--model", model],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        try:
            if not (address := server.stdout.readline().strip()):
                raise VqlaError(server.stderr.read())
            row = {"length_s": length_s, "server_start_s": time.perf_counter() - started}
            page.goto(address)
            row["first_picture_s"] = wait(page, "drawn[0]?.[0]")
            row["scan_times_real_time"] = scan_speed(page, seconds, length_s)
            row |= seek_times(page, seeks)
            for speed in (1, 4):
                row |= playback(page, speed, seconds, length_s)
            return row | {"server_mb": server.memory_info().rss / 1e6}
        finally:
            server.terminate()
            server.wait()


def wait(page: Page, expression: str) -> float:
    return page.wait_for_function(f"() => {expression}", polling=50).json_value()


def scan_speed(page: Page, seconds: float, length_s: float) -> float:
    """While paused, from the page's start until `seconds` have passed or the scan is done."""
    wait(page, f"progress.dataset.share == 1 || performance.now() > {seconds * 1000}")
    before = page.evaluate("progress.dataset.share")
    wait(page, f"progress.dataset.share == 1 || progress.dataset.share !== {json.dumps(before)}")
    return length_s * page.evaluate("progress.dataset.share / (performance.now() / 1000)")


def seek_times(page: Page, count: int) -> dict[str, float]:
    """From a click at a random place, and from a step back just after it, to the picture."""
    seeks, steps = [], []
    for share in np.random.default_rng(0).uniform(0.1, 0.95, count):
        click(page, share)
        seeks.append(wait(page, AFTER_ACTING))
        page.keyboard.press("ArrowLeft")
        steps.append(wait(page, AFTER_ACTING))
    return {
        "seek_median_s": float(np.median(seeks)),
        "seek_worst_s": max(seeks),
        "step_back_s": float(np.median(steps)),
    }


def playback(page: Page, speed: int, seconds: float, length_s: float) -> dict[str, float]:
    page.select_option("#speed", str(speed))
    click(page, 0.01 * speed)
    wait(page, AFTER_ACTING)
    page.click("#play")
    page.wait_for_timeout(1000 * min(seconds, length_s / speed / 2))
    wait(page, "drawn.filter(([now]) => now > acted).length > 2")
    drawn = np.array(page.evaluate("drawn.filter(([now]) => now > acted).slice(1)"))
    page.click("#play")
    wall_s, video_s = drawn[-1] - drawn[0]
    return {f"speed_at_{speed}x": video_s / wall_s, f"pictures_a_second_at_{speed}x": (len(drawn) - 1) / wall_s}


def click(page: Page, share: float) -> None:
    page.click("#tracks", position={"x": share * page.evaluate("tracks.clientWidth"), "y": 10})


if __name__ == "__main__":
    main()
