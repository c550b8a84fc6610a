"""Runs a request's training processes, with their progress on the screen and Ctrl-C passed on."""

import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from textclf.training.job import Job
from textclf.training.supervisor import Supervisor
from textclf.workers.cluster import Cluster

from .progress import RunDisplay

# A launcher that passes signals on, such as `timeout`, makes one Ctrl-C arrive twice within this time.
_ECHO_SECONDS = 0.02


def supervise(
    job: Job, workers: Sequence[Cluster | None], record: Callable[[dict[str, Any]], None] = lambda event: None
) -> dict[str, Any]:
    """Run the job once for each of `workers`. Only the chief's log is in the model folder."""
    display = RunDisplay()

    def show(event: dict[str, Any]) -> None:
        if event["event"] not in ("step", "alive", "download"):
            record(event)
        display.show(event)

    with tempfile.TemporaryDirectory(prefix="textclf-") as logs:
        jobs = [
            replace(
                job, cluster=item, log_path=Path(logs, f"{item.index}.log") if item and item.index else job.log_path
            )
            for item in workers
        ]
        supervisor = Supervisor(jobs, show)
        with _signals_go_to(supervisor), display:
            return supervisor.run()


@contextmanager
def _signals_go_to(supervisor: Supervisor) -> Iterator[None]:
    first = None

    def handle(number: int, _: object) -> None:
        nonlocal first
        if first is None:
            first = time.monotonic()
            supervisor.stop()
        elif number == signal.SIGINT and time.monotonic() - first > _ECHO_SECONDS:
            supervisor.kill()

    earlier = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
