"""Writes the file of `--out`, such as predictions beside the input's columns, as CSV, Excel or JSON Lines."""

import csv
import io
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from textclf.errors import InputError
from textclf.support.atomic import open_atomic
from textclf.support.paths import same_file
from textclf.support.spreadsheets import inert

from .display.terminal import to_json
from .prediction_columns import Columns, prediction_columns
from .workbooks import cell_text, write_workbook

if TYPE_CHECKING:
    from textclf.model.head import Head
    from textclf.model.records import Prediction
    from textclf.readers import Corpus

PredictedPart = tuple["Corpus", list["Prediction"]]


def check_output(out: Path, inputs: list[Path], also: tuple[str, ...] = ()) -> None:
    """Refuse, before any work, an output that could not be written or would replace something else.

    `also` are further suffixes that the caller can write.
    """
    if out.is_dir():
        raise InputError(f"{out}: this is a folder. Give --out a file name, such as {out / 'predictions.csv'}.")
    require_no_loss(out, inputs)
    if out.suffix.lower() not in (*_WRITERS, ".xlsx", *also):
        raise InputError(f"{out}: the suffix does not name a format. End --out in .csv, .tsv, .xlsx or .jsonl.")
    if not out.parent.is_dir():
        raise InputError(f"{out}: the folder {out.parent} does not exist. Create it, or choose another place.")
    try:
        tempfile.TemporaryFile(dir=out.parent).close()
    except OSError as error:
        raise InputError(f"{out}: cannot be written ({error.strerror}). Choose a place you can write to.") from error


def require_no_loss(out: Path, inputs: list[Path], flag: str = "--out") -> None:
    """An output replaces neither an input, however that was named, nor a file of any model, encoder or export."""
    from textclf.readers.read import paths_of

    remedy = f"Give {flag} another name."
    for source in paths_of(inputs) if inputs and out.exists() else ():
        if same_file(out, source) if source else _is_standard_input(out):
            raise InputError(f"{out}: this is also the input, which would be lost. {remedy}")
        if source and source.is_dir() and out.resolve().is_relative_to(source.resolve()):
            raise InputError(f"{out}: this is in the input folder, and would be lost. {remedy}")
    if _is_part_of_a_model(out.parent.resolve() / out.name):
        raise InputError(f"{out}: this file is part of a model, which would be damaged. {remedy}")


def _is_standard_input(path: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(path.stat(), os.fstat(0))
    return False


def _is_part_of_a_model(path: Path) -> bool:
    """A model folder may also hold the user's own files, such as earlier predictions."""
    from textclf.export.formats import RECORD
    from textclf.model.storage.folder import is_model_file
    from textclf.model.storage.lock import PRETRAINING_RECORD, is_textclf_folder

    folder = path.parent
    if is_model_file(path) and is_textclf_folder(folder):
        return True
    is_checkpoint_or_export = any((folder / name).exists() for name in (RECORD, PRETRAINING_RECORD))
    # An encoder has folders of settings, and a run one of logs.
    is_in_a_part = is_textclf_folder(folder.parent) and (folder.name == "logs" or path.name == "config.json")
    return path.exists() and (is_checkpoint_or_export or is_in_a_part)


def write_predictions(out: Path, parts: Iterable[PredictedPart], heads: "list[Head]") -> int:
    """Write one row per record: the input's columns, none replaced, then the prediction. Returns their number."""
    count = 0

    def tables() -> Iterator[Columns]:
        nonlocal count
        for corpus, predictions in parts:
            count += len(predictions)
            yield prediction_columns(corpus, predictions, out.suffix.lower(), heads)

    write_table(out, tables())
    return count


def write_table(
    out: Path, parts: Iterable[Columns], choices: Mapping[str, list[str]] | None = None, sheet: str = "predictions"
) -> None:
    """In a workbook, the columns named in `choices` are drop-down lists."""
    with open_atomic(out) as file:
        if out.suffix.lower() == ".xlsx":
            write_workbook(file, _rows(parts, out), out, choices or {}, "to label" if choices else sheet)
        else:
            _WRITERS[out.suffix.lower()](file, parts, out)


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


def _inert(value: object) -> str:
    return cell_text(value) if isinstance(value, float) else inert(cell_text(value))


_WRITERS: dict[str, Callable[[BinaryIO, Iterable[Columns], Path], None]] = {
    ".csv": _write_delimited,
    ".tsv": _write_delimited,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
}
