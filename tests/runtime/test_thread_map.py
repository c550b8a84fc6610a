import threading

import pytest

from textclf.runtime.engines.thread_map import thread_map


def test_items_run_at_the_same_time_and_keep_their_order():
    meeting = threading.Barrier(3, timeout=60)

    def square(number):
        meeting.wait()
        return number * number

    assert thread_map(square, range(9), threads=3) == [number * number for number in range(9)]


def test_an_error_in_a_helper_reaches_the_caller():
    caller, meeting = threading.current_thread(), threading.Barrier(2, timeout=60)

    def fail_in_a_helper(_):
        meeting.wait()
        if threading.current_thread() is not caller:
            raise MemoryError("in a helper")

    with pytest.raises(MemoryError, match="in a helper"):
        thread_map(fail_in_a_helper, range(2), threads=2)


def test_ctrl_c_leaves_the_remaining_items_undone():
    started = []

    def interrupted(number):
        started.append(number)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        thread_map(interrupted, range(100), threads=2)
    assert len(started) <= 2
