"""What is read in parts is what is read whole."""

import csv
import gzip
import io
import json
import os

import numpy as np
import pytest

import textclf
from textclf.data.cache import reading
from textclf.data.cache.reading import read_if_large
from textclf.data.examples import Examples
from textclf.data.opening import open_dataset
from textclf.data.summary import summarize
from textclf.errors import InputError, WriteError
from textclf.evaluation import assessment
from textclf.evaluation.assessment import assess
from textclf.readers.read import make_request

pytestmark = pytest.mark.usefixtures("small_parts")


def table(records, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(records)
    return text.getvalue()


def messy(texts, labels):
    records = [
        (f'{text}\n"more", 多' if n % 7 == 0 else text, label)
        for n, (text, label) in enumerate(zip(texts, labels, strict=True))
    ]
    records[300:300] = [
        (),
        records[5],
        (records[9][0], "tech"),
        ("", "food"),
        ("a case", "Food"),
        ("a stranger", "craft"),
    ]
    return table([("text", "label"), *records]).encode()


def by_label(texts, labels):
    return sorted(zip(labels, texts, strict=True))


INCHES = ' 15" wide'
FILES = {
    "messy.csv": messy,
    "packed.csv.gz": lambda *rows: gzip.compress(messy(*rows)),
    "sorted.tsv": lambda *rows: table(((n, *row) for n, row in enumerate(by_label(*rows))), delimiter="\t").encode(),
    "legacy.csv": lambda *rows: table([("label", "text"), *by_label(*rows)]).encode("gb18030"),
    "lists.jsonl": lambda *rows: "".join(
        json.dumps({"text": text, "labels": [label, "long", label][: len(text) % 4]}) + "\n"
        for label, text in by_label(*rows)
    ).encode(),
    "flags.csv": lambda *rows: table(
        [
            ("text", "food", "sport", "tech"),
            *((text, *(int(label == name) for name in ("food", "sport", "tech"))) for label, text in by_label(*rows)),
        ]
    ).encode(),
    "fast.txt": lambda *rows: "".join(f"__label__{label} {text}\n" for label, text in by_label(*rows)).encode(),
    "mixed.csv": lambda texts, labels: (
        table([("text", "label"), *zip(texts, labels, strict=True)])
        .encode("ascii", "replace")
        .replace(b"soup", "café très".encode("cp1252"), 1)
    ),
    "inches.tsv": lambda *rows: "".join(
        f"{text}{INCHES * (n == 400)}\t{label}\n" for n, (label, text) in enumerate(by_label(*rows))
    ).encode(),
    "aspects.csv": lambda *rows: table(
        [("text", "aspect", "label"), *((text, text.split()[0], label) for label, text in by_label(*rows))]
    ).encode(),
    "marks.jsonl": lambda texts, labels: "".join(
        json.dumps({"text": text, "labels": [0, 1] if n < 300 else [n % 5]}) + "\n" for n, text in enumerate(texts)
    ).encode(),
    "array.json": lambda *rows: json.dumps(
        [{"text": text, "label": label} for label, text in by_label(*rows)]
    ).encode(),
}


def cached(source, **options):
    return read_if_large(source, make_request(**options), 0.001)


@pytest.mark.parametrize("name", FILES)
def test_rows_places_and_summary_are_those_of_the_whole(name, rows, tmp_path):
    path = tmp_path / name
    path.write_bytes(FILES[name](*rows(1000)))
    options = {"label_column": "food,sport,tech"} if name == "flags.csv" else {}
    whole, corpus = textclf.read(path, **options), cached(path, **options)
    taken = corpus.take(np.arange(len(corpus)))
    assert taken.texts == whole.texts
    assert list(map(sorted, taken.labels)) == list(map(sorted, whole.labels))
    assert [corpus.place(row) for row in range(0, len(whole), 37)] == list(map(whole.place, range(0, len(whole), 37)))
    ours = summarize(corpus)
    theirs = summarize(Examples.from_corpus(whole))
    for summary in (ours, theirs):
        summary["warnings"] = {item["code"]: item["message"] for item in summary["warnings"]}
    assert bool(ours["warnings"].pop("read_whole", None)) == (name in ("array.json", "marks.jsonl"))
    assert ours == theirs


def test_a_pattern_reads_its_files_in_order_with_pairs_and_groups(rows, tmp_path):
    for number in range(3):
        records = [
            (text, f"aspect {n % 5}", label, n // 9 if n < 50 else "")
            for n, (text, label) in enumerate(zip(*rows(200, number), strict=True))
        ]
        (tmp_path / f"part{number}.csv").write_text(table([("text", "aspect", "label", "user"), *records]))
    options, pattern = {"pair_column": "aspect", "group_column": "user"}, tmp_path / "part*.csv"
    whole, taken = textclf.read(pattern, **options), cached(pattern, **options).take(np.array([3, 4, 250, 599]))
    assert taken.texts == [whole.texts[row] for row in (3, 4, 250, 599)]
    assert taken.place(3) == whole.place(599) == f"{tmp_path / 'part2.csv'}, line 201"
    assert taken.groups[0] == taken.groups[1] != taken.groups[2]
    assert len(set(cached(pattern, **options).take(np.arange(600)).groups)) == len(set(whole.groups))
    with pytest.raises(InputError, match="no file matches"):
        textclf.read(tmp_path / "other*.csv")


def test_an_error_far_down_names_its_line_and_leaves_nothing(rows, tmp_path, cache):
    records = list(zip(*rows(1000), strict=True))
    records[900] = ("no label here", "")
    (tmp_path / "a.csv").write_text(table([("text", "label"), *records]))
    with pytest.raises(InputError, match="line 902"):
        cached(tmp_path / "a.csv")
    assert not list(cache.iterdir())


def test_a_stray_byte_far_down_in_utf8_names_its_line(rows, tmp_path):
    records = list(zip(*rows(1000), strict=True))
    records[900] = ("STRAY", records[900][1])
    (tmp_path / "a.csv").write_bytes(table([("text", "label"), *records]).encode().replace(b"STRAY", b"caf\xe9"))
    with pytest.raises(InputError, match="line 902: a byte here is not UTF-8"):
        cached(tmp_path / "a.csv")


def test_an_entry_is_reused_until_content_or_reading_changes(rows, write_csv, tmp_path, cache, monkeypatch):
    path, reads, read_large = write_csv(tmp_path / "a.csv", *rows(400)), [], reading.read_large
    monkeypatch.setattr(reading, "read_large", lambda *arguments: reads.append(1) or read_large(*arguments))
    first, stamp = cached(path), path.stat().st_mtime_ns
    assert (cached(path).entry, len(reads)) == (first.entry, 1)
    cached(path, label_separator="o")
    path.write_bytes(path.read_bytes().replace(b"soup", b"stew"))
    os.utime(path, ns=(stamp, stamp))
    changed = cached(path)
    assert len(reads) == 3
    assert "stew" in " ".join(changed.texts(np.arange(400)))
    (changed.entry.folder / "text").write_bytes(b"cut short")
    (cache / "notes").mkdir()
    for old in (first.entry.folder, cache / "notes"):
        os.utime(old, (0, 0))
    assert cached(path).texts(np.arange(400)) == textclf.read(path).texts
    assert (first.entry.folder.exists(), (cache / "notes").exists()) == (False, True)


def test_a_cache_that_cannot_be_written_says_how_to_move_it(rows, write_csv, tmp_path, cache):
    cache.write_text("a file")
    with pytest.raises(WriteError, match="TEXTCLF_CACHE"):
        cached(write_csv(tmp_path / "a.csv", *rows(400)))


def test_small_files_and_files_named_after_their_class_are_not_cached(rows, write_csv, tmp_path):
    assert read_if_large(write_csv(tmp_path / "a.csv", *rows(400)), make_request(), 1) is None
    for topic in ("food", "tech"):
        (tmp_path / f"{topic}.txt").write_text("\n".join(rows(300, topics=[topic])[0]))
    assert cached(tmp_path / "*.txt") is None


def test_a_streamed_evaluation_is_that_of_the_whole(ngram, rows, tmp_path, monkeypatch):
    monkeypatch.setattr(assessment, "_REPORT_ROWS", 200)
    path, scorer = tmp_path / "messy.csv", ngram._fitted()
    path.write_bytes(messy(*rows(1000)))
    ours, scored = assess(scorer, cached(path), 0.8, for_report=True)
    theirs, _ = assess(scorer, Examples.from_corpus(textclf.read(path)), 0.8)
    close = {name: pytest.approx(theirs[name]) for name in ("log_loss", "calibration_error")}
    assert dict(ours) == {**theirs, **close, "warnings": [*theirs.warnings, ours.warnings[-1]]}
    assert {item.code for item in ours.warnings} >= {"unknown_labels", "conflicting_labels", "overlap"}
    np.testing.assert_allclose(scored.answers.probabilities, ngram.predict_proba(scored.data.rows.texts))
    assert f"a random {len(scored.data.rows.texts)} of" in ours.warnings[-1].message


def test_an_entry_with_damage_of_the_same_size_is_made_again(rows, write_csv, tmp_path, cache):
    texts, labels = rows(3000)
    path = str(write_csv(tmp_path / "data.csv", texts, labels))
    column = open_dataset(path, 0.001).entry.folder / "labels"
    column.write_bytes(bytes(column.stat().st_size))
    assert open_dataset(path, 0.001).take(np.arange(3000)).labels == labels
