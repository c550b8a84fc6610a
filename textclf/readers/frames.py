"""Reads tables that already have names and types: Parquet files and pandas DataFrames."""

import sys
from typing import Any

from textclf.errors import InputError
from textclf.readers.corpus import Origin
from textclf.readers.json_records import spread_nested
from textclf.readers.table import Table

PARQUET_SIGNATURE = b"PAR1"
DATAFRAME = "dataframe"


def read_parquet(data: bytes, name: str) -> Table:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise InputError(f'{name}: reading Parquet needs pyarrow. Install it with: pip install ".[parquet]"') from error
    try:
        # Arrow's thread pool can abort the process at exit, and one file gains little from it.
        frame = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data)).read(use_threads=False)
        columns = spread_nested(frame.to_pydict())
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name}: not a readable Parquet file ({cause}). Export or fetch it again.") from error
    origin = Origin(name, range(1, frame.num_rows + 1), "row")
    return Table("parquet", origin, list(columns.values()), list(columns), typed=True)


def is_dataframe(source: object) -> bool:
    # Whoever holds a DataFrame has imported pandas already.
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(source, pandas.DataFrame)


def read_dataframe(frame: Any) -> Table:
    columns = []
    for position in range(frame.shape[1]):
        series = frame.iloc[:, position]
        cells = zip(series.tolist(), series.isna().tolist(), strict=True)
        columns.append([None if missing else _plain(cell) for cell, missing in cells])
    origin = Origin("the DataFrame", range(len(frame)), "position")
    return Table(DATAFRAME, origin, columns, [str(name) for name in frame.columns], typed=True)


def _plain(cell: Any) -> Any:
    if isinstance(cell, set | frozenset):
        return sorted(cell, key=str)
    if isinstance(cell, tuple):
        return list(cell)
    return cell.tolist() if hasattr(cell, "tolist") else cell
