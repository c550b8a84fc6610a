"""Runs a function on several threads. Unlike an executor, this still works once the main thread has ended."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_side_by_side(function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """The results in order. The caller is one of the threads, and an error in any of them is raised in it."""
    waiting = deque(enumerate(items))
    results: dict[int, Result] = {}
    errors: list[BaseException] = []

    def work() -> None:
        while not errors:
            try:
                index, item = waiting.popleft()
            except IndexError:
                return
            try:
                results[index] = function(item)
            except BaseException as error:
                errors.append(error)

    helpers = []
    try:
        # Where no more threads may be started, those that there are do the work.
        with suppress(RuntimeError):
            for _ in range(min(threads, len(items)) - 1):
                helper = threading.Thread(target=work, name="textclf-predict")
                helper.start()
                helpers.append(helper)
        work()
    finally:
        waiting.clear()
        for helper in helpers:
            helper.join()
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(items))]
