"""Keeps track of the long work that is under way, so that another thread can say how far it is."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TypeVar

from textclf.support.budget import TimeBudget

Item = TypeVar("Item")
Result = TypeVar("Result")

_POLL_SECONDS = 0.2
# The outermost work first.
_under_way: list[Callable[[], str]] = []


def status() -> str:
    """A sentence for each piece of work that is under way in this process."""
    return " ".join(filter(None, (describe() for describe in _under_way.copy())))


@contextmanager
def reporting(describe: Callable[[], str]) -> Iterator[None]:
    """Within this block, `status` includes what `describe` says."""
    _under_way.append(describe)
    try:
        yield
    finally:
        _under_way.remove(describe)


@contextmanager
def working(name: str, total: float) -> Iterator[Callable[[float], None]]:
    """Work of a known amount. Gives the function to call with each amount that is done, from any thread."""
    clock, amounts, seconds = TimeBudget(), list[float](), 0.0

    def advance(amount: float) -> None:
        nonlocal seconds
        amounts.append(amount)
        seconds = clock.elapsed

    def describe() -> str:
        if not (done := sum(amounts)):
            return f"{name}."
        return f"{name}: {done / total:.0%}, {time_left(seconds * total / done - clock.elapsed)}."

    with reporting(describe):
        yield advance


def tracked(name: str, items: Sequence[Item]) -> Iterable[Item]:
    """The items, as work of which each is an equal part."""
    with working(name, len(items)) as advance:
        for item in items:
            yield item
            advance(1)


def time_left(seconds: float) -> str:
    if seconds <= 0:
        return "taking longer than expected"
    return f"about {duration(seconds)} left"


def duration(seconds: float) -> str:
    return f"{max(1, seconds):.0f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"


def interruptibly(work: Callable[[], Result], check_in: Callable[[], None]) -> Result:
    """Do work that has no steps in another thread, since Python handles a signal only between native calls.

    Ctrl-C, or an exception from `check_in`, ends the wait. The work then runs on to its end, or to that of the process.
    """
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while wait([outcome], _POLL_SECONDS).not_done:
        check_in()
    return outcome.result()


@contextmanager
def every(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    """Within this block, another thread calls `action` at this interval."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
