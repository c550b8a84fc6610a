"""Files as their publishers saved them, against counts made independently."""

import json
from collections import Counter

import pytest

from textclf import read
from textclf.errors import InputError
from textclf.readers.descriptions import read_descriptions

SHOP = {"good": 10, "bad": 10, "question": 10}
SERVICES = {"parking": 20, "cleaning": 20, "heating": 20}


def keywords(flags):
    options = {}
    for flag, value in zip(flags[::2], flags[1::2], strict=True):
        name = flag.removeprefix("--").replace("-", "_")
        options[name] = [*options.get(name, []), value] if name == "text_column" else value
    return options


def test_every_user_file_gives_its_true_counts_and_the_same_texts_to_predict(shared):
    for entry in json.loads((shared / "user-files/expected.json").read_text(encoding="utf-8")):
        path = shared / "user-files" / entry["path"]
        corpus = read(path, labels="optional", **keywords(entry["flags_allowed"]))
        labels = [label for row in corpus.labels or [] for label in (row if corpus.multi_label else [row])]
        assert (len(corpus), Counter(labels)) == (entry["rows"], entry["labels"]), entry["path"]
        assert read(path, labels="ignore", like=corpus.layout).texts == corpus.texts, entry["path"]


@pytest.mark.parametrize(
    ("name", "options", "rows", "counts"),
    [
        *[(name, {}, 30, SHOP) for name in ("class-label.parquet", "commented.jsonl", "intents.json", "shop.csv")],
        ("header-is-a-label.csv", {}, 30, {"ham": 20, "spam": 10}),
        ("helpdesk-report.csv", {}, 60, {"Where can I park": 20, "Mess": 20, "Why is it so cold?": 20}),
        ("jira-comment.csv", {"text_column": "Summary", "label_column": "Issue Type"}, 60, SERVICES),
        ("jira-labels.csv", {}, 60, {**SERVICES, "urgent": 20, "tenant": 10}),
        ("label-studio-two-questions.json", {"label_column": "topic"}, 60, SERVICES),
        ("label-studio.csv", {}, 30, {**SHOP, "urgent": 10}),
        ("nlu.yml", {}, 120, {"order": 40, "refund": 40, "price": 40}),
        ("parallel/train_text.txt", {"labels_from": "parallel/train_labels.txt"}, 30, {"0": 10, "1": 10, "2": 10}),
        ("qualtrics.csv", {"text_column": "Q2", "label_column": "Q1"}, 60, SERVICES),
        ("shouted.csv", {}, 48, {"shouted": 24, "calm": 24}),
        ("text-at-label.txt", {"separator": "@"}, 30, SHOP),
        ("unnamed-trailing.csv", {}, 66, {**SERVICES, "garden": 6}),
    ],
)
def test_every_awkward_export_gives_its_true_counts(shared, monkeypatch, name, options, rows, counts):
    monkeypatch.chdir(shared / "fault-inputs")
    corpus = read(name, **options)
    labels = [label for row in corpus.labels for label in (row if corpus.multi_label else [row])]
    assert (len(corpus), Counter(labels)) == (rows, counts)


def test_ambiguous_exports_are_refused_and_a_list_with_semicolons_has_its_labels(shared):
    for name in ("jira-comment.csv", "label-studio-two-questions.json"):
        with pytest.raises(InputError, match="several columns could be"):
            read(shared / "fault-inputs" / name)
    labels = list(read_descriptions(shared / "fault-inputs/descriptions-semicolon.txt")[0])
    assert labels == ["account", "billing", "delivery", "feedback", "returns", "technical"]


def test_legacy_encodings_of_real_files_are_guessed_right(shared):
    for name, encoding in [("sms_spam.csv", "cp1252"), ("mr", "cp1252"), ("gbk_excel_export.txt", "gb18030")]:
        assert read(shared / "user-files" / name).encoding == encoding
