import pytest

from operations import drawn
from test_benchmarks import benchmark
from videos import write_video


@pytest.mark.slow
def test_summarize_is_timed_beside_decoding(clip):
    row = benchmark("summarize.py", clip, "--frames=180", "--files=2", "--model=drawings")
    assert row["frames"] == 180
    assert row["share_of_decoding"] == pytest.approx(row["summarize_fps"] / row["decoding_fps"])


@pytest.mark.slow
@pytest.mark.usefixtures("chromium")
def test_the_page_is_timed_on_a_recording_of_three_hours(tmp_path):
    clip = write_video(tmp_path / "small.mp4", (drawn(it)[0][::6, ::6] for it in range(30)))
    row = benchmark("replay.py", clip, "--model=drawings", "--seconds=1", "--seeks=2")
    assert row["length_s"] >= 3 * 3600
    assert all(value > 0 for value in row.values())
