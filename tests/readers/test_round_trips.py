"""Properties: what a format can hold comes back unchanged, and no input ends in anything but a TextclfError."""

import csv
import gzip
import io
import json
from contextlib import suppress

import pyarrow
import pyarrow.parquet
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from textclf import read
from textclf.errors import TextclfError

seeded = settings(
    max_examples=60, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)

AWKWARD = [
    '"',
    "'",
    ",",
    ";",
    "\t",
    "|",
    "\n",
    "\r",
    "\\",
    " ",
    "#",
    "=",
    "{",
    "[",
    "1",
    "NA",
    "text",
    "好",
    "\u2028",
    "\x00",
]
any_text = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=6), max_size=6).map("".join)
one_line = any_text.map(lambda text: text.replace("\n", "").replace("\r", ""))
labels = st.sampled_from(["pos", "neg", "01", "1", "NA", "None", "1e3", "2024-01-01", "体育", "a b"])


def tables(texts):
    return st.lists(st.tuples(texts, labels), min_size=1, max_size=8)


def rows_of(corpus):
    return list(zip(corpus.texts, corpus.labels, strict=True))


@seeded
@given(
    tables(any_text),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.booleans(),
)
def test_any_text_survives_a_delimited_file(load, rows, separator, quoting, encoding, label_first):
    buffer = io.StringIO(newline="")
    order = -1 if label_first else 1
    csv.writer(buffer, delimiter=separator, quoting=quoting).writerows(
        row[::order] for row in [("text", "label"), *rows]
    )
    content = buffer.getvalue().encode(encoding)
    assert rows_of(load(content)) == rows
    assert load(content, labels="ignore").texts == [text for text, _ in rows]


@seeded
@given(tables(any_text), st.booleans(), st.sampled_from(["lines", "array", "indented"]))
def test_any_text_survives_json(load, rows, escaped, shape):
    records = [{"text": text, "label": label} for text, label in rows]
    if shape == "lines":
        content = "".join(json.dumps(record, ensure_ascii=escaped) + "\n" for record in records)
    else:
        content = json.dumps(records, ensure_ascii=escaped, indent=1 if shape == "indented" else None)
    assert rows_of(load(gzip.compress(content.encode()), "data")) == rows


@seeded
@given(tables(any_text))
def test_any_text_survives_parquet(load, rows):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"text": [r[0] for r in rows], "label": [r[1] for r in rows]}), buffer)
    assert rows_of(load(buffer.getvalue(), "data")) == rows


@seeded
@given(tables(any_text.filter(lambda text: not {"\ufffe", "\uffff"} & set(text))))
def test_any_text_survives_excel(load, rows):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        for number, (text, label) in enumerate([("text", "label"), *rows]):
            sheet.write_string(number, 0, text)
            sheet.write_string(number, 1, label)
    assert rows_of(load(buffer.getvalue(), "data")) == rows


@seeded
@given(st.lists(st.tuples(one_line, st.sampled_from(["a", "01", "体育"])), min_size=1, max_size=8))
def test_any_line_survives_fasttext(load, rows):
    assert rows_of(load("".join(f"__label__{label} {text}\n" for text, label in rows), "data.txt")) == rows


@seeded
@given(st.lists(one_line.map(lambda text: text.replace("\t", "")), max_size=8))
def test_any_plain_line_is_one_text_to_predict(load, lines):
    lines = ["an ordinary first line", *lines]
    assert load("".join(f"{line}\n" for line in lines), "data.txt", labels="ignore").texts == lines


OPENINGS = [
    b"",
    b"text,label\n",
    b"a\tb\n",
    b'{"text":',
    b"[",
    b"PK\x03\x04",
    b"\x1f\x8b",
    b"PAR1\x00",
    b"\xff\xfe",
    b"sep=,\n",
]
PIECES = [
    b",",
    b"\t",
    b"\n",
    b"\r",
    b'"',
    b"'",
    b" ",
    b"1",
    b"a b c",
    b"label",
    b"text",
    b"__label__",
    b"\xe5\xa5\xbd",
    b"|",
]
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "a b c", "accept", "\ud83d"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                ["text", "label", "cats", "data", "columns", "annotations", "result", "value", "choices", "answer"]
            ),
            inner,
            max_size=3,
        )
    ),
    max_leaves=12,
)
noise = st.builds(
    lambda opening, pieces: opening + b"".join(pieces),
    st.sampled_from(OPENINGS),
    st.lists(st.sampled_from(PIECES) | st.binary(max_size=4), max_size=30),
)
odd_json = st.lists(json_values, min_size=1, max_size=3).map(lambda values: "\n".join(map(json.dumps, values)).encode())


@pytest.mark.parametrize("mode", ["required", "optional", "ignore"])
@settings(seeded, max_examples=200)
@given(st.binary() | noise | odd_json, st.sampled_from(["a.csv", "a.tsv", "a.txt", "a.json", "a.xlsx"]))
def test_arbitrary_bytes_give_a_corpus_or_a_textclf_error(save, mode, content, name):
    with suppress(TextclfError):
        corpus = read(save(content, name), labels=mode)
        assert corpus.labels is None or len(corpus.labels) == len(corpus) > 0
        assert corpus.place(len(corpus) - 1)
        "".join(corpus.texts).encode()
        json.dumps(corpus.layout)
