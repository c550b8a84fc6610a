"""Tells a file's format from its content, with its suffix as a hint, and calls that format's reader."""

import re

from textclf.errors import InputError
from textclf.readers.decoding import decode, is_binary
from textclf.readers.files import Payload, refuse_foreign
from textclf.readers.formats import lines as line_formats
from textclf.readers.formats.csv import SEPARATOR_LINE, read_delimited
from textclf.readers.formats.excel import OLE_SIGNATURE, ZIP_SIGNATURE, read_excel
from textclf.readers.formats.folders import FOLDER_FORMATS
from textclf.readers.formats.frames import PARQUET_SIGNATURE, read_parquet
from textclf.readers.formats.json import read_json
from textclf.readers.formats.json_values import looks_like_json
from textclf.readers.formats.quoting import Dialect, tsv_is_quoted
from textclf.readers.formats.sniff import head_text, is_table, uses_returns, weigh_dialects
from textclf.readers.options import Request
from textclf.readers.table import Table

_TABLE_SUFFIXES = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".psv": "csv"}
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_LINE_READERS = {
    "lines": line_formats.read_lines,
    "fasttext": line_formats.read_fasttext,
    "label-first": line_formats.read_label_first,
}


def read_payload(payload: Payload, request: Request) -> Table:
    name, data = payload.name, payload.data
    if request.format in FOLDER_FORMATS:
        raise InputError(f"{name}: --format {request.format} is for a folder. Give the folder, or leave the flag out.")
    if not data and request.predicting:
        return line_formats.read_lines([], name, request)
    if not data:
        raise empty_error(name)
    if request.format == "excel" or data.startswith((ZIP_SIGNATURE, OLE_SIGNATURE)):
        return read_excel(data, name, request)
    is_parquet = data.startswith(PARQUET_SIGNATURE) and (b"\x00" in data[:200] or payload.suffix == ".parquet")
    if request.format == "parquet" or is_parquet:
        return read_parquet(data, name)
    if request.format is None:
        refuse_foreign(payload)
    if request.encoding is None and request.format is None and is_binary(data):
        raise InputError(f"{name}: this is not text, Excel or Parquet. Export it as CSV, or give --encoding.")
    decoded = decode([data], [name], name, request.encoding)
    # Lets go of the original bytes, which matters when they were transcoded.
    data = payload.data = decoded.pieces.pop()
    if data.endswith(b"\n\x1a"):
        # The end-of-file mark of DOS tools.
        data = data[:-1]
    if data.startswith(b"```") and not request.predicting:
        # A table pasted from a chat or a README. The fences become blank lines, so line numbers hold.
        data = re.sub(rb"\A```\w*(?=\r?\n)|(?<=\n)```(?=\s*\Z)", b"", data)
    table = _read_text(data, name, payload.suffix, request)
    table.encoding = decoded.encoding
    table.warnings[:0] = decoded.warnings
    return table


def empty_error(name: str) -> InputError:
    return InputError(f"{name}: it is empty. Give data with one text per row.")


def _read_text(data: bytes, name: str, suffix: str, request: Request) -> Table:
    head = head_text(data)
    format = request.format
    if format in ("json", "jsonl"):
        return read_json(data, name, request)
    if format is None and (looks_like_json(head) or (suffix in _JSON_SUFFIXES and re.match(r'\s*[\[{"]', head))):
        try:
            return read_json(data, name, request)
        except InputError:
            # A table's first cell, or a line to classify, may merely begin like JSON.
            could_be_other = suffix in _TABLE_SUFFIXES or (request.predicting and suffix not in _JSON_SUFFIXES)
            if _is_json_object(head) or not could_be_other:
                raise
    returns = uses_returns(head)
    if format not in _LINE_READERS:
        table_or_format = _read_table(data, head, name, format or _TABLE_SUFFIXES.get(suffix), request)
        if isinstance(table_or_format, Table):
            return table_or_format
        format = table_or_format
        if format == "lines" and suffix in _JSON_SUFFIXES and head.strip():
            return read_json(data, name, request)
    return _LINE_READERS[str(format)](line_formats.split_lines(data.decode(), returns), name, request)


def _is_json_object(head: str) -> bool:
    first_line = head.lstrip().partition("\n")[0].rstrip()
    return re.match(r'\s*(\[\s*)?\{\s*"', head) is not None and first_line.endswith(("{", "[", "}", "]", ","))


def _read_table(data: bytes, head: str, name: str, announced: str | None, request: Request) -> Table | str:
    """Read a delimited table, or else name the line format that fits."""
    if announcement := SEPARATOR_LINE.match(data):
        separator = announcement[1].decode()
        evidence = weigh_dialects(data, head[announcement.end() :], request, separator)
        return read_delimited(data, name, evidence.dialect if evidence else Dialect(separator), request)
    returns = uses_returns(head)
    lines = line_formats.split_lines(head, returns)[:2000]
    evidence = weigh_dialects(data, head, request, "\t" if request.format == "tsv" else None)
    headed = evidence is not None and evidence.named == 2
    # A header is above the labels, so a line that has one is no header.
    has_header = headed and not line_formats.is_fasttext(lines[:1])
    if request.format is None and not has_header and announced != "csv" and line_formats.is_fasttext(lines):
        return "fasttext"
    is_announced = bool(announced or request.columns)
    fits = evidence is not None and is_table(evidence, head, announced=is_announced, request=request)
    # Positions past the first can only mean a table, however little the content says so.
    fits = fits or (evidence is not None and evidence.split >= 0.8 and any(str(c) != "1" for c in request.columns))
    sure = evidence is not None and fits and (is_announced or headed or evidence.tabbed)
    expected = not request.predicting or request.like.get("format") == "label-first"
    if request.format is None and not sure and expected and line_formats.is_label_first(lines):
        return "label-first"
    if evidence is not None and fits:
        return read_delimited(data, name, evidence.dialect, request)
    if announced or (request.expected_names and request.columns):
        tabs = announced == "tsv"
        dialect = Dialect("\t" if tabs else ",", '"' if not tabs or tsv_is_quoted(data) else None, returns=returns)
        return read_delimited(data, name, dialect, request, whole_rows=True)
    return "lines"
