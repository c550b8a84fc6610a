"""Turns files, folders, standard input or a DataFrame into a Corpus."""

import glob
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from textclf.errors import InputError
from textclf.findings import Finding
from textclf.readers.columns.dates import read_dates
from textclf.readers.columns.extract import NO_LABEL, extract_corpus
from textclf.readers.columns.own_files import is_own_file, unfilled_error
from textclf.readers.columns.subheader import SUBHEADER
from textclf.readers.columns.votes import SAME_TASK
from textclf.readers.corpus import Cell, Column, Corpus, Layout, Skipped, TableRow, column_name, settled_layout
from textclf.readers.files import STANDARD_INPUT, open_source
from textclf.readers.formats.csv import RULE_ROW, SEPARATOR_ROW
from textclf.readers.formats.detect import empty_error, format_named, read_table
from textclf.readers.formats.folders import ABOUT_THE_DATA, label_by_file, read_folder
from textclf.readers.formats.frames import has_rows, is_dataframe, read_dataframe
from textclf.readers.formats.parallel import read_parallel
from textclf.readers.formats.parts import part_files
from textclf.readers.labels.hierarchy import settle_paths
from textclf.readers.labels.names import LabelNames, suggest_label_names
from textclf.readers.labels.normalize import labelled_rows, normalize_labels
from textclf.readers.options import LabelMode, Request
from textclf.readers.table import EMPTY_ROW, Table, counted

if TYPE_CHECKING:
    from pandas import DataFrame

Readable: TypeAlias = "str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | DataFrame"
# Skips that lose nothing, or that have a warning of their own.
_SILENT_SKIPS = {EMPTY_ROW, NO_LABEL, SEPARATOR_ROW, RULE_ROW, "header", SUBHEADER, SAME_TASK, ABOUT_THE_DATA}


def read(
    source: Readable,
    *,
    text_column: Column | Sequence[Column] | None = None,
    pair_column: Column | None = None,
    label_column: Column | None = None,
    group_column: Column | None = None,
    time_column: Column | None = None,
    feature_column: Column | Sequence[Column] | None = None,
    parent_column: Column | Sequence[Column] | None = None,
    label_separator: str | None = None,
    label_names: LabelNames | None = None,
    merge_label_case: bool | None = None,
    nan_labels: str | None = None,
    empty_lists: str | None = None,
    decimal_mark: str | None = None,
    sheet: Column | None = None,
    encoding: str | None = None,
    format: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    labels_from: str | os.PathLike[str] | None = None,
    labels: LabelMode = "required",
    like: Layout | None = None,
) -> Corpus:
    """Read texts and labels. Whatever is not given is detected; `describe()` and `warnings` say how.

    Args:
        source: A file, a folder, a pattern, "-" for standard input, a pandas DataFrame, or a list of paths.
        text_column: A name or a position from 1, or a list of them to join with spaces.
        pair_column: A name or a position. Each of `texts` is then a tuple: the text, and this column's cell.
        label_column: A name or a position. Several, joined by commas, are 0/1 columns named after their labels.
        group_column: A column whose values mark rows that belong together.
        time_column: A column of dates, which become `times`.
        feature_column: A column to read beside the text, or a list of them. "age:number" or "zip:category" sets the
            type. Each of `texts` is then a dict of the text and these columns.
        parent_column: The column of each label's parent, or a list of them from the coarsest level down.
        label_separator: What separates several labels in one cell.
        label_names: Names for numbered labels: a file with one per line, a list, or a dict by number.
        merge_label_case: False keeps apart the labels that differ only in letter case or width.
        nan_labels: "skip" if a label such as "nan" marks a row without one, or "keep" if it is a real label.
        empty_lists: "skip" if an empty list marks a row that is not labelled yet, or "keep" if no label applies.
        decimal_mark: "." or ",", for numbers such as 1,250 in a column that does not show which it is.
        sheet: The sheet of a workbook, or the key of a JSON object that holds several lists.
        encoding: The encoding, if the guess is wrong.
        format: The format, if the guess is wrong.
        separator: What stands between the columns of a text file, if the guess is wrong.
        header: Whether the first row names the columns, if the guess is wrong.
        labels_from: A file that has each text's label on the same line.
        labels: "required" refuses a row without a label; "optional" skips it, and accepts unlabelled data;
            "ignore" returns no labels and exactly one text per record.
        like: The `layout` of an earlier corpus, to choose the same columns. Only its pair column must exist.

    Raises:
        InputError: The source is missing, empty, damaged or ambiguous. The message says what to do.
    """
    keywords = dict(locals())
    del keywords["source"], keywords["label_names"], keywords["merge_label_case"]
    request = make_request(**keywords)
    corpus = read_request(source, request, label_names, merge_label_case)
    texts = _table_rows(corpus) if corpus.features else corpus.texts
    return replace(corpus, texts=texts, sources=corpus.sources or ["given"] * len(corpus))


def _table_rows(corpus: Corpus) -> list[TableRow]:
    features, layout = corpus.features or {}, corpus.layout
    names = ["text", "pair"] if "pair_column" in layout else ["text"]
    if features.keys() & names:
        names = list(map(column_name, [layout["text_columns"][0], layout.get("pair_column", "")]))[: len(names)]
    rows = []
    for text, *values in zip(corpus.texts, *features.values(), strict=True):
        parts = [text] if isinstance(text, str) else text
        rows.append(TableRow(zip([*names, *features], [*parts, *values], strict=True)))
        rows[-1].layout = layout
    return rows


def make_request(
    *,
    text_column: Column | Sequence[Column] | None = None,
    label_column: Column | None = None,
    feature_column: Column | Sequence[Column] | None = None,
    parent_column: Column | Sequence[Column] | None = None,
    format: str | None = None,
    separator: str | None = None,
    labels_from: str | os.PathLike[str] | None = None,
    like: Layout | None = None,
    **others: Any,
) -> Request:
    """Check the keywords of `read`. The `others` are fields of `Request` under the same names."""
    if isinstance(label_column, list | tuple):
        label_column = ",".join(map(str, label_column))
    format = None if format is None else format_named(format)
    return Request(
        text_columns=as_columns(text_column),
        feature_columns=as_columns(feature_column),
        parent_columns=as_columns(parent_column),
        label_column=label_column,
        format=format,
        # A tab is hard to type in a shell.
        separator="\t" if separator in ("\\t", "tab") else separator,
        labels_from=None if labels_from is None else os.fspath(labels_from),
        earlier=like or {},
        **others,
    )


def as_columns(given: Column | Sequence[Column] | None) -> tuple[Column, ...]:
    return (given,) if isinstance(given, str | int) else () if given is None else tuple(given)


def read_request(
    source: Readable, request: Request, label_names: LabelNames | None = None, merge_label_case: bool | None = None
) -> Corpus:
    return read_tables(source, request).corpus(label_names, merge_label_case)


@dataclass(frozen=True)
class Tables:
    """What a source holds, before any column is chosen."""

    tables: list[Table]
    request: Request
    name: str | None
    first_path: Path | None

    def corpus(self, label_names: LabelNames | None, merge_label_case: bool | None) -> Corpus:
        """This uses the tables up."""
        request, corpus = self.request, to_corpus(self.tables, self.request, self.name)
        if corpus.labels is not None:
            skipped_before, corpus = len(corpus.skipped), labelled_rows(corpus, request)
            corpus.warnings += _warnings_of(corpus.skipped[skipped_before:])
            distinct = normalize_labels(corpus, request, label_names, merge_label_case)
            if self.first_path is not None and "label_names" not in corpus.layout:
                corpus.warnings += suggest_label_names(self.first_path, distinct)
            if corpus.parents:
                settle_paths(corpus, request.earlier.get("label_paths", {}))
        if corpus.times:
            times, findings = read_dates(corpus.times, corpus.place)
            corpus.times, corpus.warnings = times.tolist(), [*corpus.warnings, *findings]
        return corpus


def read_tables(source: Readable, request: Request) -> Tables:
    paths = [] if is_dataframe(source) else paths_of(source)
    if request.labels_from is not None and not request.predicting:
        table, request = read_parallel(paths, request)
        tables = [table]
    else:
        tables = _read_paths(paths, request) if paths else [read_dataframe(source)]
    name = ", ".join(str(path or STANDARD_INPUT) for path in paths) if len(tables) > 1 else None
    if name and isinstance(source, str | os.PathLike):
        name = os.fspath(source)
    return Tables(tables, request, name, paths[0] if paths else None)


def paths_of(source: Readable) -> list[Path | None]:
    """The paths that `source` names, with patterns expanded. None stands for standard input."""
    items = list(source) if isinstance(source, list | tuple) else [source]
    if not items or not all(isinstance(item, str | os.PathLike) and str(item) for item in items):
        raise InputError(f"Cannot read {repr(source)[:60]}. Give a path, a list of paths, '-' or a pandas DataFrame.")
    names = [os.path.expanduser(cast(str, item)) for item in items]  # noqa: PTH111
    return [path for name in names for path in ([None] if name == "-" else _matches(name))]


def _matches(name: str) -> list[Path]:
    """The files that a pattern matches, or the parts of a table in a folder. A name that exists is never a pattern."""
    with suppress(OSError, ValueError):
        if parts := part_files(Path(name)):
            return list(filter(has_rows, parts)) or parts[:1]
    if os.path.lexists(name) or "://" in name or not set(name) & set("*?["):
        return [Path(name)]
    if not (found := sorted(glob.glob(name, recursive=True))) and "*" in name:  # noqa: PTH207
        raise InputError(f"{name}: no file matches this pattern. Check the path.")
    return [Path(item) for item in found or [name]]


def _read_paths(paths: list[Path | None], request: Request) -> list[Table]:
    tables = []
    for path in paths:
        # Unlike Path.is_dir, this does not raise for a name that is too long or out of reach.
        if path is not None and os.path.isdir(path):  # noqa: PTH112
            tables += read_folder(path, request)
        else:
            tables.append(read_table(open_source(path), request))
    files = [path for path in paths if path is not None]
    all_lines = len(files) == len(tables) > 1 and all(table.format == "lines" for table in tables)
    if all_lines and request.labels == "required" and request.format is None:
        label_by_file(tables, files)
    return tables


def to_corpus(tables: list[Table], request: Request, name: str | None = None) -> Corpus:
    """The rows of the tables, with labels as the files spell them."""
    name = name or tables[0].name
    if name == STANDARD_INPUT and request.predicting and not len(tables[0]):
        # A filter upstream may have let nothing through.
        return Corpus([], None, name, format=tables[0].format, skipped=tables[0].skipped, columns={"text": []})
    parts = []
    for table in tables:
        if part := extract_corpus(table, request):
            parts.append(part)
            # Later files are read as the first one was.
            request = replace(request, earlier=settled_layout(request.earlier, parts[0].layout))
        elif table.format != "file-per-class" and not is_own_file(table):
            raise _no_rows(table)
    if not parts:
        raise unfilled_error(tables[0]) if tables[0].skipped and is_own_file(tables[0]) else empty_error(name)
    corpus = parts[0] if len(parts) == 1 else _concatenate(parts)
    corpus.source, corpus.format = name, " + ".join(dict.fromkeys(table.format for table in tables))
    corpus.encoding = " + ".join(dict.fromkeys(table.encoding for table in tables if table.encoding)) or None
    for table in tables:
        corpus.skipped += sorted(table.skipped, key=lambda skip: skip.line)
        corpus.warnings += table.warnings
    corpus.warnings += _warnings_of(corpus.skipped)
    return corpus


def _warnings_of(skipped: list[Skipped]) -> list[Finding]:
    first_places = {skip.reason: skip.place for skip in reversed(skipped)}
    return skip_warnings(Counter(skip.reason for skip in skipped), first_places)


def _concatenate(parts: list[Corpus]) -> Corpus:
    if len({part.labels is None for part in parts}) > 1:
        unlabelled = next(part.source for part in parts if part.labels is None)
        raise InputError(f"{unlabelled}: it has no labels, unlike the files beside it. Read it on its own.")
    first, multi_label = parts[0], any(part.multi_label for part in parts)
    labels: list[Any] = [
        [row] if multi_label and not part.multi_label else row for part in parts for row in part.labels or []
    ]
    columns: dict[str, Sequence[Cell]] = {
        name: [cell for part in parts for cell in (part.columns or {}).get(name) or [None] * len(part)]
        for name in dict.fromkeys(name for part in parts for name in part.columns or {})
    }
    sources = [source for part in parts for source in part.sources or ["given"] * len(part)]
    features = {
        name: [value for part in parts for value in (part.features or {})[name]] for name in first.features or ()
    }
    starts = accumulate(map(len, parts), initial=0)
    return replace(
        first,
        texts=[text for part in parts for text in part.texts],
        labels=first.labels and labels,
        multi_label=multi_label,
        groups=first.groups and [group for part in parts for group in part.groups or []],
        times=first.times and [time for part in parts for time in part.times or []],
        parents=first.parents and [row for part in parts for row in part.parents or [("",)] * len(part)],
        columns=first.columns and columns,
        sources=sources if any(part.sources for part in parts) else None,
        features=features or None,
        model_answers={text: own for part in parts for text, own in (part.model_answers or {}).items()} or None,
        choice="; then ".join(dict.fromkeys(part.choice for part in parts)),
        origins=[(start, part.origins[0][1]) for start, part in zip(starts, parts, strict=False)],
    )


def _no_rows(table: Table) -> InputError:
    if lost := [skip for skip in table.skipped if skip.reason not in _SILENT_SKIPS]:
        cause = f"{counted(len(lost), 'row')} skipped (first: {lost[0].place}: {lost[0].reason})"
        return InputError(f"{table.name}: no usable rows are left, with {cause}. Give data with one text per row.")
    if table.names and not table.fixed:
        return InputError(f"{table.name}: it is empty apart from its header. Add one text per row.")
    return empty_error(table.name)


def skip_warnings(reasons: Counter[str], first: Mapping[str, str]) -> list[Finding]:
    """One warning for each reason, given its number of rows and its first place."""
    counts = Counter({reason: count for reason, count in reasons.items() if reason not in _SILENT_SKIPS})
    return [
        Finding("skipped_rows", f"Skipped {counted(count, 'row')}: {reason} (first: {first[reason]}).")
        for reason, count in counts.most_common(10)
    ]
