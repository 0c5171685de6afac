import base64
import csv
import io
import json
import os
import re
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle

import av
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from support import live
from support.operations import BLACK_S, LENGTH_S, RATE, damaged, drawn, write_operation
from support.servers import serving
from support.streaming import wait_until
from vqla.apps.serve.picked_file import BLOCK_BYTES
from vqla.imaging.colours import TOOL_COLOURS

expect.set_options(timeout=60_000)
MARKUP = "<img src=x onerror=alert(1)>"
SOURCES = ["1 mpeg2.avi", "2 damaged.mp4", f"3 {MARKUP}.mp4"]
SHOWN = "Number(picture.dataset.time)"


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    write_operation(folder / SOURCES[0], codec="mpeg2video")  # which browsers cannot play
    damaged(write_operation(folder / ".whole.mp4"), folder / SOURCES[1], 6, 10)
    (folder / SOURCES[2]).write_text("not a video")
    return folder


@pytest.fixture(scope="module")
def server(cases, tmp_path_factory):
    """It must write nothing."""
    home = tmp_path_factory.mktemp("home")
    before = set(cases.iterdir())
    with serving(cases, cwd=home, env=os.environ | {"HOME": str(home), "TMPDIR": str(home)}) as server:
        yield server
    assert [path for path in home.rglob("*") if path.is_file()] == [] and set(cases.iterdir()) == before


@pytest.fixture
def page(chromium):
    """It must raise no error, and ask for nothing but its own server."""
    page, faults = chromium.new_page(viewport={"width": 1000, "height": 700}), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
    yield page
    page.context.close()
    assert [it for it in faults if "CONNECTION_REFUSED" not in it] == []  # the icon, after a server has stopped


def until(page, expression):
    page.wait_for_function(f"() => {expression}")


def showing(page, number):
    until(page, f"Math.abs({SHOWN} * {RATE} - {number}) < 0.1")


def click_at(page, time_s, length_s=LENGTH_S):
    page.click("#tracks", position={"x": page.evaluate("tracks.clientWidth") * time_s / length_s, "y": 10})


def ask(page, text):
    page.fill("#question", text)
    page.press("#question", "Enter")


def on_show(page):
    """The frame's stated number, and what the page has drawn."""
    time_s, url = page.evaluate(f"[{SHOWN}, picture.toDataURL()]")
    canvas = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
    picture = canvas.crop(canvas.getchannel("A").point(lambda it: it == 255).getbbox()).convert("RGB")
    return round(time_s * RATE), picture


def check_in_step(page):
    """The picture is the frame that the page says, and the grasper's box is round the grasper in that frame."""
    number, picture = on_show(page)
    pixels, scale = np.asarray(picture.resize((480, 360)), int), picture.width / 480
    near = range(max(0, number - 3), number + 4)
    assert min(near, key=lambda it: np.abs(pixels - drawn(it)[0]).mean()) == number
    ink = np.abs(np.asarray(picture, int) - TOOL_COLOURS[0]).max(axis=2) < 12
    left, top, right, bottom = drawn(number)[1]["grasper"] * scale
    row, column = ink[round((top + bottom) / 2)].nonzero()[0], ink[:, round((left + right) / 2)].nonzero()[0]
    assert (row[0], row[-1]) == pytest.approx((left, right), abs=20 * scale)
    assert max(np.abs(column - edge).min() for edge in (top, bottom)) < 20 * scale
    return number


def download(page, button):
    with page.expect_download() as waiting:
        page.click(button)
    return waiting.value.suggested_filename, waiting.value.path().read_text()


def test_play_seek_and_step_keep_the_box_on_its_tool(server, page):
    page.goto(server.address)
    showing(page, 0)
    ask(page, "wheres the graspre")
    expect(page.locator("#answers .answer")).to_have_text(re.compile("left-"))
    click_at(page, 5.03)
    showing(page, 75)
    check_in_step(page)
    page.click("#forward")
    showing(page, 76)
    for number in range(75, 63, -1):  # over a key frame, and past what one step back fetches
        page.keyboard.press("ArrowLeft")
        showing(page, number)
    assert check_in_step(page) == 64

    page.keyboard.press("Space")
    for time_s in (4.6, 5.2):
        until(page, f"{SHOWN} > {time_s}")
        check_in_step(page)
    page.select_option("#speed", "8")
    showing(page, LENGTH_S * RATE - 1)
    expect(page.locator("#play")).to_have_attribute("aria-label", "Play")

    page.reload()
    showing(page, LENGTH_S * RATE - 1)
    expect(page.locator("#answers .asked")).to_have_text(["Where is the grasper located?"])


def test_questions_are_suggested_and_refused_with_a_reason(server, page):
    page.goto(server.address)
    showing(page, 0)
    page.fill("#question", "where sci")
    expect(page.get_by_role("option", name="Where")).to_have_text(["Where is the scissors located?"])
    page.press("#question", "ArrowDown")
    page.press("#question", "Enter")
    expect(page.locator("#lane-names li").first).to_have_text("Where is the scissors located?")
    ask(page, f"where is the {MARKUP}")
    expect(page.locator("#refusal")).to_contain_text(f"cannot answer 'where is the {MARKUP}'")
    expect(page.locator("#answers li")).to_have_count(1)
    page.click("#answers button")
    expect(page.locator("#lane-names li")).to_have_text(["grasper", "hook", "scissors", "could not see"])


def test_the_timeline_fills_without_playing_and_downloads(server, page):
    page.goto(server.address)
    expect(page.locator("#progress")).to_have_text("Fully scanned")
    ask(page, "show me the hook")
    expect(page.locator("#lane-names li")).to_have_count(5)
    width = page.evaluate("tracks.clientWidth")
    for time_s, text in [(1, "hook: not in view"), (3, "No signal"), (8, "hook: in view")]:
        page.hover("#tracks", position={"x": width * time_s / LENGTH_S, "y": 24 + 19 * 2.5})
        expect(page.locator("#tip")).to_contain_text(text)

    name, text = download(page, "#csv")
    table = list(csv.DictReader(io.StringIO(text)))
    assert name == "1 mpeg2.csv"
    assert {row["name"] for row in table if row["kind"] == "answer"} == {"Where is the hook located?"}
    (black,) = [(float(row["start_s"]), float(row["end_s"])) for row in table if row["kind"] == "unseen"]
    assert black == pytest.approx(BLACK_S, abs=0.4)
    lines = [json.loads(line) for line in download(page, "#jsonl")[1].splitlines()]
    assert [line["frame"] for line in lines] == list(range(0, LENGTH_S * RATE, RATE // 3))
    (answer,) = lines[8 * 3]["answers"]
    assert answer["box_xyxy"] == pytest.approx(drawn(8 * RATE)[1]["hook"], abs=20)

    page.click("#zoom-in")
    click_at(page, 2.07)
    showing(page, RATE)


def test_time_that_cannot_be_seen_and_a_bad_file_are_plain(server, page):
    page.goto(f"{server.address}#s=1&t=3&q=0")
    expect(page.locator("#notice")).to_contain_text("No signal")
    expect(page.locator("#answers .answer")).to_have_text("Cannot tell: no signal")
    expect(page.locator("#legend")).to_contain_text("damaged")
    click_at(page, 9)
    expect(page.locator("#remark")).to_have_text("There are no pictures from 0:06 to 0:10")
    expect(page.locator("#notice")).to_be_hidden()
    until(page, f"{SHOWN} > 5.5 && {SHOWN} < 6")
    page.click("#play")
    until(page, f"{SHOWN} >= 10")

    page.select_option("#sources", label=SOURCES[2])
    expect(page.locator("#notice")).to_contain_text(f"{MARKUP}.mp4: not a video")
    page.select_option("#sources", label=SOURCES[0])
    showing(page, 0)
    expect(page.locator("#notice")).to_be_hidden()


def test_a_recording_is_opened_from_the_browser(cases, page, tmp_path):
    picked = write_operation(tmp_path / "vidéo.avi", codec="utvideo", seconds=2)
    assert picked.stat().st_size > BLOCK_BYTES
    with serving("-q", "where is the grasper") as server:
        page.goto(server.address)
        expect(page.locator("#answers li")).to_have_count(1)
        page.set_input_files("#file", cases / SOURCES[2])
        expect(page.locator("#notice")).to_contain_text("not a video")
        page.set_input_files("#file", picked)
        expect(page.locator("#progress")).to_have_text("Fully scanned")
        click_at(page, 1.63, length_s=2)
        showing(page, 24)
        check_in_step(page)
        assert download(page, "#csv")[0] == "vidéo.csv"
    expect(page.locator("#notice")).to_contain_text("Not connected")
    page.set_input_files("#file", picked)
    expect(page.locator("#notice")).to_contain_text("Not connected")
    expect(page.locator("#waiting")).to_be_hidden()


def test_a_reload_keeps_the_questions_and_the_place_and_asks_for_a_picked_file(server, cases, page):
    page.goto(server.address)
    showing(page, 0)
    page.click("#play")
    until(page, f"{SHOWN} > 1.5")
    page.reload()
    until(page, f"{SHOWN} > 0.9")
    page.set_input_files("#file", cases / ".whole.mp4")
    showing(page, 0)
    click_at(page, 5.03)
    showing(page, 75)
    page.reload()
    expect(page.locator("#again")).to_be_visible()
    ask(page, "where is the hook")
    expect(page.locator("#answers li")).to_have_count(1)
    page.reload()
    expect(page.locator("#answers li")).to_have_count(1)
    page.set_input_files("#file", cases / ".whole.mp4")
    showing(page, 75)


def test_cards_downloads_and_bars_agree(page, tmp_path):
    with serving(write_operation(tmp_path / "late.ts", 9, start_s=100), "-q", "where is the hook") as server:
        page.goto(server.address)
        expect(page.locator("#progress")).to_have_text("Fully scanned")
        lines = [json.loads(line) for line in download(page, "#jsonl")[1].splitlines()]
        assert lines[0]["time_s"] == 0  # as in the CSV
        click_at(page, 6.02, length_s=9)
        for line in lines[18:23]:
            showing(page, line["frame"])
            (answer,) = line["answers"]
            expect(page.locator("#answers li")).to_contain_text(f"{answer['answer']}{answer['confidence']:.0%}")
            for number in range(1, 6):
                page.keyboard.press("ArrowRight")
                showing(page, line["frame"] + number)
        (bar,) = [row for row in csv.DictReader(io.StringIO(download(page, "#csv")[1])) if row["name"] == "hook"]
        page.click(
            "#tracks",
            position={"x": page.evaluate("tracks.clientWidth") * float(bar["start_s"]) / 9 - 2, "y": 24 + 19 * 2.5},
        )
        showing(page, float(bar["start_s"]) * RATE)
        expect(page.locator("#answers .answer")).not_to_have_text("not-visible")


def test_queries_get_a_card_and_a_lane_and_intervals_are_links(server, page):
    page.goto(f"{server.address}#t=1.5")
    expect(page.locator("#progress")).to_have_text("Fully scanned")
    ask(page, "how many tools are there")
    expect(page.locator("#answers .answer")).to_have_text("2")
    expect(page.locator("#lane-names li").first).to_have_text("How many tools are visible?")
    ask(page, "when was the hook used")
    expect(page.locator("#answers .answer").last).to_contain_text("could not be seen")
    page.reload()
    page.click("#answers .intervals a")
    until(page, f"{SHOWN} > 6 && {SHOWN} < 7")
    assert json.loads(download(page, "#jsonl")[1].splitlines()[5])["answers"][0]["answer"] == "2"


def test_in_a_small_window_what_was_asked_is_in_view_and_space_presses_a_button(server, page):
    page.set_viewport_size({"width": 700, "height": 600})
    page.goto(f"{server.address}#q=0,1,2,3,4,5,6")
    showing(page, 0)
    ask(page, "which tools are visible")
    expect(page.locator("#answers li").nth(7)).to_be_in_viewport(ratio=0.9)
    ask(page, "is it safe")
    expect(page.locator("#refusal")).to_be_in_viewport(ratio=0.9)
    page.focus("#forward")
    page.keyboard.press("Space")
    showing(page, 1)
    expect(page.locator("#play")).to_have_attribute("aria-label", "Play")


def test_a_live_file_is_named_without_its_folder_and_is_whole(page, tmp_path):
    with serving(write_operation(tmp_path / "case.mp4", 2), "--realtime") as server:
        page.goto(server.address)
        expect(page.locator("#notice")).to_contain_text("has ended")
        table = list(csv.DictReader(io.StringIO(download(page, "#csv")[1])))
        assert {row["recording"] for row in table} == {"case.mp4"}
        assert max(float(row["end_s"]) for row in table) == pytest.approx(2, abs=0.1)


def test_a_folder_of_frames_plays(page, tmp_path):
    for number in range(12):
        Image.fromarray(drawn(number)[0]).save(tmp_path / f"frame{number}.jpg")
    with serving(tmp_path) as server:
        page.goto(server.address)
        expect(page.locator("#progress")).to_have_text("Fully scanned")
        page.click("#play")
        until(page, f"{SHOWN} === 11 / 25")


@pytest.mark.slow
def test_an_rtsp_source_is_shown_without_its_password(page, tmp_path):
    def is_published():
        with suppress(av.FFmpegError), av.open(camera.rtsp, options={"rtsp_transport": "tcp"}):
            return True

    with ExitStack() as stack:
        stack.callback((camera := live.Server(tmp_path)).kill)
        sender = stack.enter_context(live.Sender(camera.rtsp, "rtsp"))
        wait_until(is_published)
        page.goto(stack.enter_context(serving(camera.rtsp, "-q", "where is the grasper")).address)
        expect(page.locator("#answers .answer")).to_have_text(re.compile("left-"))
        sender.mode = "silent"
        expect(page.locator("#notice")).to_contain_text("No live picture")
        assert live.PASSWORD not in page.content() + "".join(download(page, "#csv"))


@contextmanager
def sending(pipe, chunks):
    """At about the pace of a camera, until the block ends."""
    done = threading.Event()

    def send():
        while not done.wait(1 / RATE):
            pipe.write(next(chunks))
            pipe.flush()

    sender = threading.Thread(target=send, daemon=True)
    sender.start()
    try:
        yield
    finally:
        done.set()
        sender.join(60)


def test_a_live_source_that_stalls_shows_no_stale_answer(page, tmp_path):
    video = write_operation(tmp_path / "live.ts", 2).read_bytes()
    size = len(video) // (2 * RATE) // 188 * 188
    chunks = cycle(video[start : start + size] for start in range(0, len(video), size))
    with serving("-", "-q", "where is the grasper", stdin=subprocess.PIPE) as server:
        page.goto(server.address)
        expect(page.locator("#on-air")).to_be_visible()
        expect(page.locator("#play")).to_be_hidden()
        with sending(server.process.stdin.buffer, chunks):
            expect(page.locator("#answers .answer")).to_have_text(re.compile("left-"))
            expect(page.locator("#legend")).to_contain_text(re.compile("open|closed"))
        expect(page.locator("#notice")).to_contain_text("No live picture")
        expect(page.locator("#answers .answer")).to_have_text("Cannot tell: no picture")
        assert ",tool,grasper," in download(page, "#csv")[1]
        with sending(server.process.stdin.buffer, chunks):
            expect(page.locator("#notice")).to_be_hidden()
