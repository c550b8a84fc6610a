"""Pairs a file of texts with a file of their labels, line by line."""

from dataclasses import replace
from pathlib import Path

from textclf.errors import InputError, option
from textclf.readers.columns.names import label_rank
from textclf.readers.files import Source, open_source
from textclf.readers.formats.detect import read_table
from textclf.readers.formats.folders import TABLE_SUFFIXES, data_files
from textclf.readers.options import Request
from textclf.readers.table import Table, counted, listed


def read_parallel(paths: list[Path | None], request: Request) -> tuple[Table, Request]:
    """The texts with the labels as their last column, and the request that takes the labels from there."""
    labels_path = Path(request.labels_from or "").expanduser()
    if len(paths) == 1 and paths[0] is not None and paths[0].is_dir():
        paths = [path for path in data_files(paths[0]) if path.resolve() != labels_path.resolve()]
    if len(paths) != 1 or (paths[0] is not None and paths[0].resolve() == labels_path.resolve()):
        given = option("labels_from", labels_path.as_posix())
        raise InputError(f"{given} has the labels of one other file. Give that file alone as the data.")
    table = _records(open_source(paths[0]), replace(request, label_column=None))
    labels = _records(open_source(labels_path), Request(encoding=request.encoding))
    column = _label_column(labels, request)
    if labels.fixed and len(labels) and label_rank(labels.strings(column)[0]) is not None:
        heads_too = request.header and len(labels) == len(table) + 1
        labels.drop({0: "header"} if heads_too or labels.strings(column).count(labels.strings(column)[0]) == 1 else {})
    _drop_final_blanks(labels, keep=0)
    _drop_final_blanks(table, keep=len(labels))
    if len(table) != len(labels):
        raise InputError(
            f"{table.name} has {counted(len(table), 'text')}, but {labels.name} has {counted(len(labels), 'label')}, "
            "so they cannot be paired. Look for a header, a blank line, or a text with a line break in it."
        )
    if request.labels == "required" and "" in (cells := [cell.strip() for cell in labels.strings(column)]):
        raise InputError(f"{labels.place(cells.index(''))}: the label is empty. Fill it in, or remove both lines.")
    table.columns.append(labels.columns[column])
    table.names = table.names and [*table.names, "label" if "label" not in table.names else labels_path.name]
    table.typed, table.warnings = table.typed or labels.typed, table.warnings + labels.warnings
    table.fixed = table.fixed and f"{table.fixed}, labels from {labels_path.name}"
    return table, replace(request, label_column=len(table.columns))


def _records(source: Source, request: Request) -> Table:
    """Every record, blank ones too: one that was left out would shift all later labels."""
    is_table = source.suffix in TABLE_SUFFIXES or not request.detects_format or request.text_columns
    table = read_table(source, replace(request, labels="ignore", format=request.format if is_table else "lines"))
    if table.overflow:
        place = table.place(next(iter(table.overflow)))
        raise InputError(f"{place}: it has more or fewer cells than the other rows. Put its text in double quotes.")
    return table


def _label_column(labels: Table, request: Request) -> int:
    names = labels.names or [""] * len(labels.columns)
    asked = [column for column, name in enumerate(names) if str(request.label_column) in (name, str(column + 1))]
    named = [column for column, name in enumerate(names) if label_rank(name) is not None]
    # pandas writes its index first, without a name.
    alone = [len(names) - 1] if len(names) == 1 or (len(names) == 2 and labels.names and not names[0]) else []
    found = asked if request.label_column is not None else alone or named
    if len(found) != 1:
        raise InputError(
            f"{labels.name}: its columns are {listed(names)}. Name that of the labels with {option('label_column')}."
        )
    return found[0]


def _drop_final_blanks(table: Table, keep: int) -> None:
    """Editors leave blank lines at the end of a file."""
    end = len(table)
    while end > keep and not "".join(table.row(end - 1)).strip():
        end -= 1
    table.take(list(range(end)))
