import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from textclf.text import batching
from textclf.text.batching import epoch_batches, prediction_batches

LENGTHS = np.random.default_rng(0).integers(1, 200, 1000)


def training_batches(lengths, batch_size, pool, seed, epoch, start=0):
    rows = np.arange(len(lengths))
    return list(
        epoch_batches(rows, lengths.take, batch_size=batch_size, pool=pool, seed=seed, epoch=epoch, start=start)
    )


@given(st.integers(1, 300), st.integers(1, 70), st.integers(1, 9))
def test_an_epoch_has_each_row_once_in_batches_of_nearly_equal_size(rows, batch_size, pool):
    batches = training_batches(LENGTHS[:rows], batch_size, pool, seed=0, epoch=0)
    sizes = [len(batch) for batch in batches]
    assert sorted(np.concatenate(batches)) == list(range(rows))
    assert max(sizes) <= min(batch_size, min(sizes) + 1)


def test_batches_depend_on_seed_and_epoch_alone():
    def order(seed, epoch):
        return np.concatenate(training_batches(LENGTHS, 32, 8, seed, epoch)).tolist()

    assert order(1, 2) == order(1, 2)
    assert order(1, 3) != order(1, 2) != order(2, 2)


def test_grouping_by_length_leaves_little_padding():
    padded = sum(len(batch) * LENGTHS[batch].max() for batch in training_batches(LENGTHS, 32, 8, 0, 0))
    assert padded < 1.2 * LENGTHS.sum()


def test_prediction_batches_cover_every_row_within_the_token_limit():
    batches = list(prediction_batches(LENGTHS, max_tokens=1000))
    assert sorted(np.concatenate(batches)) == list(range(1000))
    assert max(len(batch) * LENGTHS[batch].max() for batch in batches) <= 1000


def test_blocks_give_each_row_once_resume_anywhere_and_mix_a_sorted_file(monkeypatch):
    monkeypatch.setattr(batching, "_BLOCK_ROWS", 200)
    lengths = np.ones(5003, int)
    batches = training_batches(lengths, 32, 4, 0, 0)
    assert sorted(np.concatenate(batches)) == list(range(5003))
    assert {len(batch) for batch in batches} == {31, 32}
    assert all(0.1 < np.mean(batch < 2500) < 0.9 for batch in batches)
    for start in (1, 6, 100, len(batches)):
        assert [list(rows) for rows in training_batches(lengths, 32, 4, 0, 0, start)] == list(
            map(list, batches[start:])
        )
    assert set(np.concatenate(batches[:6])) != set(np.concatenate(training_batches(lengths, 32, 4, 0, 1)[:6]))
