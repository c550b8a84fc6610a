import numpy as np

from textclf.data.rows import NO_INFORMATION, Rows

TIMES = np.array(["2026-01-01", "2026-02-01", "2026-03-01"], "datetime64[s]")
ROWS = Rows(
    ["a", "b", "c"],
    {"age": [30.0, None, 50.0]},
    weights=np.array([1.0, 2.0, 3.0]),
    groups=np.array(["x", "y", "x"], object),
    times=TIMES,
    sources=np.array(["given", "picked", "random"], object),
)


def test_all_that_is_known_of_a_row_goes_with_it():
    taken = ROWS.take(np.array([2, 1]))
    assert (taken.texts, taken.columns) == (["c", "b"], {"age": [50.0, None]})
    assert (taken.weights.tolist(), taken.groups.tolist()) == ([3, 2], ["x", "y"])
    assert (taken.times == TIMES[[2, 1]]).all() and taken.is_representative.tolist() == [True, False]


def test_joined_rows_that_lack_something_get_what_says_nothing():
    joined = Rows.concat([ROWS.take(slice(1, 2)), Rows(["d"])])
    assert (joined.texts, joined.columns) == (["b", "d"], {"age": [None, NO_INFORMATION]})
    assert (joined.weights.tolist(), joined.sources.tolist()) == ([2, 1], ["picked", "given"])
    assert (joined.groups.tolist(), np.isnat(joined.times).tolist()) == (["y", None], [False, True])
