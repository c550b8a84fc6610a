"""Runs a function on several threads."""

import concurrent.futures
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_map(function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """The results in order. The caller is one of the threads, and an error in any of them ends the work at once."""
    pending = iter(list(enumerate(items)))
    results: dict[int, Result] = {}

    def work() -> None:
        try:
            for index, item in pending:
                results[index] = function(item)
        finally:
            # After an error, this leaves the other threads nothing to take.
            deque(pending, maxlen=0)

    helpers = []
    with ExitStack() as stack:
        # No thread starts once the main thread has ended, or past the system's limit. The caller then works alone.
        with suppress(RuntimeError):
            pool = stack.enter_context(concurrent.futures.ThreadPoolExecutor(threads, "textclf-predict"))
            for _ in range(min(threads, len(items)) - 1):
                helpers.append(pool.submit(work))
        work()
    for helper in helpers:
        helper.result()
    return [results[index] for index in range(len(items))]
