"""A row without a label never gives a class, and never makes data multi-label."""

import json

import pytest

from textclf import read
from textclf.data.opening import announce, open_dataset
from textclf.errors import InputError


def records(*labels):
    return "".join(json.dumps({"text": f"text number {n}", "label": label}) + "\n" for n, label in enumerate(labels))


def test_empty_lists_among_single_labels_are_rows_that_are_not_labelled_yet(save):
    paths = [save(records([], ["a"], []), "one.jsonl"), save(records([], ["b"], ["a"]), "two.jsonl")]
    corpus = read(paths)
    assert (corpus.labels, corpus.multi_label) == (["a", "b", "a"], False)
    assert [corpus.place(row).rpartition("/")[2] for row in range(2)] == ["one.jsonl, line 2", "two.jsonl, line 2"]
    assert [skip.line for skip in corpus.skipped] == [1, 3, 1] and "Skipped 3 rows" in corpus.warnings[0].message
    assert read(paths, empty_lists="keep").labels == [[], ["a"], [], [], ["b"], ["a"]]


@pytest.mark.parametrize(
    "labels",
    [
        (["a", "b"], ["b"], []),
        (["a"], ["a"], []),
        ([1, 0], [0, 1], [0, 0]),
        ({"a": 1, "b": 0}, {"a": 0, "b": 1}, {"a": 0, "b": 0}),
    ],
)
def test_a_true_none_of_these_stays(load, labels):
    corpus = load(records(*labels), "a.jsonl")
    assert (corpus.multi_label, corpus.labels[2]) == (True, [])
    assert load(records(["a"], ["b"], []), "b.jsonl", like=corpus.layout).labels == [["a"], ["b"], []]


@pytest.mark.parametrize("megabytes", [100, 0], ids=["in memory", "cached"])
def test_nan_is_refused_until_an_option_says_what_it_is(save, megabytes):
    path = str(save(records(*["a", "None", "NA", "nan"] * 3), "a.jsonl"))
    with pytest.raises(InputError, match=r"'nan' in 3 rows.*nan_labels='skip'.*nan_labels='keep'"):
        announce(open_dataset(path, megabytes))
    skipped = announce(open_dataset(path, megabytes, nan_labels="skip"))
    assert (skipped.facts().label_counts, skipped.skipped_count) == ({"a": 3, "None": 3, "NA": 3}, 3)
    assert skipped.place(3).endswith("line 5")
    kept = announce(open_dataset(path, megabytes, nan_labels="keep"))
    assert (len(kept), kept.about.warnings) == (12, [])
    assert [len(announce(open_dataset(path, megabytes, like=one.about.layout))) for one in (skipped, kept)] == [9, 12]


def test_cached_data_skips_the_rows_that_are_not_labelled_yet(save):
    data = open_dataset(str(save(records(*[[], ["a"], ["b"]] * 4), "a.jsonl")), 0)
    assert (data.facts().label_counts, data.skipped_count, data.about.multi_label) == ({"a": 4, "b": 4}, 4, False)
