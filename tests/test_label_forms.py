"""What `fit` makes of one-hot labels, of other libraries' containers, and of doubtful labels."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import textclf


def codes(classifier):
    return [finding.code for finding in classifier.warnings_]


def test_one_hot_labels_get_a_warning_that_names_the_setting(small, rows):
    texts, labels = rows(60)
    for y in (pd.get_dummies(labels), pd.get_dummies(labels).to_numpy(), [[label] for label in labels]):
        [finding] = small("ngram").fit(texts, y).warnings_
        assert "multi_label=false" in finding.message
    assert codes(small("ngram", {"multi_label": True}).fit(texts, pd.get_dummies(labels))) == []


@pytest.mark.parametrize("model", ["ngram", "cnn"])
def test_with_the_setting_each_row_gets_one_label_in_the_form_that_it_came_in(small, rows, model, tmp_path):
    texts, labels = rows(90)
    y = pd.get_dummies(labels, dtype=int)[["tech", "food", "sport"]]
    small(model, {"multi_label": False}).fit(texts, y).save(tmp_path / "model")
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


@pytest.mark.parametrize(
    ("odd", "code"),
    [
        ("", "missing_labels"),
        ("Food", "label_case"),
        ("food\u200b", "similar_labels"),
        ("food ", "similar_labels"),
        ("nan", "label_like_missing"),
        ("food,tech", "joined_labels"),
    ],
)
def test_fit_warns_of_the_labels_that_a_file_would_and_returns_them_as_given(small, rows, odd, code):
    texts, labels = rows(30)
    classifier = small("ngram").fit([*texts, *(f"odd row {n}" for n in range(9))], [*labels, *[odd] * 9])
    assert code in codes(classifier)
    assert classifier.predict(["odd row"]).tolist() == [odd]
