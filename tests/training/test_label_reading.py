"""What a run makes of labels that are numbers, lists or spelled in several ways, and what a released run made."""

import json
from pathlib import Path

import pytest

import textclf
from textclf.training.runs.training_request import TrainingRequest

from conftest import make_rows, make_small, write_rows


def space(path, labels, overrides=None, options=None, **reading):
    write_rows(path / "data.csv", make_rows(10 * len(labels))[0], labels * 10)
    request = TrainingRequest([str(path / "data.csv")], {"model": "ngram", **(options or {})}, overrides or {}, reading)
    return request.job(request.settings()).plan.space


def classes(*arguments, **reading):
    return space(*arguments, **reading).classes


@pytest.mark.parametrize(
    "scale",
    [["500", "1,000", "2,000"], ["$99.50", "$1,250", "$10,000"], ["−1", "0,5", "1.250"], ["5%", "10%", "100%"]],
)
def test_ordered_labels_are_read_as_the_numbers_that_people_type(tmp_path, scale):
    assert classes(tmp_path, scale[::-1], {"ordered": True}) == scale


def test_a_scale_whose_numbers_are_unclear_is_refused_until_its_mark_is_given(tmp_path):
    with pytest.raises(textclf.InputError, match=r"'1\.250'.*decimals or thousands"):
        classes(tmp_path, ["1.250", "80"], {"ordered": True})
    assert classes(tmp_path, ["1.250", "80"], {"ordered": True}, decimal_mark=",") == ["80", "1.250"]
    with pytest.raises(textclf.InputError, match="repeat a number"):
        classes(tmp_path, ["7", "07", "8"], {"ordered": True})


def test_lists_that_would_be_read_as_classes_are_refused(tmp_path):
    labels = ["a", "b", "c", "a|b", "b|c"]
    with pytest.raises(textclf.InputError, match=r"label_separator='\|'"):
        classes(tmp_path, labels)
    assert classes(tmp_path, labels, {"multi_label": False}) == sorted(labels)


def test_a_description_joins_the_label_that_the_rows_spell_otherwise(tmp_path):
    (tmp_path / "labels.txt").write_text("Food\tmeals\nSPORT\tgames\n")
    options = {"label_descriptions": str(tmp_path / "labels.txt")}
    assert classes(tmp_path, ["food", "sport"], options=options) == ["food", "sport"]


def test_a_run_that_a_release_began_reads_its_labels_as_then(tmp_path):
    labels = ["Spam", "a", "a|nan", "nan", "spam", "spam|a"]
    assert classes(tmp_path, labels, as_released=True) == labels
    assert classes(tmp_path, ["500", "1,000"], {"ordered": True}, as_released=True) == ["1,000", "500"]
    assert space(tmp_path, ["['a']", "['b']", "[]"], as_released=True).kind == "multi_label"


def test_a_model_keeps_apart_the_labels_that_it_was_trained_with(tmp_path):
    texts, topics = make_rows(60)
    labels = [{"food": "IT", "sport": "it", "tech": "nan"}[topic] for topic in topics]
    make_small("ngram", merge_label_case=False, nan_labels="keep").fit(texts, labels).save(tmp_path / "model")
    model = textclf.load(tmp_path / "model")
    assert model.classes_.tolist() == ["IT", "it", "nan"] and model.score(texts, labels) == 1
    # A released model's layout says nothing of its labels.
    released = textclf.load(Path(__file__).parents[1] / "fixtures/format-2/ngram")
    assert released.score(texts, [topic.upper() for topic in topics]) == released.score(texts, topics) > 0.5


def test_a_parent_in_two_spellings_does_not_split_its_labels(tmp_path):
    rows = [("Shop", "returns"), ("shop", "Returns"), ("shop", "returns"), ("bank", "card")]
    lines = (json.dumps({"text": f"text {n}", "team": team, "label": label}) for n, (team, label) in enumerate(rows))
    (tmp_path / "data.jsonl").write_text("\n".join(lines))
    corpus = textclf.read(tmp_path / "data.jsonl", parent_column="team")
    assert corpus.layout["label_paths"] == {"returns": ["shop", "returns"], "card": ["bank", "card"]}
