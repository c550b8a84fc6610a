"""The options that every reader is given, and the limits on the size of its input."""

from dataclasses import dataclass, field
from typing import Literal

from textclf.errors import InputError
from textclf.readers.corpus import Column, Layout

LabelMode = Literal["required", "optional", "ignore"]

# Each limit is far above real data and well below what exhausts a laptop.
MAX_TEXT_CHARACTERS = 20_000_000
MAX_LABELS = 100_000
MAX_JSON_DEPTH = 100
MAX_COLUMNS = 16_384
#: Rows times columns, empty cells included, of a sheet or of JSON records.
MAX_CELLS = 100_000_000
MAX_WORKBOOK_BYTES = 2**30
MAX_UNPACKED_BYTES = 4 * 2**30
#: Text shrinks 3 to 20 times. The ratio is enforced only once `RATIO_CHECK_BYTES` are unpacked.
MAX_COMPRESSION_RATIO = 200
RATIO_CHECK_BYTES = 256 * 2**20
#: A line or a cell takes memory even if it is empty, so in that ratio it counts as at least this many bytes.
LEAST_CELL_BYTES = 32
#: Past this many cells, a sheet may span at most `MAX_COMPRESSION_RATIO` times as many as are filled.
SPARSE_CHECK_CELLS = 12_000_000


def unpacked_limit(packed_bytes: int) -> int:
    """The most that a compressed file, a Parquet file or a workbook of this size may unpack to."""
    return max(RATIO_CHECK_BYTES, MAX_COMPRESSION_RATIO * packed_bytes)


@dataclass(frozen=True)
class Request:
    """The keywords of `read`, checked. `make_request` builds it."""

    text_columns: tuple[Column, ...] = ()
    pair_column: Column | None = None
    label_column: Column | None = None
    group_column: Column | None = None
    #: Each may end in its type, as in "age:number".
    feature_columns: tuple[Column, ...] = ()
    parent_columns: tuple[Column, ...] = ()
    label_separator: str | None = None
    sheet: Column | None = None
    encoding: str | None = None
    format: str | None = None
    separator: str | None = None
    #: Whether the first row is a header. None leaves it to detection.
    header: bool | None = None
    #: The path of a file that has each text's label on the same line.
    labels_from: str | None = None
    labels: LabelMode = "required"
    like: Layout = field(default_factory=Layout)

    def __post_init__(self) -> None:
        if self.labels not in ("required", "optional", "ignore"):
            raise InputError(f"labels must be 'required', 'optional' or 'ignore' (got {self.labels!r}).")
        if self.label_separator == "":
            raise InputError("--label-separator is empty. Give the text between two labels, such as ','.")
        if self.separator is not None and (not self.separator or set(self.separator) & set('"\r\n')):
            raise InputError(f"--separator {self.separator!r} cannot separate columns. Give a character, such as ';'.")
        if self.separator and self.format not in (None, "csv", "tsv"):
            raise InputError(f"--separator is for delimited text, not for --format {self.format}. Leave one out.")

    @property
    def detects_format(self) -> bool:
        return self.format is None and self.separator is None

    @property
    def predicting(self) -> bool:
        return self.labels == "ignore"

    @property
    def uses_other_columns(self) -> bool:
        """Whether there are features or parents, for which the cache has no place."""
        asked = self.feature_columns or self.parent_columns
        return bool(asked or self.like.get("feature_columns") or self.like.get("parent_columns"))

    @property
    def columns(self) -> list[Column]:
        """The columns that the caller chose."""
        return [
            c for c in (*self.text_columns, self.pair_column, self.label_column, self.group_column) if c is not None
        ]

    @property
    def expected_names(self) -> list[str]:
        """Names that mark a row as the header: those that the caller gave, and those that a model remembers."""
        remembered = [*self.like.get("text_columns", ()), *self.like.get("label_columns", ())]
        remembered += [feature["column"] for feature in self.like.get("feature_columns", ())]
        columns = [
            *self.columns,
            *self.feature_columns,
            *self.parent_columns,
            *remembered,
            self.like.get("pair_column"),
        ]
        return [column for column in columns if isinstance(column, str) and not column.isdecimal()]
