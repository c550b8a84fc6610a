"""Says now and then that a long command is still at work, and how far it is."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from textclf.support.budget import TimeBudget
from textclf.support.progress import duration, every, status

from .terminal import note

# This leaves room, within 30 s, for a native call that keeps other threads waiting.
_SECONDS_BETWEEN_LINES = 20.0
# A command that uses less of a CPU than this, and names no work, is waiting for its input.
_IDLE_CPU_SHARE = 0.01


@contextmanager
def signs_of_life() -> Iterator[None]:
    clock, cpu_seconds = TimeBudget(), time.process_time()

    def say() -> None:
        nonlocal cpu_seconds
        earlier, cpu_seconds, work = cpu_seconds, time.process_time(), status()
        if work or cpu_seconds - earlier > _IDLE_CPU_SHARE * _SECONDS_BETWEEN_LINES:
            # The main thread may have just closed the stream, as `native_output` does.
            with suppress(ValueError):
                note(f"Still working after {duration(clock.elapsed)}. {work}".strip())

    with every(_SECONDS_BETWEEN_LINES, say):
        yield
