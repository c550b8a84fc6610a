import threading

import pytest

from textclf.support.threads import thread_map


def test_items_run_at_the_same_time_and_keep_their_order():
    meeting = threading.Barrier(3, timeout=60)

    def square(number):
        meeting.wait()
        return number * number

    assert thread_map(square, range(9), threads=3) == [number * number for number in range(9)]


def test_an_error_in_a_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        thread_map(lambda number: 1 / number, range(2), threads=2)
