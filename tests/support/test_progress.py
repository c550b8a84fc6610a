import _thread
import signal
import threading
import time

import pytest
from sklearn.svm import LinearSVC

from textclf.model.engines.linear import LinearEngine
from textclf.support.progress import status, tracked, working


def test_the_status_has_each_level_of_the_work_with_its_time_left(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    with working("Fitting", 10) as advance:
        assert status() == "Fitting."
        now[0] += 60
        advance(1)
        seen = []
        for _ in tracked("Encoding", range(4)):
            seen.append(status())
            now[0] += 10
    assert seen[1] == "Fitting: 10%, about 9 min left. Encoding: 25%, about 30 s left."
    assert status() == ""


def test_fitting_and_scoring_say_how_far_they_are(small, rows, monkeypatch):
    seen, original = [], LinearEngine.logits
    monkeypatch.setattr(LinearEngine, "logits", lambda *arguments: seen.append(status()) or original(*arguments))
    small("ngram").fit(*rows(60)).evaluate(*rows(600, seed=1))
    assert any(line.startswith("Fitting: 50%, ") for line in seen)
    assert any(line.startswith("Evaluating. Scoring 600 texts") for line in seen)


def test_ctrl_c_ends_a_fit_while_the_solver_is_still_at_work(small, rows, monkeypatch):
    may_end, has_ended = threading.Event(), threading.Event()

    def long_fit(*_, **__):
        try:
            _thread.interrupt_main()
            may_end.wait(60)
        finally:
            has_ended.set()

    monkeypatch.setattr(LinearSVC, "fit", long_fit)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            small("ngram").fit(*rows(60))
        assert not has_ended.is_set()
    finally:
        may_end.set()
        signal.signal(signal.SIGINT, earlier)
