"""What cannot be read, or is past a limit, gets one clear error."""

import gzip
import io
import random
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from textclf import read
from textclf.errors import InputError
from textclf.readers import options
from textclf.readers.chunks import read_in_parts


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
        packed.writestr("test.csv", "text,label\n")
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


def copies_of_one_text():
    buffer, texts = io.BytesIO(), pa.DictionaryArray.from_arrays([0] * 2000, ["a" * 200_000])
    pq.write_table(pa.table({"text": texts}), buffer, compression="zstd", store_schema=False, write_statistics=False)
    return buffer.getvalue()


def shared_string_in_every_row():
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        book.add_worksheet().write_column("A1", ["a" * 32_000] * 10_000)
    return buffer.getvalue()


def repeated_cells(rows):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as packed:
        cell = '<table:table-cell office:value-type="string" table:number-columns-repeated="1000"/>'
        row = f'<table:table-row table:number-rows-repeated="{rows}">{cell}</table:table-row>'
        packed.writestr("content.xml", f"<table:table>{row}</table:table>")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (copies_of_one_text, "more than 256 MiB, the limit"),
        (shared_string_in_every_row, "more than 256 MiB, the limit"),
        (lambda: workbook("A1", "CU1000000"), "column CU and row 1,000,000, past the limit of 12,000,000 cells"),
        (lambda: repeated_cells(1_000_000), "past the limit of 100,000,000 cells"),
        (lambda: repeated_cells(90_000), "more than 256 MiB, the limit"),
        (lambda: gzip.compress(b"\n" * 9_000_000), "millions of lines"),
    ],
    ids=["parquet", "shared strings", "stray cell", "ods cells", "ods bytes", "blank lines"],
)
@pytest.mark.parametrize("labels", ["optional", "ignore"])
def test_a_small_file_that_expands_is_refused_with_its_limit(load, make, message, labels):
    with pytest.raises(InputError, match=message):
        load(make(), "data", labels=labels)


def test_a_streamed_file_that_is_past_the_limit_gives_no_first_part(save):
    noise = gzip.compress(random.Random(0).randbytes(2**20).hex("\n", 20).encode())
    path = save(noise + gzip.compress(b"a line of text\n" * 10**6) * 40, "texts.gz")
    with pytest.raises(InputError, match="unpacks to more than"):
        next(read_in_parts(str(path), options.Request(labels="ignore")))
