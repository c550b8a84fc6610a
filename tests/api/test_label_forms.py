"""What `fit` makes of one-hot labels, of other libraries' containers, and of doubtful labels."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import textclf


def codes(classifier):
    return [finding.code for finding in classifier.warnings_]


def test_one_label_in_every_row_is_single_label_unless_the_setting_says_otherwise(small, rows):
    texts, labels = rows(60)
    for y in (pd.get_dummies(labels), pd.get_dummies(labels).to_numpy(), [[label] for label in labels]):
        classifier = small("ngram").fit(texts, y)
        assert codes(classifier) == [] and not classifier.validation_.multi_label
    assert small("ngram", {"multi_label": True}).fit(texts, pd.get_dummies(labels)).validation_.multi_label


@pytest.mark.parametrize("model", ["ngram", "cnn"])
def test_one_hot_labels_are_answered_in_one_hot_rows(small, rows, model, tmp_path):
    texts, labels = rows(90)
    y = pd.get_dummies(labels, dtype=int)[["tech", "food", "sport"]]
    small(model).fit(texts, y).save(tmp_path / "model")
    classifier = textclf.load(tmp_path / "model")
    assert classifier.classes_.tolist() == ["tech", "food", "sport"]
    np.testing.assert_array_equal(classifier.predict(texts), y)
    assert classifier.predict(["", "knead flour", "soup goal"]).sum(axis=1).tolist() == [1, 1, 1]
    assert classifier.classify(["tasty soup"])[0]["label"] == "food"


def test_lists_of_one_label_come_back_as_lists_and_longer_ones_are_refused(small, rows):
    texts, labels = rows(30)
    lists = [[label] for label in labels]
    assert small("ngram", {"multi_label": False}).fit(texts, lists).predict(texts) == lists
    with pytest.raises(textclf.InputError, match=r"X\[1\]: it has 2 labels"):
        small("ngram", {"multi_label": False}).fit(texts, [["food"], ["food", "tech"], *lists[2:]])


@pytest.mark.parametrize("multi_label", [True, False])
def test_columns_are_matched_by_name_and_without_names_by_position(small, rows, multi_label):
    texts, labels = rows(60)
    y = pd.get_dummies(labels)
    classifier = small("ngram", {"multi_label": multi_label}).fit(texts, y)
    for same in (y[y.columns[::-1]], y.to_numpy(), pa.Table.from_pandas(y[y.columns[::-1]])):
        assert classifier.score(texts, same) == 1
    assert classifier.score(texts[::3], y[["food", "tech"]][::3]) == 1
    renamed = classifier.evaluate(texts, y.rename(columns={"tech": "gadgets"}))
    assert "unknown_labels" in [finding.code for finding in renamed.warnings]
    assert small("ngram", {"multi_label": multi_label}).fit(texts, y.to_numpy()).score(texts, y) == 1


def test_arrow_and_polars_containers_work(small, rows):
    import polars as pl

    texts, labels = rows(30)
    lists = [[label, "any"] for label in labels]
    for X, y in [
        (pa.array(texts), pa.array(labels).dictionary_encode()),
        (pa.table({"text": texts}), pa.chunked_array([labels])),
        (pl.DataFrame({"text": texts}), pl.Series(labels, dtype=pl.Categorical)),
        (pl.Series(texts), pl.DataFrame({"label": labels})),
    ]:
        assert small("ngram").fit(X, y).predict(X).tolist() == labels
    for y in (pa.array(lists), pl.Series(lists), pl.DataFrame({"labels": lists}), pd.Series(map(np.array, lists))):
        assert small("ngram").fit(texts, y).classes_.tolist() == ["any", "food", "sport", "tech"]
    with pytest.raises(textclf.InputError, match="X has 2 columns"):
        small("ngram").fit(pl.DataFrame({"text": texts, "label": labels}), labels)


@pytest.mark.parametrize("odd", ["Food", "food\u200b", "food ", "ｆｏｏｄ", "food."])
def test_a_label_in_two_spellings_is_one_and_the_run_says_so(small, rows, odd):
    texts, labels = rows(30)
    classifier = small("ngram").fit(texts, [odd, *labels[1:]])
    assert (classifier.classes_.tolist(), codes(classifier)) == (["food", "sport", "tech"], ["labels_merged"])
    assert classifier.score(texts[:1], [odd]) == 1


@pytest.mark.parametrize(
    ("odd", "message"),
    [("", r"y\[3\]: the label is empty"), (" \u200b", r"y\[3\]"), ("nan", "nan_labels='keep'"), ([], r"X\[3\].*empty")],
)
def test_a_missing_label_is_refused(small, rows, odd, message):
    texts, labels = rows(30)
    y = [[label] for label in labels] if odd == [] else labels
    with pytest.raises(textclf.InputError, match=message):
        small("ngram").fit(texts, [*y[:3], odd, *y[4:]])


def test_a_label_that_may_be_a_list_gets_a_notice(small, rows):
    texts, labels = rows(30)
    assert "joined_labels" in codes(small("ngram").fit(texts, ["food,tech", *labels[1:]]))
