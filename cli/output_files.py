"""Writes the file of `--out`, such as predictions beside the input's columns, as CSV, Excel or JSON Lines."""

import csv
import io
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from textclf.atomic import open_atomic
from textclf.errors import InputError
from textclf.findings import warn
from textclf.paths import same_file
from textclf.spreadsheets import inert

from .display.terminal import to_json

if TYPE_CHECKING:
    from textclf.readers import Corpus, Text
    from textclf.runtime.records import Prediction

Columns = dict[str, Sequence[object]]
PredictedPart = tuple["Corpus", list["Prediction"]]

_EXCEL_ROWS = 1_048_576
_EXCEL_COLUMNS = 16_384
_EXCEL_CELL = 32_767


def check_output(out: Path, inputs: list[Path]) -> None:
    """Refuse, before any work, an output that could not be written or would replace an input."""
    if out.is_dir():
        raise InputError(f"{out}: this is a folder. Give --out a file name, such as {out / 'predictions.csv'}.")
    for source in inputs:
        if same_file(out, source):
            raise InputError(f"{out}: this is also the input, which would be lost. Give --out another name.")
        if source.is_dir() and out.exists() and out.resolve().is_relative_to(source.resolve()):
            raise InputError(f"{out}: this is in the input folder, and would be lost. Give --out another name.")
    if out.suffix.lower() not in _WRITERS:
        raise InputError(f"{out}: the suffix does not name a format. End --out in .csv, .tsv, .xlsx or .jsonl.")
    if not out.parent.is_dir():
        raise InputError(f"{out}: the folder {out.parent} does not exist. Create it, or choose another place.")
    try:
        tempfile.TemporaryFile(dir=out.parent).close()
    except OSError as error:
        raise InputError(f"{out}: cannot be written ({error.strerror}). Choose a place you can write to.") from error


def write_predictions(out: Path, parts: Iterable[PredictedPart]) -> int:
    """Write one row per record: the input's columns, none replaced, then the prediction. Returns their number."""
    count = 0

    def tables() -> Iterator[Columns]:
        nonlocal count
        for corpus, predictions in parts:
            count += len(predictions)
            yield _columns(corpus, predictions)

    write_table(out, tables())
    return count


def write_table(out: Path, parts: Iterable[Columns]) -> None:
    with open_atomic(out) as file:
        _WRITERS[out.suffix.lower()](file, parts, out)


def _columns(corpus: "Corpus", predictions: list["Prediction"]) -> Columns:
    columns: Columns = dict(corpus.columns) if corpus.columns else text_columns(corpus.texts)
    label, score = ("labels", "scores") if predictions and "labels" in predictions[0] else ("label", "score")
    keys = {"predicted_label": label, "predicted_score": score}
    keys |= {f"predicted_{key}": key for item in predictions for key in item if key not in (label, score)}
    added = {name: [item.get(key) for item in predictions] for name, key in keys.items()}
    # An input that already holds predictions keeps them, and the new columns share one number.
    suffix, number = "", 1
    while any(name + suffix in columns for name in added):
        number += 1
        suffix = f"_{number}"
    columns.update({name + suffix: values for name, values in added.items()})
    return columns


def _rows(tables: Iterable[Columns], out: Path) -> Iterator[Sequence[object]]:
    """The header, and then every row."""
    names = None
    for columns in tables:
        if names is None:
            yield (names := list(columns))
        if late := [name for name in columns if name not in names]:
            raise InputError(f"{out}: the column {late[0]!r} first appears far down the input. End --out in .jsonl.")
        absent = [None] * len(next(iter(columns.values())))
        yield from zip(*(columns.get(name, absent) for name in names), strict=True)


def text_columns(texts: Sequence["Text"]) -> Columns:
    if all(isinstance(text, str) for text in texts):
        return {"text": texts}
    rows = [(text, None) if isinstance(text, str) else text for text in texts]
    return {"text": [text for text, _ in rows], "pair": [pair for _, pair in rows]}


def _write_json_lines(file: BinaryIO, tables: Iterable[Columns], out: Path) -> None:
    for columns in tables:
        for row in zip(*columns.values(), strict=True):
            file.write(to_json(dict(zip(columns, row, strict=True))).encode() + b"\n")


def _write_delimited(file: BinaryIO, tables: Iterable[Columns], out: Path) -> None:
    # Without the byte-order mark, Excel reads UTF-8 as the local code page.
    text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="backslashreplace", newline="")
    try:
        writer = csv.writer(text, delimiter="\t" if out.suffix.lower() == ".tsv" else ",")
        writer.writerows(map(_inert, row) for row in _rows(tables, out))
    finally:
        text.detach()


def _write_excel(file: BinaryIO, tables: Iterable[Columns], out: Path) -> None:
    import xlsxwriter

    # Built in memory, so that a full disk fails in our own write, as an OSError.
    buffer, cut = io.BytesIO(), 0
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet("predictions")
        sheet.freeze_panes(1, 0)
        for row, values in enumerate(_rows(tables, out)):
            if row >= _EXCEL_ROWS or len(values) > _EXCEL_COLUMNS:
                raise InputError(f"{out}: the rows or the columns do not fit a sheet. Use .csv or .jsonl.")
            for column, value in enumerate(values):
                if isinstance(value, bool):
                    sheet.write_boolean(row, column, value)
                # Excel keeps 15 digits, so a longer id is written as text.
                elif isinstance(value, int | float) and abs(value) < 1e15:
                    sheet.write_number(row, column, value)
                elif cell := _cell(value):
                    cut += len(cell) > _EXCEL_CELL
                    sheet.write_string(row, column, cell[:_EXCEL_CELL].encode("utf-8", "replace").decode())
    file.write(buffer.getvalue())
    if cut:
        message = f"{out}: {cut:,} of the cells were cut to Excel's limit of {_EXCEL_CELL:,} characters."
        warn("cells_cut", f"{message} Use .csv or .jsonl to keep them whole.")


def _cell(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, list | tuple) and not any(isinstance(item, list | dict) or "," in str(item) for item in value):
        return ", ".join(map(str, value))
    return to_json(value) if isinstance(value, list | tuple | dict) else str(value)


def _inert(value: object) -> str:
    return _cell(value) if isinstance(value, float) else inert(_cell(value))


_WRITERS: dict[str, Callable[[BinaryIO, Iterable[Columns], Path], None]] = {
    ".csv": _write_delimited,
    ".tsv": _write_delimited,
    ".xlsx": _write_excel,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
}
