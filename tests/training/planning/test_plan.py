import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from textclf import InputError
from textclf.data.examples import Examples
from textclf.training.planning.planner import plan_run
from textclf.training.spec import TrainSpec


def plan(texts, labels, groups=None, weights=None, validation=None, **settings):
    data = Examples.from_python(texts, labels, weights=weights, groups=groups)
    return plan_run(TrainSpec("cnn", settings), data, validation and Examples.from_python(*validation))


def numbered(count):
    return [f"text {index}" for index in range(count)]


def test_the_split_is_stratified_even_if_the_file_is_sorted():
    labels = np.repeat(["a", "b", "c"], [700, 250, 50])
    held_out = labels[plan(numbered(1000), labels).validation_rows]
    assert np.unique(held_out, return_counts=True)[1].tolist() == [70, 25, 5]


def test_an_automatic_split_keeps_duplicates_together():
    texts = numbered(200) + [text.upper() for text in numbered(200)]
    result = plan(texts, ["a", "b"] * 200)
    assert len(result.validation_rows) >= 30
    assert not set(result.training_rows % 200) & set(result.validation_rows % 200)


@given(st.lists(st.tuples(st.integers(0, 150), st.integers(0, 7), st.integers(0, 120)), min_size=120, max_size=200))
def test_any_split_keeps_groups_and_duplicates_apart_and_every_label_in_training(rows):
    texts, labels, groups = np.array([*rows, (0, 0, 0), (1, 1, 1)]).T
    result = plan([f"t{text}" for text in texts], labels, groups, validation_fraction=0.3)
    training, validation = result.training_rows, result.validation_rows
    assert sorted([*training, *validation]) == list(range(len(texts)))
    assert set(labels[training]) == set(labels)
    assert not set(texts[training]) & set(texts[validation])
    assert not set(groups[training]) & set(groups[validation])


def test_a_few_large_groups_still_give_a_validation_set():
    result = plan(numbered(300), ["a", "b"] * 150, groups=np.repeat([1, 2, 3], 100))
    assert len(result.validation_rows) == 100


@pytest.mark.parametrize("seed", range(20))
def test_one_huge_group_is_never_what_is_held_out(seed):
    groups = np.r_[np.zeros(701), np.arange(1, 300)]
    assert len(plan(numbered(1000), ["a"] * 700 + ["b"] * 300, groups, seed=seed).validation_rows) < 120


def test_rows_of_weight_zero_are_not_held_out():
    assert (plan(numbered(600), ["a", "b"] * 300, weights=[1] * 300 + [0] * 300).validation_rows < 300).all()


def test_labels_with_two_rows_each_still_give_a_validation_set():
    result = plan(numbered(2000), np.arange(2000) // 2)
    assert len(result.validation_rows) == 200
    assert len(set(result.training_rows // 2)) == 1000


def test_validation_rows_that_are_also_in_training_do_not_validate():
    texts, labels = numbered(140), ["a", "b"] * 70
    result = plan(texts[:100], labels[:100], validation=(texts[80:], labels[80:]))
    assert result.texts_of(result.validation_rows) == texts[100:]
    # The command's training process gets it so.
    assert pickle.loads(pickle.dumps(result)).datasets[1].place(0) == "X[20]"
    assert [finding.message[:12] for finding in result.findings if finding.code == "rows_left_out"] == ["20 of the 60"]
    with pytest.raises(InputError, match=r"20 of the 20 rows .* cannot validate"):
        plan(texts[:100], labels[:100], validation=(texts[80:100], labels[80:100]))


def test_class_and_sample_weights_multiply():
    weights = plan(numbered(4), [0, 0, 0, 1], weights=[1, 2, 1, 1], class_weight="balanced").weights
    np.testing.assert_allclose(weights / weights[0], [1, 2, 1, 3])
    weights = plan(numbered(4), [0, 0, 0, 1], class_weight={1: 5}).weights
    np.testing.assert_allclose(weights, [0.5, 0.5, 0.5, 2.5])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"texts": [], "labels": []}, "no rows"),
        ({"labels": ["a"] * 30}, "every row has the label 'a'"),
        ({"labels": list(range(30))}, "look like ids"),
        ({"labels": ["a", None] * 15}, r"y\[1\] is None"),
        ({"labels": [1.0, np.nan] * 15}, r"y\[1\] is nan"),
        ({"labels": [0.5, 1.0] * 15}, "a fraction"),
        ({"labels": ["1", 1] * 15}, "mix types"),
        ({"labels": [["a"], "b"] * 15}, "Make every row a list"),
        ({"labels": ["a", "b"]}, "30 texts but 2 labels"),
        ({"texts": "one string"}, "single string"),
        ({"texts": ["a", np.nan] * 15}, r"X\[1\] is nan"),
        ({"texts": [" "] * 30}, "every text is empty"),
        ({"weights": [0] * 30}, "weight 0"),
        ({"weights": [-1] * 30}, r"sample_weight\[0\]"),
        ({"groups": [1]}, "30 texts but 1 groups"),
        ({"class_weight": {"z": 2}}, "class_weight names 'z'"),
        ({"validation": (["x"], ["z"])}, "cannot validate"),
    ],
)
def test_unusable_data_is_refused_with_its_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        plan(**{"texts": numbered(30), "labels": ["a", "b"] * 15, **arguments})
