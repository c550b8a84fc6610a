"""Reads tables that already have names and types: Parquet files and pandas DataFrames."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from textclf.errors import InputError
from textclf.readers.corpus import Cell, Origin
from textclf.readers.files import Source
from textclf.readers.formats.intents import spread_texts
from textclf.readers.formats.json import flatten_nested
from textclf.readers.formats.parts import partition_values
from textclf.readers.formats.sizes import check_parquet_size
from textclf.readers.options import Request
from textclf.readers.table import DATAFRAME, Table
from textclf.support.installs import extra_advice

if TYPE_CHECKING:
    import pandas
    import pyarrow

_PARQUET_SIGNATURE = b"PAR1"
_LEAST_ROW_BYTES = 64


def is_parquet(source: Source, request: Request) -> bool:
    # A text may begin with the same four letters.
    return source.data.startswith(_PARQUET_SIGNATURE) and (b"\x00" in source.data[:200] or source.suffix == ".parquet")


def is_parquet_file(path: Path) -> bool:
    """Whether it begins and ends with the signature. Unlike `is_parquet`, this does not load the file."""
    with path.open("rb") as file:
        start = file.read(len(_PARQUET_SIGNATURE))
        file.seek(-len(_PARQUET_SIGNATURE), os.SEEK_END)
        return start == file.read() == _PARQUET_SIGNATURE


def has_rows(path: Path) -> bool:
    """Spark writes a file even for a part that has no rows."""
    if path.suffix != ".parquet":
        return path.stat().st_size > 0
    with _pyarrow(str(path)) as pyarrow:
        return bool(pyarrow.parquet.read_metadata(path).num_rows)


def read_parquet(source: Source, request: Request) -> Table:
    data, name = source.data, source.name
    with _pyarrow(name) as pyarrow:
        check_parquet_size(pyarrow.BufferReader(data), name, len(data))
        # Arrow's thread pool can abort the process at exit, and one file gains little from it.
        return _table(pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data)).read(use_threads=False), name, request)


def parquet_in_parts(path: Path, part_bytes: int, request: Request) -> Iterator[Table]:
    """Tables of about that size. One with nested objects comes whole, since their columns depend on every row."""
    name, done = str(path), 0
    with _pyarrow(name) as pyarrow, pyarrow.parquet.ParquetFile(path, buffer_size=part_bytes, pre_buffer=False) as file:
        about, size = file.metadata, check_parquet_size(path, name, path.stat().st_size)
        if not about.num_rows or any(map(pyarrow.types.is_struct, file.schema_arrow.types)):
            yield _table(file.read(use_threads=False), name, request)
            return
        rows = max(1, part_bytes // max(size // about.num_rows, _LEAST_ROW_BYTES))
        for batch in file.iter_batches(rows, use_threads=False):
            yield _table(batch, name, request, rows_before=done)
            done += batch.num_rows


@contextmanager
def _pyarrow(name: str) -> Iterator[ModuleType]:
    """Import pyarrow, and turn its errors into InputError."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise InputError(f"{name}: reading Parquet needs pyarrow. {extra_advice('parquet')}") from error
    try:
        yield pyarrow
    except InputError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name}: not a readable Parquet file ({cause}). Export or fetch it again.") from error


def _table(frame: "pyarrow.Table | pyarrow.RecordBatch", name: str, request: Request, *, rows_before: int = 0) -> Table:
    columns = {}
    for column, cells in zip(frame.schema.names, frame.columns, strict=True):
        kind = _in_microseconds(cells.type)
        columns[column] = (cells if kind == cells.type else cells.cast(kind, safe=False)).to_pylist()
    partitions: dict[str, list[Cell]] = {
        key: [value] * frame.num_rows for key, value in partition_values(Path(name)).items()
    }
    columns = flatten_nested(columns | {key: cells for key, cells in partitions.items() if key not in columns})
    origin = Origin(name, range(rows_before + 1, rows_before + frame.num_rows + 1), "row")
    table = Table("parquet", origin, list(columns.values()), list(columns), typed=True, partitions=list(partitions))
    table.class_names = _class_names(frame.schema.metadata or {})
    spread_texts(table, request)
    return table


def _in_microseconds(kind: "pyarrow.DataType") -> "pyarrow.DataType":
    """The type without nanoseconds, which Python's own dates and times cannot hold."""
    import pyarrow
    from pyarrow import types

    if "[ns" not in str(kind):
        return kind
    if types.is_struct(kind):
        return pyarrow.struct([field.with_type(_in_microseconds(field.type)) for field in kind])
    if types.is_map(kind):
        return pyarrow.map_(_in_microseconds(kind.key_type), _in_microseconds(kind.item_type))
    if types.is_nested(kind):
        return pyarrow.large_list(_in_microseconds(kind.value_type))
    if types.is_timestamp(kind):
        return pyarrow.timestamp("us", kind.tz)
    return pyarrow.duration("us") if types.is_duration(kind) else pyarrow.time64("us")


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """The names of each column that Hugging Face's `datasets` saved as a ClassLabel, or as a list of them."""
    names = {}
    with suppress(KeyError, ValueError, TypeError, AttributeError):
        for column, feature in json.loads(metadata[b"huggingface"])["info"]["features"].items():
            feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
                names[column] = [str(name) for name in feature.get("names") or ()]
    return names


def is_dataframe(source: object) -> bool:
    # Whoever holds a DataFrame has imported pandas already.
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(source, pandas.DataFrame)


def read_dataframe(frame: "pandas.DataFrame") -> Table:
    columns: list[Sequence[Cell]] = []
    for position in range(frame.shape[1]):
        series = frame.iloc[:, position]
        cells = zip(series.tolist(), series.isna().tolist(), strict=True)
        columns.append([None if missing else as_cell(cell) for cell, missing in cells])
    origin = Origin("the DataFrame", range(len(frame)), "position")
    return Table(DATAFRAME, origin, columns, [str(name) for name in frame.columns], typed=True)


def as_cell(cell: Any) -> Cell:
    if isinstance(cell, set | frozenset):
        return sorted(cell, key=str)
    if isinstance(cell, tuple):
        return list(cell)
    return cell.tolist() if hasattr(cell, "tolist") else cell
