"""Runs a function on several threads."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import TypeVar

from textclf.support.progress import working

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int, name: str | None = None
) -> list[Result]:
    """The results in order. With a `name`, the work reports its progress.

    The caller is one of the threads. With `Executor.map` it would wake for each result, which slows small batches.
    """
    pending, results = iter(list(enumerate(items))), dict[int, Result]()

    def work(advance: Callable[[float], None] | None) -> None:
        try:
            for index, item in pending:
                results[index] = function(item)
                if advance:
                    advance(1)
        finally:
            # After an error or Ctrl-C, this leaves the other threads nothing to take.
            deque(pending, maxlen=0)

    # An executor takes no work once the main thread has ended, though other threads may go on predicting.
    helper_count = min(threads, len(items)) - 1 if threading.main_thread().is_alive() else 0
    progress = working(name, len(items)) if name else nullcontext()
    with progress as advance, ThreadPoolExecutor(threads, "textclf-predict") as pool:
        helpers = [pool.submit(work, advance) for _ in range(helper_count)]
        work(advance)
    for helper in helpers:
        helper.result()
    return [results[index] for index in range(len(items))]
