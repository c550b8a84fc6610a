"""Files as their publishers saved them, against counts made independently."""

import json
from collections import Counter

from textclf.readers import read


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


def test_legacy_encodings_of_real_files_are_guessed_right(shared):
    for name, encoding in [("sms_spam.csv", "cp1252"), ("mr", "cp1252"), ("gbk_excel_export.txt", "gb18030")]:
        assert read(shared / "user-files" / name).encoding == encoding
