"""A command that has a model takes no column for the labels that has none of the model's."""

import csv

import pytest

from textclf.data.opening import read_pool
from textclf.model.storage.folder import read_model

from conftest import make_rows


def write_table(path, name, values):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", name), *zip(make_rows(30, seed=5)[0], values * 10, strict=True)])


@pytest.mark.parametrize("command", [["evaluate"], ["calibrate", "--out", "new"]])
def test_years_are_not_scored_as_labels(refusal, ngram, tmp_path, command):
    ngram.save(tmp_path / "model")
    write_table(tmp_path / "new.csv", "year", [2021, 2022, 2023])
    assert "no column has any of the model's labels" in refusal(*command, "model", "new.csv")


@pytest.mark.parametrize(("values", "labelled_rows"), [(["web", "mail", "chat"], 0), (["food", "", ""], 10)])
def test_suggest_passes_over_only_the_rows_with_a_label(ngram, tmp_path, values, labelled_rows):
    ngram.save(tmp_path / "model")
    write_table(tmp_path / "pool.csv", "category", values)
    pool, labelled = read_pool(str(tmp_path / "pool.csv"), like=read_model(tmp_path / "model").layout_with_labels)
    assert (len(pool), len(labelled), list(pool.columns)) == (30, labelled_rows, ["text", "category"])
