"""`TimeBudget`: the one clock by which runs, searches and solvers keep to their time."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager


class TimeBudget:
    """A limit of `seconds`, counted from now, of which `spent` are gone already. Without a limit it is a stopwatch."""

    def __init__(self, seconds: float | None = None, *, spent: float = 0.0) -> None:
        self.seconds = seconds
        self._started = time.monotonic() - spent

    @property
    def is_limited(self) -> bool:
        return self.seconds is not None

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    @property
    def remaining(self) -> float:
        """Negative once the budget is overdrawn, and infinite without a limit."""
        return math.inf if self.seconds is None else self.seconds - self.elapsed

    def portion(self, share: float) -> "TimeBudget":
        """A budget that starts now, with this share of what remains."""
        return TimeBudget(share * self.remaining if self.is_limited else None)

    def affords(self, seconds_each: float, *, reserve: float = 0.0) -> int:
        """How many pieces of work fit in what remains of a limited budget, leaving `reserve` seconds."""
        return max(0, int((self.remaining - reserve) / seconds_each))

    def spend(self, seconds: float) -> None:
        """Count time that passed elsewhere, such as before a run was interrupted."""
        self._started -= seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Time inside, such as that of a download, does not count."""
        pause = TimeBudget()
        try:
            yield
        finally:
            self.spend(-pause.elapsed)
