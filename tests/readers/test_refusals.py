"""What cannot be read, or is past a limit, gets one clear error."""

import gzip
import io
import zipfile

import pytest
import xlsxwriter

from textclf.errors import InputError
from textclf.readers import options, read


def workbook(*cells):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for cell in cells:
            sheet.write(cell, "text")
    return buffer.getvalue()


def archive():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as packed:
        packed.writestr("train.csv", "text,label\n")
    return buffer.getvalue()


REFUSALS = {
    "it is empty": b"",
    "empty. Give data": b"\xef\xbb\xbf \n\n",
    "apart from its header": b"text,label\n",
    "a PDF": b"%PDF-1.7\n",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "HTML": b"<!DOCTYPE html>\n<html>",
    "not text": bytes(range(256)) * 4,
    "zip archive": archive(),
    "packed file is damaged": gzip.compress(b"text,label\n" * 99)[:-12],
    "workbook is damaged": workbook("A1")[:-99],
    "column XFD and row 1,048,576": workbook("A1", "XFD1048576"),
    "nested more than 100 deep": b'{"text": "a", "label": "b", "x": ' + b"[" * 101 + b"]" * 101 + b"}",
    "nested more than": b"[" * 100_000,
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_is_not_data_is_named(load, message):
    with pytest.raises(InputError, match=message):
        load(REFUSALS[message], "data")


def test_a_missing_file_gets_the_nearest_name(save):
    with pytest.raises(InputError, match=r"no such file .* Did you mean .*reviews\.csv"):
        read(save("", "reviews.csv").with_name("review.csv"))


@pytest.mark.parametrize("source", [None, 3, [], "", ["a.csv", None], "a sentence, not a path " * 99, "a\x00b"])
def test_what_is_not_a_source_is_refused(source):
    with pytest.raises(InputError):
        read(source)


@pytest.mark.parametrize(
    ("limit", "content", "message"),
    [
        ("MAX_TEXT_CHARACTERS", b"text,label\na,x\n" + b"a" * 99 + b",y\n", "line 3: the text has 99 characters"),
        ("MAX_LABELS", b"text,label\n" + b"".join(b"a,%d\n" % n for n in range(99)), "99 different labels"),
        ("MAX_UNPACKED_BYTES", gzip.compress(b"text,label\n" * 99), "unpacks to more than"),
        ("MAX_WORKBOOK_BYTES", workbook("A1"), "workbook unpacks to"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_past_a_limit_the_refusal_names_it(load, monkeypatch, limit, content, message):
    monkeypatch.setattr(options, limit, 50)
    with pytest.raises(InputError, match=message):
        load(content)


def test_a_small_file_that_unpacks_without_end_is_refused_early(load, monkeypatch):
    monkeypatch.setattr(options, "RATIO_CHECK_BYTES", 2**20)
    with pytest.raises(InputError, match="unpacks to more than"):
        load(gzip.compress(b"a" * 2**23))
