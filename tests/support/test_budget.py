import math
from types import SimpleNamespace

import pytest

from textclf.support import budget
from textclf.support.budget import TimeBudget


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(budget, "time", clock)
    return clock


def test_time_from_before_a_resume_counts_and_a_pause_does_not(clock):
    limit = TimeBudget(100, spent=10)
    clock.now += 5
    limit.spend(20)
    with limit.paused():
        clock.now += 500
    assert (limit.elapsed, limit.remaining) == (35, 65)


def test_a_portion_is_a_share_of_what_remains(clock):
    limit = TimeBudget(100)
    clock.now += 60
    assert limit.portion(0.25).remaining == 10
    assert TimeBudget().portion(0.25).remaining == math.inf


def test_an_overdrawn_budget_affords_nothing(clock):
    limit = TimeBudget(10)
    assert limit.affords(2, reserve=3) == 3
    clock.now += 11
    assert (limit.remaining, limit.affords(2)) == (-1, 0)
