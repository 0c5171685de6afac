import pytest

from test_benchmarks import benchmark


@pytest.mark.slow
def test_latency_times_every_frame():
    rows = benchmark("latency.py", "--model=drawings", "--seconds=0.2")
    live, submit, ask = rows.values()
    assert live["count"] + live["dropped"] == submit["count"] == 12 and ask["count"] == 1
    assert all(0 < row["median_ms"] <= row["p99_ms"] <= row["most_ms"] for row in rows.values())


def test_smoothing_takes_out_shake_and_adds_little_lag(clip):
    plain, smoothed = benchmark("smoothing.py", clip, "--model=drawings").values()
    assert smoothed["shake_px"] < plain["shake_px"] and smoothed["changes"] <= plain["changes"]
    assert 0 < smoothed["box_lag_ms"] < 60 and smoothed["answer_lag_most_ms"] < 300
