"""The checks that run before training and evaluation."""

import hashlib

import numpy as np

from textclf import read
from textclf.data.checks import check_overlap, describe_faults, find_faults
from textclf.data.row_facts import row_facts, text_key, text_keys

TEXTS = [f"text {number}" for number in range(100)]
LABELS = ["a", "b"] * 50


def check_data(texts, labels, place="row {}".format):
    return describe_faults(find_faults(row_facts(texts, labels)), place)


def messages(texts, labels, **options):
    return {finding.code: finding.message for finding in check_data(texts, labels, **options)}


def test_clean_data_has_no_findings():
    assert check_data(TEXTS, LABELS) == check_data(TEXTS, None) == check_data([], []) == []


def test_each_fault_is_counted_and_placed():
    texts = [*TEXTS, "", " \u200b", "TEXT  0", "text 1"]
    found = messages(texts, [*LABELS, "a", "b", "a", "rare"], place=lambda row: f"a.csv, line {row + 2}")
    assert found["empty_texts"].startswith("2 texts are empty (first: a.csv, line 102)")
    assert found["duplicates"].startswith("2 rows repeat")
    assert "1 text appears under different labels (first: a.csv, line 3 and line 105)" in found["conflicting_labels"]
    assert "'rare' (1)" in found["tiny_classes"]


def test_labels_may_be_any_values_or_lists_in_any_order():
    assert "conflicting_labels" not in messages(["x", "x"], [[1, 2], [2, 1]])
    assert "conflicting_labels" in messages(["x", "x"], [[1, 2], [2]])
    assert "conflicting_labels" in messages(["x", "x"], np.array([True, False]))


def test_keys_never_change_because_models_store_them():
    expected = int.from_bytes(hashlib.blake2b("great 好".encode(), digest_size=8).digest(), "little")
    assert text_key(" Great\n好") == text_keys(["great 好"])[0] == expected


def test_twenty_copied_rows_are_reported_as_twenty():
    held_out = [*TEXTS[:20], "new", ""]
    (finding,) = check_overlap(text_keys(held_out), text_keys([*TEXTS, ""]), "test.csv", "train.csv")
    assert finding.code == "overlap" and finding.message.startswith("20 of the 22 rows of test.csv")
    assert check_overlap(text_keys(["new"]), text_keys(TEXTS), "test.csv", "train.csv") == []


def test_the_known_leak_in_chnsenticorp_is_found(shared):
    test, train = (text_keys(read(shared / f"datasets/chnsenticorp/{name}.jsonl").texts) for name in ("test", "train"))
    assert check_overlap(test, train, "test", "train")[0].message.startswith("331 of the 1,200 rows")


def test_pairs_are_the_same_only_if_both_parts_are():
    assert text_key(("Good  soup", "SOUP ")) == text_key(("good soup", "soup"))
    different = [("a b", "c"), ("a", "b c"), ("c", "a b"), ("a b c", ""), "a b c", "a b\nc"]
    assert len(set(text_keys(different).tolist())) == 5
    pairs = [("one review", text) for text in TEXTS]
    assert check_data(pairs, LABELS) == []
    found = messages([*pairs, pairs[0], (" ", "soup")], [*LABELS, "b", "a"])
    assert set(found) == {"duplicates", "conflicting_labels", "empty_texts"}
    held_out = text_keys([pairs[0], ("one review", "new"), ("", "")])
    (overlap,) = check_overlap(held_out, text_keys([*pairs, ("", "")]), "test", "train")
    assert overlap.message.startswith("1 of the 3 rows")
