import csv
import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import ImageColor

from vqla.apps.summarize.chart import draw_chart
from vqla.model.metadata import NOT_VISIBLE, Question
from vqla.model.queries import query
from vqla.model.results import Answer, Result
from vqla.timeline.lanes import Lane, answer_lane, overview, overview_questions, tools_of
from vqla.timeline.legend import IN_VIEW, model_name
from vqla.timeline.over_time import answer_over_time
from vqla.timeline.samples import DAMAGED, Packer, Timeline
from vqla.timeline.tables import total_rows, write_csv

WHERE = Question("Where is the hook?", "location", "hook", answers=("left", "right", "top", NOT_VISIBLE))
DOING = Question("What is the hook doing?", "state", "hook", answers=("cut", "idle", NOT_VISIBLE))
PHASE = Question("What is the phase?", "phase", answers=("opening", "closing"), has_box=False)
VISIBLE = Question("Is the hook visible?", "presence", "hook", answers=("no", "yes"), absent="no")
QUESTIONS = (WHERE, DOING, PHASE)
STEP = 0.25
LETTERS = {
    "c": ("left", "cut", "opening"),
    "r": ("right", "cut", "opening"),
    "t": ("top", "cut", "opening"),
    "i": ("left", "idle", "opening"),
    "?": ("left", NOT_VISIBLE, "opening"),
    "-": (NOT_VISIBLE, NOT_VISIBLE, "opening"),
    "=": (NOT_VISIBLE, NOT_VISIBLE, "closing"),
}


def result_of(letter):
    if letter in "0x":
        return Result("no-signal" if letter == "0" else "not-surgery", [])
    return Result(
        "ok",
        [
            Answer(it.text, text, 0.9123, (1.1, 2.2, 1900.3, 4.4) if it.has_box and text != it.absent else None)
            for it, text in zip(QUESTIONS, LETTERS[letter], strict=True)
        ],
    )


def piece_of(letters, start_s=0.0):
    """A letter for each sample; `!` is damage, and a space is no sample."""
    packer = Packer(QUESTIONS)
    times = ((start_s + number * STEP, number, letter) for number, letter in enumerate(letters) if letter != " ")
    rows = [packer.marker(t, DAMAGED) if it == "!" else packer.row(t, n, result_of(it)) for t, n, it in times]
    return packer.piece(start_s, start_s + len(letters) * STEP, rows)


def timeline_of(letters, start_s=0.0):
    return Timeline.join([piece_of(letters, start_s)], start_s, start_s + len(letters) * STEP, STEP, Packer(QUESTIONS))


def lanes_of(letters, start_s=0.0):
    return {lane.name: list(lane) for lane in overview(timeline_of(letters, start_s))}


@pytest.mark.parametrize("start_s", [0, 36000])
def test_a_clean_change_stays_where_it_is_and_counts_from_the_beginning(start_s):
    assert lanes_of("----cccccccciiii----", start_s)["hook"] == [(1, 3, "cut"), (3, 4, "idle")]


def test_flicker_is_left_out_but_a_short_visit_is_not():
    assert lanes_of("-----c-----ccccc-cccicccc--------cccc------")["hook"] == [(2.75, 6.25, "cut"), (8.25, 9.25, "cut")]


@pytest.mark.parametrize("seed", range(10))
def test_a_tools_interval_begins_and_ends_with_a_frame_that_shows_it(seed):
    letters = "".join(np.random.default_rng(seed).choice(list("c-"), 200))
    intervals = lanes_of(letters)["hook"]
    assert {letters[round(start / STEP)] + letters[round(end / STEP) - 1] for start, end, _ in intervals} == {"cc"}


def test_a_first_frame_that_is_a_little_late_leaves_no_hole():
    assert lanes_of(" cccc")["hook"] == [(0, 1.25, "cut")]
    assert lanes_of(" " * 12 + "cccc")["unseen"] == [(0, 3, "no-frames")]


def test_a_phase_must_last_longer_than_an_action():
    assert lanes_of("-" * 40 + "=" * 12 + "-" * 40 + "=" * 40)["phase"] == [(0, 23, "opening"), (23, 33, "closing")]


def test_doubt_about_an_answer_does_not_make_the_tool_vanish():
    timeline = timeline_of("crt-crt--crtcrt-crtc")
    lane = answer_lane(timeline, 0)
    assert (lane.ends - lane.starts).sum() == 5
    assert lanes_of("????????")["hook"] == [(0, 2, "")]


def test_unseen_time_is_neither_presence_nor_absence():
    letters = "cccc0cccxxxx----!   cccc" + " " * 16 + "cccc"
    lanes = lanes_of(letters)
    assert lanes["unseen"] == [(1, 1.25, "no-signal"), (2, 3, "not-surgery"), (4, 5, "damaged"), (6, 10, "no-frames")]
    assert lanes["hook"] == [(0, 1, "cut"), (1.25, 2, "cut"), (5, 6, "cut"), (10, 11, "cut")]
    totals = {row[1:4]: row[4:] for row in total_rows("a", overview(timeline_of(letters)), 11)}
    assert totals["recording", "seen", ""] == ("", 4.75, "")
    assert totals["tool", "hook", ""] == (4, 3.75, round(3.75 / 4.75, 4))
    assert totals["unseen", "no-frames", ""] == (1, 4, "")
    assert totals["phase", "closing", ""] == (0, 0, 0)


@pytest.mark.parametrize("doubt", ["unreliable", "unsure"])
def test_doubtful_actions_and_phases_are_shown_only_when_asked_for(doubt):
    timeline = timeline_of("cccccccc")
    if doubt == "unsure":
        timeline.rows["confidences"] = 0.4
    else:
        timeline = replace(timeline, packer=Packer([replace(it, reliable=it is WHERE) for it in QUESTIONS]))
    assert [interval for lane in overview(timeline) for interval in lane] == [(0, 2, "")]
    assert [interval for lane in overview(timeline, True) for interval in lane] == [(0, 2, "opening"), (0, 2, "cut")]


def test_a_change_of_action_is_not_a_new_appearance():
    totals = {row[1:4]: row[4:6] for row in total_rows("a", overview(timeline_of("cccciiiicccc")), 3)}
    assert (totals["tool", "hook", ""], totals["action", "hook", "cut"]) == ((1, 3), (2, 2))


def test_pieces_join_in_any_order_and_what_lies_between_is_not_scanned():
    pieces = [piece_of("cccc", 20), piece_of("cccc", 11), piece_of("cccc", 10)]
    *_, hook, unseen = overview(Timeline.join(pieces, 5, 30, STEP, Packer(QUESTIONS)))
    assert list(hook) == [(5, 7, "cut"), (15, 16, "cut")]
    assert list(unseen) == [(0, 5, "not-scanned"), (7, 15, "not-scanned"), (16, 25, "not-scanned")]
    assert list(overview(Timeline.join([], 0, 0, STEP, Packer(QUESTIONS)))[-1]) == []


@pytest.mark.parametrize("seed", range(20))
def test_phases_and_unseen_time_tile_any_recording(seed):
    rng = np.random.default_rng(seed)
    letters = "".join(str(letter) * int(rng.integers(1, 14)) for letter in rng.choice(list("cri?-=0x! "), 30))
    lanes = lanes_of(letters)
    tiles = sorted(lanes["phase"] + lanes["unseen"])
    assert [start for start, _, _ in tiles] + [len(letters) * STEP] == [0] + [end for _, end, _ in tiles]
    for start, end, _ in lanes["hook"]:
        assert not any(start < other_end and other_start < end for other_start, other_end, _ in lanes["unseen"])


@pytest.mark.parametrize("seed", range(10))
def test_thinning_keeps_the_time_covered_in_few_intervals(seed):
    rng = np.random.default_rng(seed)
    edges = rng.exponential(rng.choice([0.1, 20], 4000, p=[0.99, 0.01])).cumsum()
    lane = Lane("tool", "hook", ("a", "b"), edges[::2], edges[1::2], rng.integers(0, 2, 2000))
    thin = lane.thinned(0, edges[-1], 100)
    assert len(thin.starts) <= 200
    assert (thin.ends - thin.starts).sum() == pytest.approx((lane.ends - lane.starts).sum())
    assert (thin.starts[1:] >= thin.ends[:-1] - 1e-9).all()
    long = {(start, label) for start, end, label in lane if end - start > edges[-1] / 100}
    assert long
    assert long <= {(start, label) for start, _, label in thin}


def test_the_chart_of_a_long_recording_does_not_blow_up_brief_visits():
    def painted(length_s):
        starts = np.arange(0, 10800, 5.0)
        hook = Lane("tool", "hook", ("",), starts, starts + length_s, np.zeros(len(starts), int))
        unseen = Lane("unseen", "unseen", (), np.zeros(0), np.zeros(0), np.zeros(0, int))
        chart = np.asarray(draw_chart("a", "b", [hook, unseen], QUESTIONS, 10800))
        return (chart == ImageColor.getrgb(IN_VIEW)).all(axis=2).sum()

    assert painted(1.5) / painted(5) == pytest.approx(0.3, abs=0.05)


def test_presence_comes_from_the_best_question_that_can_tell_absence():
    never_absent = Question("Where is the bag?", "location", "bag", answers=("left", "right"))
    boxless = Question("Is the probe visible?", "presence", "probe", answers=("yes", "no"), has_box=False, absent="no")
    questions = (WHERE, DOING, VISIBLE, never_absent, boxless, PHASE)
    assert tools_of(questions) == [("hook", 2, 1, 2), ("probe", 4, None, None)]
    assert overview_questions(questions) == [DOING, VISIBLE, boxless, PHASE]


def test_packed_results_come_back_as_they_were():
    results = [result for _, result in Packer(QUESTIONS).results(piece_of("c-!0x").rows)]
    assert results == list(map(result_of, "c-0x"))


@pytest.mark.parametrize(
    ("asked", "answer", "intervals"),
    [
        (query("when", "hook"), "0:02 to 0:04, 0:05 to 0:07, 0:12 to 0:14", [(2, 4), (5, 7), (12, 14)]),
        (query("when", "hook", action="idle"), "0:05 to 0:07", [(5, 7)]),
        (query("duration", "hook"), "0:06", [(2, 4), (5, 7), (12, 14)]),
        (query("times", "hook"), "2", [(2, 4), (5, 7), (12, 14)]),  # it may have stayed while there was no signal
        (query("start", stage="closing"), "0:14", [(14, 24)]),
        (query("used", stage="opening"), "hook", [(2, 4), (5, 7), (12, 14)]),
        (query("used", stage="closing"), "none", []),
    ],
)
def test_questions_about_time_say_what_could_not_be_seen(asked, answer, intervals):
    letters = "-" * 8 + "c" * 8 + "0" * 4 + "i" * 8 + "-" * 20 + "c" * 8 + "=" * 40
    found = answer_over_time(asked, overview(timeline_of(letters), doubtful=True))
    assert (found.answer, found.intervals_s, found.unseen_s) == (
        f"{answer} (1.0 s could not be seen)",
        intervals,
        [(4, 5)],
    )
    assert found.confidence == (0.9123 if intervals else None)


def test_names_stay_text_in_a_spreadsheet():
    file = io.StringIO()
    write_csv(file, ["name"], [["=1+1", "@x", "-a", 'a,"b"\nc', -1.5]])
    assert list(csv.reader(io.StringIO(file.getvalue())))[1] == ["'=1+1", "'@x", "'-a", 'a,"b"\nc', "-1.5"]


def test_a_trained_model_goes_by_the_name_of_its_run(engine, tmp_path):
    assert model_name(engine.model) == "drawings"
    assert model_name(replace(engine.model, path=tmp_path / "frames" / "model.int8.onnx")) == "frames"
