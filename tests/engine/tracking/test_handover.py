import threading
import time

import numpy as np
import pytest

from support import CLIP
from support.streaming import wait_until
from vqla import Handover, VqlaError

IMAGE, OTHER = CLIP.draw(80)[0], CLIP.draw(200)[0]


class Gate:
    """Holds a session's inference until it is opened."""

    def __init__(self, session):
        self.entered, self.opened = threading.Event(), threading.Event()
        self.session, self._run, session.run = session, session.run, self

    def __call__(self, *arguments):
        self.entered.set()
        assert self.opened.wait(60)
        return self._run(*arguments)


def test_submit_does_not_wait_the_newest_frame_wins_and_the_buffer_is_the_callers_again(engine):
    gate, results, buffer = Gate(engine.session()), [], IMAGE.copy()
    with Handover(gate.session, results.append, max_age_s=600, smooth=False) as handover:
        for number in range(10):
            buffer[:] = OTHER if number == 9 else IMAGE
            assert handover.submit(buffer, pixel_format="rgb", time_s=number / 30) == number
            buffer[:] = 0
            assert gate.entered.wait(60)
        assert handover.latest() is None and not handover.wait(0.01)
        gate.opened.set()
        assert handover.wait(60) and handover.latest() == results[-1]
    assert [(each.frame, each.time_s) for each in results] == [(0, 0), (9, 0.3)] and handover.dropped == 8
    assert [each.result.answers for each in results] == [
        engine.session()(it, pixel_format="rgb").answers for it in (IMAGE, OTHER)
    ]
    with pytest.raises(VqlaError, match="closed"):
        handover.submit(IMAGE, pixel_format="rgb")


def test_a_result_is_too_old_by_when_its_frame_was_submitted(engine):
    gate, results = Gate(engine.session()), []
    with Handover(gate.session, results.append, max_age_s=0.05) as handover:
        handover.submit(IMAGE, pixel_format="rgb")
        time.sleep(0.06)
        gate.opened.set()
        handover.wait()
        assert len(results) == 1 and handover.latest() is None


def test_no_result_for_earlier_questions_is_given(engine):
    gate, results = Gate(engine.session("where is the hook")), []
    with Handover(engine.session("where is the scissors"), results.append, max_age_s=600) as handover:
        handover.submit(IMAGE, pixel_format="rgb")
        wait_until(handover.latest)
        handover.ask(gate.session)
        assert handover.latest() is None
        handover.submit(IMAGE, pixel_format="rgb")
        assert gate.entered.wait(60)
        handover.ask(engine.session("where is the grasper"))
        gate.opened.set()
        handover.wait()
        assert handover.latest() is None
        handover.submit(IMAGE, pixel_format="rgb")
        handover.wait()
    assert [each.result.answers[0].question.split()[3] for each in results] == ["scissors", "grasper"]


def test_errors_reach_the_caller(engine):
    with Handover(engine.session(), lambda _: 1 / 0) as handover:
        with pytest.raises(VqlaError, match="shape"):
            handover.submit(IMAGE[0], pixel_format="rgb")
        with pytest.raises(VqlaError, match="timestamp"):
            handover.submit(IMAGE, pixel_format="rgb", time_s=float("nan"))
        handover.submit(IMAGE, pixel_format="rgb")
        for call in (handover.wait, handover.latest, lambda: handover.submit(IMAGE, pixel_format="rgb")):
            with pytest.raises(ZeroDivisionError):
                call()
    called = threading.Event()
    with pytest.raises(ZeroDivisionError), Handover(engine.session(), lambda _: called.set() or 1 / 0) as handover:
        handover.submit(IMAGE, pixel_format="rgb")
        assert called.wait(60)


def test_frames_of_changing_formats_from_several_threads_are_never_mixed_up(engine):
    session, results = engine.session(), []
    luma = np.ascontiguousarray(OTHER[..., 0])
    kinds = [
        (IMAGE, {"pixel_format": "rgb"}),
        (OTHER[::-1], {"pixel_format": "bgr"}),
        ((luma, luma[:180]), {"pixel_format": "nv12", "matrix": "bt709", "full_range": False}),
    ]

    def submit(kind):
        for _ in range(50):
            handover.submit(kinds[kind][0], time_s=kind, **kinds[kind][1])
            time.sleep(0.001)

    with Handover(session, results.append, smooth=False) as handover:
        threads = [threading.Thread(target=submit, args=[kind]) for kind in range(3)]
        for step in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                step(thread)
        handover.wait()
    expected = [session(frame, **options) for frame, options in kinds]
    assert all(each.result.answers == expected[each.time_s].answers for each in results)
    assert len(results) + handover.dropped == handover.submitted == 150
