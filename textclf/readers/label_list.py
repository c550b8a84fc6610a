"""Reads a file that lists labels and their descriptions, as people type it or a spreadsheet saves it."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from statistics import mean

from textclf.errors import InputError
from textclf.findings import Finding
from textclf.readers.columns.header import filled_cells
from textclf.readers.columns.names import is_identifier, label_rank, name_key, text_rank
from textclf.readers.columns.profile import Profile, word_count
from textclf.readers.decoding import decode
from textclf.readers.files import Chunk, Source, open_source
from textclf.readers.formats import excel, json, project
from textclf.readers.formats.csv import Dialect, records
from textclf.readers.formats.detect import refuse_unsupported
from textclf.readers.labels.keys import clean_label
from textclf.readers.options import Request
from textclf.readers.table import Table, shorten

#: The cells of the rows that are not blank, by their line.
Rows = dict[int, list[str]]

# Comments, code fences, rules and Excel's sep= line. A label may be a hashtag, or "#1".
_NO_ROW = re.compile(r"\s*(#+ .*|#[^\W\d][^\t,;|]* [^\t,;|]*|//.*|```\w*|[|+: ]*[-=]{3}[-=|+: ]*|sep=.)")
_BULLET = re.compile(r"\s*([-*•]|\d+[.)]) +")
_EMPHASIS = re.compile(r"(\*\*|`)(\S.{0,200}?)\1")
_ALIGNED = re.compile(r"([^\t,;|:]*?\w) {2,}(\w.*)")
_SEPARATORS = (";", "|")
# These may be part of a label's name, too.
_PUNCTUATION = (",", ":", " - ", " – ", " — ", "=", "：")
_DESCRIPTION = re.compile(r"desc(ription)?s?|definitions?|meanings?|examples?(_\d+)?")
_NAME_HEADERS = ("name", "label_name", "class_name", "category_name")
# These head a table's labels, but at the top of a list they are more likely a label themselves.
_LIKELY_LABELS = ("cat", "cats", "y", "tag", "target", "choice")
_TITLE_ROWS = 10


def read_label_list(path: Path) -> tuple[list[tuple[str, str]], list[Finding]]:
    """Each row's label and description, and the warnings."""
    source, request = open_source(path), Request(header=False, labels="ignore")
    findings: list[Finding] = []
    if project.is_project(source):
        with project.opened(source) as database:
            return project.project_labels(database), findings
    if excel.is_workbook(source, request):
        rows, separator = _rows_of(excel.read_excel(source, request)), "\t"
    else:
        refuse_unsupported(source)
        _, findings = decode([source], None)
        rows, separator = _text_rows(source)
    rows = {line: cells for line, cells in rows.items() if any(map(clean_label, cells))}
    header = next((line for line in list(rows)[:_TITLE_ROWS] if _is_header(rows, line)), None)
    body = _without_title(rows, path) if header is None else {line: row for line, row in rows.items() if line > header}
    if header is not None and filled_cells(rows[header]) > 1:
        listed = _by_name(body, rows[header], separator)
    else:
        listed = _by_position(body, separator)
    if header is not None and filled_cells(rows[header]) == 1 and label_rank(name := "".join(rows[header])) != 0:
        message = f"{path}, line {header}: {name!r} is taken for a header. If it is a label, move it further down."
        findings += [] if name.endswith(":") else [Finding("possible_header", message)]
    for line, (label, _) in listed.items():
        if not clean_label(label):
            raise InputError(f"{path}, line {line}: it has a description but no label. Add the label.")
    return [(clean_label(label), description) for label, description in listed.values()], findings


def _rows_of(table: Table) -> Rows:
    return {line: table.row(row) for row, line in enumerate(table.origin.lines)}


def _text_rows(source: Source) -> tuple[Rows, str]:
    if source.suffix in json.SUFFIXES or re.match(rb'\s*(\{|\[\s*\{?)\s*"', source.data):
        return dict(enumerate(json.labelled_rows(source), 1)), "\t"
    lines = ["" if _NO_ROW.fullmatch(line) else line for line in re.split(r"\r*\n|\r", source.data.decode())]
    filled = [line for line in lines if line.strip()]
    if all(map(_BULLET.match, filled[1:])) and len(filled) > 1:
        lines = [_BULLET.sub("", line, count=1) if _BULLET.match(line) else line for line in lines]
    lines = _with_tabs([_EMPHASIS.sub(r"\2", line) for line in lines])
    separator = _separator([line for line in lines if line.strip()], source)
    return dict(records([Chunk("\n".join(lines).encode())], Dialect(separator), [])), separator


def _with_tabs(lines: list[str]) -> list[str]:
    """Descriptions may be lined up with spaces, or each be indented under its label."""
    filled = [at for at, line in enumerate(lines) if line.strip()]
    if all(_ALIGNED.fullmatch(lines[at]) for at in filled):
        return [_ALIGNED.sub(r"\1\t\2", line) for line in lines]
    if len(filled) > 2 and [lines[at][0].isspace() for at in filled] == [False, True] * (len(filled) // 2):
        for label, below in zip(filled[::2], filled[1::2], strict=True):
            lines[label], lines[below] = f"{lines[label].rstrip(': ')}\t{lines[below].strip()}", ""
    return lines


def _separator(lines: list[str], source: Source) -> str:
    """A tab, or else the mark that comes first in the lines. For names alone it is a tab, which splits nothing."""
    if any("\t" in line for line in lines):
        return "\t"
    bare = [re.sub(r'"[^"]*"', "x", line) for line in lines]
    is_csv = source.suffix == ".csv"
    marks = [mark for mark in (*_SEPARATORS, *"," * is_csv) if any(mark in line for line in bare)]
    marks += [mark for mark in _PUNCTUATION if 2 * sum(mark in line for line in bare) > len(bare)]
    if not marks:
        return "\t"
    mark = min(marks, key=lambda mark: mean(len(line.partition(mark)[0]) for line in bare))
    parts = [line.split(mark, 1) for line in lines if mark in line]
    if mark in _SEPARATORS or (mark == "," and (is_csv or not any(rest.startswith(" ") for _, rest in parts))):
        return mark
    are_distinct = len({name for name, _ in parts}) == len(parts) > 1
    are_described = mean(word_count(rest) for _, rest in parts) >= 3
    if are_distinct and (are_described or len(parts) == len(lines)):
        return mark
    if not are_described:
        return "\t"
    raise InputError(
        f"{source.name}: in {shorten(mark.join(parts[0]), 60)!r}, {mark.strip()!r} may end the label or be part of it. "
        "Put a tab after each label."
    )


def _names_labels(cell: str) -> bool:
    key = name_key(cell[:60])
    return (label_rank(cell) in (0, 2) and key not in _LIKELY_LABELS) or key in _NAME_HEADERS


def _names_descriptions(cell: str) -> bool:
    return _DESCRIPTION.fullmatch(name_key(cell[:60])) is not None


def _is_header(rows: Rows, line: int) -> bool:
    """Whether the row names the columns, and has no more than titles above it."""
    cells = [cell for cell in rows[line] if cell.strip()]
    above = sum(other < line for other in rows)
    if any(word_count(cell) > 2 for cell in cells):
        return False
    if len(cells) == 1:
        is_under_title = above == 1 and line - 1 not in rows and label_rank(cells[0]) == 0
        return _names_labels(cells[0]) and (not above or is_under_title)
    if any(map(_names_descriptions, cells)) and (not above or any(map(_names_labels, cells))):
        return True
    # A label may be called "class" or "topic", and have a description as short as the others.
    below = [word_count(" ".join(row[1:])) for other, row in rows.items() if other > line]
    is_unlike_rows = any(label_rank(cell) == 0 for cell in cells) or not below or mean(below) > 2
    return not above and any(map(_names_labels, cells)) and is_unlike_rows


def _by_name(rows: Rows, header: Sequence[str], separator: str) -> dict[int, tuple[str, str]]:
    def rank(column: int) -> tuple[bool, ...]:
        name = header[column]
        return label_rank(name) != 0, not _names_labels(name), _names_descriptions(name), is_identifier(name)

    columns = [column for column, name in enumerate(header) if name.strip()]
    label = min(columns, key=rank)
    others = [column for column in columns if column != label and not is_identifier(header[column])]
    named = [c for c in others if _names_descriptions(header[c]) or text_rank(header[c]) is not None]
    listed = {}
    for line, cells in rows.items():
        # Unquoted separators belong to the last column.
        cells = [
            *cells[: len(header) - 1],
            *[""] * (len(header) - 1 - len(cells)),
            _joined(cells[len(header) - 1 :], separator),
        ]
        listed[line] = cells[label], _joined([cells[column] for column in named or others], "\t")
    return listed


def _by_position(rows: Rows, separator: str) -> dict[int, tuple[str, str]]:
    """The labels come first, unless the first column is plainly the descriptions."""
    columns = [cells for cells in zip_longest(*rows.values(), fillvalue="") if filled_cells(cells)]
    profiles = list(map(Profile, columns))
    if len(columns) == 2 and profiles[0].words > 4 and profiles[1].words <= 2 and profiles[1].filled == len(rows):
        columns.reverse()
    # A further column of a few recurring words is a status or an owner.
    columns[2:] = [cells for cells, found in zip(columns[2:], profiles[2:], strict=True) if not found.label_like]
    listed = [(label, _joined(rest, separator)) for label, *rest in zip(*columns, strict=True)]
    return dict(zip(rows, listed, strict=True))


def _joined(cells: Sequence[str], separator: str) -> str:
    return separator.replace("\t", " ").join(cell for cell in cells if cell.strip()).strip()


def _without_title(rows: Rows, path: Path) -> Rows:
    """A title is a lone cell, as a label without a description is. Where it could be either, the list is refused."""
    filled = {line: [cell.strip() for cell in cells if cell.strip()] for line, cells in rows.items()}
    lines = list(filled)
    gaps = [at for at in range(1, len(lines)) if lines[at] - 1 not in rows]
    height = gaps[0] if len(gaps) == 1 and gaps[0] <= 3 else 1
    top, rest = [filled[line] for line in lines[:height]], [filled[line] for line in lines[height:]]
    if len(rest) < 2 or any(len(cells) > 1 for cells in top):
        return rows
    first, is_apart = top[0][0], gaps == [height]
    alone_undescribed = all(len(cells) > 1 for cells in rest)
    is_unlike = " " in first and (label_rank(first) is not None or all(cells[0].islower() for cells in rest))
    is_odd = not first.islower() and (alone_undescribed or is_unlike)
    if (is_odd and is_apart) or (height == 1 and first.endswith((":", "："))):
        return {line: rows[line] for line in lines[height:]}
    if is_odd or (is_apart and height == 1 and " " in first):
        raise InputError(
            f"{path}, line {lines[0]}: {shorten(first)!r} may be a title or a label. Put '# ' before a title; "
            "move a label further down."
        )
    return rows
