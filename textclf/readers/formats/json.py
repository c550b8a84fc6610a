"""Reads JSON and JSON Lines, in the shapes that people and pandas give them."""

import io
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from textclf.errors import InputError, option
from textclf.readers import options
from textclf.readers.columns.grid import build_table, in_blocks
from textclf.readers.columns.names import is_known, label_rank, text_rank
from textclf.readers.columns.profile import Profile
from textclf.readers.columns.votes import LABEL_STUDIO
from textclf.readers.corpus import Cell, Origin
from textclf.readers.files import Source
from textclf.readers.formats import csv
from textclf.readers.formats.annotation_exports import Record, from_label_studio, is_label_studio, mark_prodigy_answers
from textclf.readers.formats.intents import spread_texts
from textclf.readers.formats.sniff import head_text
from textclf.readers.options import Request
from textclf.readers.table import EMPTY_ROW, Table, WrittenNumber, cell_text, listed

SUFFIXES = (".json", ".jsonl", ".ndjson")
_NESTED_LEVELS = 3
_NESTED_KEYS = 100
# Not strict: hand-made files have real tabs and line breaks inside strings.
_DECODER = json.JSONDecoder(parse_float=WrittenNumber, strict=False)
_COMMENTS = re.compile(r"\A(\s*(#|//).*)+")
_BETWEEN_VALUES = re.compile(r"(?:[\s,\ufeff]|(?:#|//).*)*+")
_OPENING = re.compile(r'\s*(\{\s*"[^"\n]*"\s*:|\[\s*(\{\s*"|\[\s*["\d\[]|"[^\n]*\]\s*$|"[^\n]*",\s*\n))')


def is_json(source: Source, request: Request) -> bool:
    head, has_suffix = _COMMENTS.sub("", head_text(source.data)), source.suffix in SUFFIXES
    if _are_mostly_objects(head.encode()) and not request.predicting:
        return True
    if not (_OPENING.match(head) or (has_suffix and re.match(r'\s*[\[{"]', head))):
        return False
    first_line = head.lstrip().partition("\n")[0].rstrip()
    is_object = re.match(r'\s*(\[\s*)?\{\s*"', head) and first_line.endswith(("{", "[", "}", "]", ","))
    # A table's first cell, or a line to classify, may merely begin like JSON.
    if not is_object and (source.suffix in csv.SUFFIXES or (request.predicting and not has_suffix)):
        try:
            read_json(source, request)
        except InputError:
            return False
    return True


def read_json(source: Source, request: Request, *, rows_on_lines: bool = False) -> Table:
    """Read one document, one value per line, or several documents in a row. `rows_on_lines` settles which."""
    name, skipped = source.name, dict[int, str]()
    by_line = rows_on_lines or _has_value_per_line(source.data)
    values, lines = _parse_lines(source, request, skipped) if by_line else _parse_documents(source)
    _check_depth(values, name)
    if len(values) == 1 and not rows_on_lines and not _is_record(values[0], request):
        records = _records_within(values[0], name, request)
        table = _tabulate(records, Origin(name, range(1, len(records) + 1), "item"), "json", request)
    else:
        table = _tabulate(values, Origin(name, lines), "jsonl", request)
    for line, reason in skipped.items():
        table.skip(line, reason)
    return table


def labelled_rows(source: Source) -> list[list[str]]:
    """A list of labels as rows under a header: from names, records, or an object from each label to its texts."""
    values, _ = _parse_documents(source)
    if len(values) == 1 and isinstance(values[0], dict):
        texts = {label: value if isinstance(value, list) and value else [value] for label, value in values[0].items()}
        if "labels" not in texts and not any(isinstance(text, dict | list) for own in texts.values() for text in own):
            return [
                ["label", "description"],
                *([label, cell_text(text)] for label, own in texts.items() for text in own),
            ]
    table = read_json(source, Request(labels="ignore", format="json"))
    header = ["label"] if table.fixed else table.names
    return [*([header] if header else []), *map(table.row, range(len(table)))]


def _first_lines(data: bytes) -> list[bytes]:
    lines = (line.strip() for line in data[: 2**22].split(b"\n", 50)[:50])
    return [line for line in lines if line and not line.startswith((b"#", b"//"))]


def _are_mostly_objects(data: bytes) -> bool:
    """A title or a broken record in the first line does not make JSON Lines something else."""
    lines = _first_lines(data)
    objects = sum(line.startswith(b'{"') and line.endswith(b"}") for line in lines)
    return objects > max(2, 0.8 * len(lines))


def _has_value_per_line(data: bytes) -> bool:
    lines = _first_lines(data)
    if _are_mostly_objects(data) and not lines[0].startswith((b"[", b"{")):
        return True
    if len(lines) < 2 or lines[0].rstrip(b",")[-1:] not in (b"}", b"]", b'"') or lines[0].startswith(b"[{"):
        return False
    for line in lines[:2]:
        with suppress(ValueError, RecursionError):
            _DECODER.decode(line.rstrip(b",").decode(errors="replace"))
            return True
    return False


def _parse_lines(source: Source, request: Request, skipped: dict[int, str]) -> tuple[list[Cell], list[int]]:
    """The values and their lines. A line that holds no value is added to `skipped`, with the reason."""
    values, lines = [], []
    for chunk in source.chunks:
        text = io.TextIOWrapper(io.BytesIO(chunk.data), encoding="utf-8", newline="\n")
        for number, line in enumerate(text, chunk.first_line):
            if not (content := line.strip(" \t\r\n,\ufeff")):
                skipped[number] = EMPTY_ROW
                continue
            if content.startswith(("#", "//")):
                skipped[number] = "a comment"
                continue
            try:
                value, end = _DECODER.raw_decode(content)
                if end < len(content):
                    raise json.JSONDecodeError("Extra data", content, end)
            except (ValueError, RecursionError) as error:
                if request.labels != "optional" or isinstance(error, RecursionError):
                    raise _invalid(f"{source.name}, line {number}", error) from None
                skipped[number] = "not valid JSON"
            else:
                values.append(value)
                lines.append(number)
    return values, lines


def _parse_documents(source: Source) -> tuple[list[Cell], list[int]]:
    text, values, lines = source.data.decode(), [], []
    line_end, position, line, counted_to = "\n" if "\n" in text else "\r", 0, 1, 0
    while (gap := _BETWEEN_VALUES.match(text, position)) and gap.end() < len(text):
        line, counted_to = line + text.count(line_end, counted_to, gap.end()), gap.end()
        try:
            value, position = _DECODER.raw_decode(text, gap.end())
        except (ValueError, RecursionError) as error:
            raise _invalid(f"{source.name}, line {getattr(error, 'lineno', line)}", error) from None
        values.append(value)
        lines.append(line)
    return values, lines


def _check_depth(values: list[Cell], name: str) -> None:
    level: list[Any] = [values]
    for _ in range(options.MAX_JSON_DEPTH + 1):
        children = (child for parent in level for child in (parent.values() if type(parent) is dict else parent))
        if not (level := [child for child in children if type(child) is dict or type(child) is list]):
            return
    raise _invalid(name, RecursionError())


def _invalid(place: str, error: ValueError | RecursionError) -> InputError:
    if isinstance(error, RecursionError):
        depth = options.MAX_JSON_DEPTH
        return InputError(f"{place}: the JSON is nested more than {depth} deep. Export flat records instead.")
    cause = str(error)
    if isinstance(error, json.JSONDecodeError):
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
    remedy = f"Repair the line; if the file is not JSON, give {option('format')}."
    return InputError(f"{place}: not valid JSON ({cause}). {remedy}")


def _is_record(value: Cell, request: Request) -> bool:
    """Whether a file's only value is one row, rather than a container of rows."""
    if not isinstance(value, dict):
        return not isinstance(value, list)
    named = (key for key in value if text_rank(key) in (0, 2) or key in request.expected_names)
    if any(isinstance(value[key], str) for key in named) or is_label_studio([value]):
        return True
    return not any(isinstance(item, list | dict) for item in value.values()) and not _maps_texts_to_labels(value)


def _maps_texts_to_labels(document: Record) -> bool:
    flat = len(document) > 1 and not any(isinstance(item, list | dict) for item in document.values())
    return flat and not any(map(is_known, document)) and Profile(list(islice(document, 300))).prose


def _records_within(document: Any, name: str, request: Request) -> list[Any]:
    if isinstance(document, list):
        return document
    if _maps_texts_to_labels(document):
        return [{"text": text, "label": label} for text, label in document.items()]
    values = list(document.values())
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [document["columns"], *document["data"]]
    named = any((is_known(key) and key != "data") or key in request.expected_names for key in document)
    if all(isinstance(value, dict) for value in values):
        if named and all(value.keys() == values[0].keys() for value in values):
            return [{key: column[row] for key, column in document.items()} for row in values[0]]
        return values if len(values) > 1 else _records_within(values[0], name, request)
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    tables = {key: value for key, value in lists.items() if isinstance(value[0], dict | list)}
    if named and len(lists) == len(document) and len(tables) < len(lists) and len(set(map(len, values))) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if request.sheet is not None and str(request.sheet) in lists:
        return lists[str(request.sheet)]
    if "intents" in tables:
        return tables["intents"]
    if len(tables) == 1 or len(lists) == 1:
        return next(iter((tables or lists).values()))
    if tables:
        raise InputError(
            f"{name}: it holds several lists of records: {listed(list(tables), 10)}. Add {option('sheet', 'NAME')}."
        )
    if not named and len(lists) == len(document):
        return [{"text": text, "label": label} for label, texts in lists.items() for text in texts]
    raise InputError(
        f"{name}: found no list of records under {listed(list(document))}. "
        'Save it as [{"text": "...", "label": "..."}, ...], or as one such object per line.'
    )


def _tabulate(records: list[Any], origin: Origin, format: str, request: Request) -> Table:
    if records and all(isinstance(record, list) for record in records):
        if not all(len(record) == 2 and isinstance(record[1], dict) for record in records):
            blocks = in_blocks(zip(origin.lines, records, strict=True))
            return build_table(blocks, origin.name, format, request, unit=origin.unit, typed=True)
        # spaCy's training pairs: [text, {"cats": ...}].
        records = [{"text": text, **annotations} for text, annotations in records]
    if not any(isinstance(record, dict | list) for record in records):
        return Table(format, origin, [records], ["text"], typed=True, fixed="one text per item")
    for line, record in zip(origin.lines, records, strict=True):
        if not isinstance(record, dict):
            raise InputError(f"{origin.at(line)}: this is not an object like the other records. Repair or remove it.")
    unanswered: dict[int, str] = {}
    if is_label_studio(records):
        format, (records, unanswered) = LABEL_STUDIO, from_label_studio(records, request)
    columns = _to_columns(records, origin.name)
    table = Table(format, origin, list(columns.values()), list(columns), typed=True, unanswered=unanswered)
    mark_prodigy_answers(table, request)
    spread_texts(table, request)
    return table


def _to_columns(records: Sequence[Record], name: str) -> dict[str, list[Cell]]:
    keys = dict.fromkeys(chain.from_iterable(records))
    if len(keys) > options.MAX_COLUMNS or len(keys) * len(records) > options.MAX_CELLS:
        raise InputError(
            f"{name}: the records have {len(keys):,} different keys, too many for a table (at most "
            f"{options.MAX_COLUMNS:,} columns and {options.MAX_CELLS:,} cells). Export only the texts and labels."
        )
    return flatten_nested({key: [record.get(key) for record in records] for key in keys})


def flatten_nested(columns: dict[str, list[Cell]], level: int = 0) -> dict[str, list[Cell]]:
    """Give each field of a nested object its own column, such as "meta.source"."""
    spread = {}
    for name, cells in columns.items():
        kinds = set(map(type, cells)) - {type(None)}
        objects = [cell if isinstance(cell, dict) else {} for cell in cells] if kinds == {dict} else []
        keys = dict.fromkeys(chain.from_iterable(objects))
        if not 0 < len(keys) <= _NESTED_KEYS or level == _NESTED_LEVELS or _holds_labels(name, objects):
            spread[name] = cells
            continue
        inner = {f"{name}.{key}": [cell.get(key) for cell in objects] for key in keys}
        spread.update(flatten_nested(inner, level + 1) if inner.keys().isdisjoint(columns) else {name: cells})
    return spread


def _holds_labels(name: str, cells: list[Record]) -> bool:
    """Whether the objects are scores by label, as spaCy's `cats`, or Label Studio's `choices`."""
    scores = all(isinstance(score, int | float | None) for cell in cells for score in cell.values())
    return (scores and label_rank(name) is not None) or all(list(cell) == ["choices"] for cell in cells if cell)
