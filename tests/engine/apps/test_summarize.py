import csv
import os
import shutil
import signal
import subprocess
from functools import partial
from pathlib import Path

import pytest
from PIL import Image, ImageColor

from support import command, refused
from support.operations import BLACK_S, LENGTH_S, RATE, damaged, drawn, write_operation, write_paused
from support.videos import write_video
from vqla import Engine, VqlaError
from vqla.apps.summarize import summarizer
from vqla.apps.summarize.folder import SummaryFolder
from vqla.apps.summarize.scanner import Scanner, ScanOptions
from vqla.apps.summarize.workers import local_cores
from vqla.timeline.legend import UNSEEN


@pytest.fixture(scope="module")
def operation(tmp_path_factory):
    return write_operation(tmp_path_factory.mktemp("operation") / "operation.mp4")


@pytest.fixture(scope="module")
def archive(operation, tmp_path_factory):
    """The command's run over a folder such as users have."""
    root = tmp_path_factory.mktemp("archive")
    cases = root / "cases"
    for name in ("a", "b"):
        (cases / name).mkdir(parents=True)
    shutil.copy(operation, cases / "a/vidéo 1.MP4")
    damaged(operation, cases / "b/vidéo 1.MP4", 7, 9)
    write_operation(cases / "late.ts", start_s=3600)
    write_paused(cases / "paused.mkv")
    whole = write_operation(root / "whole.mkv").read_bytes()
    (cases / "cut.mkv").write_bytes(whole[: len(whole) // 2])
    (cases / "bad.mp4").write_text("not a video")
    (cases / "._bad.mp4").write_text("macOS left this")
    (cases / "notes.txt").write_text("not asked for")
    arguments = command("vqla", "summarize", "cases", "missing.mp4", "--model=drawings")
    return root / "summary", subprocess.run(arguments, cwd=root, capture_output=True, text=True, timeout=300)


def rows(folder, table, recording=None, **cells):
    with (folder / f"{table}.csv").open(encoding="utf-8", newline="") as file:
        found = [row for row in csv.DictReader(file) if cells.items() <= row.items()]
    return [row for row in found if recording is None or row["recording"].endswith(recording)]


def spans(folder, recording, **cells):
    return [(float(row["start_s"]), float(row["end_s"])) for row in rows(folder, "intervals", recording, **cells)]


def about(*pairs, within=0.4):
    return [pytest.approx(pair, abs=within) for pair in pairs]


def summarize(engine, paths, folder, rate=3, overwrite=False):
    files, workers = summarizer.find_recordings(paths), partial(local_cores, jobs=1)
    return summarizer.summarize(
        Scanner(engine, ScanOptions(rate)), files, SummaryFolder(folder, overwrite), workers, overwrite
    )


@pytest.mark.parametrize("recording", ["a/vidéo 1.MP4", "late.ts"])
def test_intervals_follow_the_drawn_tools(archive, recording):
    folder, _ = archive
    assert spans(folder, recording, kind="unseen") == spans(folder, recording, name="no-signal") == about(BLACK_S)
    for tool in ("grasper", "scissors", "hook"):
        intervals = spans(folder, recording, kind="tool", name=tool)
        judged = []
        for number in range(LENGTH_S * RATE):
            box = drawn(number)[1].get(tool)
            if box is None or box[0] == box[2] or box[2] < 480:  # not while it is half in view
                in_view = box is not None and box[0] < box[2]
                judged.append(in_view == any(start <= number / RATE < end for start, end in intervals))
        assert sum(judged) > 0.9 * len(judged), tool
    assert {row["detail"] for row in rows(folder, "intervals", recording, name="grasper")} == {"open", "closed"}


def test_totals_add_up_the_intervals_and_leave_out_unseen_time(archive):
    folder, _ = archive
    totals = {(it["kind"], it["name"], it["detail"]): it for it in rows(folder, "totals", "a/vidéo 1.MP4")}
    length, seen, unseen, grasper = (
        float(totals[kind, name, ""]["duration_s"])
        for kind, name in [("recording", "length"), ("recording", "seen"), ("unseen", "no-signal"), ("tool", "grasper")]
    )
    assert length == pytest.approx(LENGTH_S, abs=0.01) == seen + unseen
    assert grasper == pytest.approx(sum(b - a for a, b in spans(folder, "a/vidéo 1.MP4", name="grasper")), abs=0.02)
    assert float(totals["tool", "grasper", ""]["share_of_seen"]) == pytest.approx(grasper / seen, abs=0.001)


def test_damage_a_pause_and_a_missing_end_are_not_absence(archive):
    folder, done = archive
    assert spans(folder, "b/vidéo 1.MP4", name="damaged") == about((7, 9))
    assert not any(start < 8 < end for start, end in spans(folder, "b/vidéo 1.MP4", kind="tool"))
    assert spans(folder, "paused.mkv", kind="unseen") == spans(folder, "paused.mkv", name="no-frames") == about((2, 22))
    ((start, end),) = spans(folder, "cut.mkv", name="damaged")
    assert 4 < start < 10 and end == pytest.approx(LENGTH_S, abs=0.2)
    assert "(damaged, no-signal)" in done.stderr


def test_a_bad_file_is_named_in_the_table_and_stops_no_other(archive):
    folder, done = archive
    failed = {row["recording"]: row["detail"] for row in rows(folder, "totals", name="failed")}
    assert list(failed) == ["cases/bad.mp4"] and "not a video" in failed["cases/bad.mp4"]
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "missing.mp4: no such file" in done.stderr
    assert done.stderr.splitlines()[-1].startswith("vqla: 2 failed, as said above; 5 summarized")


def test_each_recording_has_its_own_picture(archive):
    folder, _ = archive
    colours = {path.name: {it for _, it in Image.open(path).getcolors(1 << 20)} for path in folder.glob("*.png")}
    assert set(colours) == {"vidéo 1.png", "vidéo 1-2.png", "late.png", "paused.png", "cut.png"}
    with_damage = {name for name in colours if ImageColor.getrgb(UNSEEN["damaged"].colour) in colours[name]}
    assert with_damage == {"vidéo 1-2.png", "cut.png"}
    assert [row["detail"] for row in rows(folder, "totals", "b/vidéo 1.MP4", name="picture")] == ["vidéo 1-2.png"]


def test_finished_work_is_skipped_and_kept(engine, tmp_path):
    first, second = (write_operation(tmp_path / f"{number}.mp4", 1, start_s=number) for number in (1, 2))
    folder = tmp_path / "summary"
    assert summarize(engine, [first, tmp_path / "." / "1.mp4"], folder) == (1, 0, 0)
    assert summarize(engine, [second], folder) == (1, 0, 0)
    table = (folder / "intervals.csv").read_bytes()
    assert spans(folder, "1.mp4") and spans(folder, "2.mp4")
    assert summarize(engine, [first, second], folder) == (0, 2, 0)
    second.unlink()
    assert summarize(engine, [first, second], folder) == (0, 1, 1)
    assert (folder / "intervals.csv").read_bytes() == table

    write_operation(first, 2)  # a second stick, with the same name
    assert summarize(engine, [first], folder) == (1, 0, 0)
    assert [row["duration_s"] for row in rows(folder, "totals", name="length")] == ["1.0", "2.0", "1.0"]
    with pytest.raises(VqlaError, match="another --rate"):
        summarize(engine, [first], folder, rate=2)
    with pytest.raises(VqlaError, match="another model"):
        summarize(Engine("robotic"), [first], folder)
    assert summarize(engine, [first], folder, rate=2, overwrite=True) == (1, 0, 0)


def test_a_recording_is_known_by_its_content_and_every_file_is_accounted_for(engine, tmp_path):
    (cases := tmp_path / "cases").mkdir()
    write_operation(tmp_path / "a.ts", 1).rename(cases / "a.m2t")
    write_operation(tmp_path / "b.mp4", 2).rename(cases / "no ending")
    shutil.copy(cases / "a.m2t", cases / "copy.m2t")
    (cases / "notes.txt").write_text("not a video")
    folder = tmp_path / "summary"
    assert summarize(engine, [cases], folder) == (2, 0, 0)
    skipped = {Path(row["file"]).name: row["reason"] for row in rows(folder, "skipped")}
    assert skipped == {"notes.txt": "holds no video", "copy.m2t": f"a copy of {cases / 'a.m2t'}"}
    table = (folder / "totals.csv").read_bytes()
    assert summarize(engine, [shutil.copytree(cases, tmp_path / "moved", copy_function=shutil.copy)], folder) == (
        0,
        2,
        0,
    )
    assert (folder / "totals.csv").read_bytes() == table


def test_a_file_that_was_copied_in_part_is_done_again_and_counts_once(engine, tmp_path):
    whole = write_operation(path := tmp_path / "a.ts", 2).read_bytes()
    for content in (whole[: len(whole) // 2], whole):
        path.write_bytes(content)
        assert summarize(engine, [path], tmp_path / "summary") == (1, 0, 0)
    assert [row["duration_s"] for row in rows(tmp_path / "summary", "totals", name="length")] == ["2.0"]


def test_a_chart_that_cannot_be_drawn_loses_no_row(engine, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("vqla.apps.summarize.scanner.draw_chart", lambda *_: 1 / 0)
    assert summarize(engine, [write_operation(tmp_path / "a.mp4", 1)], tmp_path / "summary") == (1, 0, 0)
    assert spans(tmp_path / "summary", "a.mp4") and "chart cannot be drawn" in capsys.readouterr().err


def test_other_files_in_the_output_folder_are_left_alone(engine, tmp_path):
    recording = write_operation(tmp_path / "case.mp4", 1)
    for name in ("case.png", "totals.csv"):
        (tmp_path / name).write_text("mine")
    with pytest.raises(VqlaError, match="--overwrite"):
        summarize(engine, [recording], tmp_path)
    (tmp_path / "totals.csv").unlink()
    summarize(engine, [recording], tmp_path)
    assert (tmp_path / "case.png").read_text() == "mine" and (tmp_path / "case-2.png").exists()


def test_odd_names_and_odd_recordings(engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "=1+1.mp4", [drawn(0)[0]])
    write_video(tmp_path / "raw.h264", [drawn(number)[0] for number in range(30)])  # it states no length
    write_video(tmp_path / "b.mp4", [drawn(1)[0]]).rename(os.fsdecode(b"caf\xe9.mp4"))
    paths = [path.relative_to(tmp_path) for path in tmp_path.iterdir()]
    assert summarize(engine, paths, tmp_path / "out") == (3, 0, 0)
    assert {row["recording"] for row in rows(tmp_path / "out", "totals")} == {"'=1+1.mp4", "raw.h264", "caf\\udce9.mp4"}
    assert spans(tmp_path / "out", "raw.h264", kind="unseen") == []


def test_an_interrupted_run_keeps_what_it_finished(operation, tmp_path):
    for number in range(40):
        (tmp_path / f"{number}.mp4").write_bytes(operation.read_bytes() + b"\0\0\0\x09free" + bytes([number]))
    arguments = command("vqla", "summarize", tmp_path, "--model=drawings", "-o", tmp_path / "out")
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        finished = process.stderr.readline().partition(": ")[0]
        process.send_signal(signal.SIGTERM)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    lengths = {row["recording"]: float(row["duration_s"]) for row in rows(tmp_path / "out", "totals", name="length")}
    assert finished in lengths and len(lengths) < 40 and set(lengths.values()) == {LENGTH_S}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["."], "holds no recordings"), (["a.mp4"], "no such file"), (["a.mp4", "--rate=nan"], "--rate is nan")],
)
def test_mistakes_are_refused_before_anything_is_written(arguments, cause, tmp_path):
    assert cause in refused("vqla", "summarize", *arguments, "--model=drawings", cwd=tmp_path)
    assert not list(tmp_path.iterdir())
