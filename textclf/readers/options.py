"""The options that every reader is given, and the limits on the size of its input."""

from dataclasses import dataclass, field
from typing import Literal

from textclf.errors import InputError, option
from textclf.readers.corpus import Column, Layout

LabelMode = Literal["required", "optional", "ignore"]
_CHOICES = {"nan_labels": ("skip", "keep"), "empty_lists": ("skip", "keep"), "decimal_mark": (".", ",")}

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
    time_column: Column | None = None
    #: With several targets: the columns of the others, which are not the text.
    other_targets: tuple[Column, ...] = ()
    #: Each may end in its type, as in "age:number".
    feature_columns: tuple[Column, ...] = ()
    parent_columns: tuple[Column, ...] = ()
    label_separator: str | None = None
    nan_labels: str | None = None
    empty_lists: str | None = None
    decimal_mark: str | None = None
    #: Whether labels and numbers are read as release 0.1.0 read them, to resume a run that it began.
    as_released: bool = False
    sheet: Column | None = None
    encoding: str | None = None
    format: str | None = None
    separator: str | None = None
    #: Whether the first row is a header. None leaves it to detection.
    header: bool | None = None
    #: The path of a file that has each text's label on the same line.
    labels_from: str | None = None
    labels: LabelMode = "required"
    #: The layout of earlier data, which `read` takes as `like`.
    earlier: Layout = field(default_factory=Layout)
    #: Whether the caller is `fit`, whose only keywords for columns are `text_column` and `feature_columns`.
    from_fit: bool = False

    def __post_init__(self) -> None:
        if self.labels not in ("required", "optional", "ignore"):
            raise InputError(f"labels must be 'required', 'optional' or 'ignore' (got {self.labels!r}).")
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise InputError(f"{option(name, value)} is unknown. Give {' or '.join(map(repr, choices))}.")
        if self.label_separator == "":
            raise InputError(f"{option('label_separator')} is empty. Give the text between two labels, such as ','.")
        if self.separator is not None and (not self.separator or set(self.separator) & set('"\r\n')):
            given = option("separator", self.separator)
            raise InputError(f"{given} cannot separate columns. Give a character, such as ';'.")
        if self.separator and self.format not in (None, "csv", "tsv"):
            given = option("format", self.format)
            raise InputError(f"{option('separator')} is for delimited text, not for {given}. Leave one out.")

    @property
    def detects_format(self) -> bool:
        return self.format is None and self.separator is None

    @property
    def predicting(self) -> bool:
        return self.labels == "ignore"

    @property
    def follows_earlier_file(self) -> bool:
        """A model that was fitted on plain texts knows only its labels."""
        return "format" in self.earlier or "text_columns" in self.earlier

    @property
    def skips_nan_labels(self) -> bool:
        return (self.nan_labels or self.earlier.get("nan_labels")) == "skip"

    @property
    def uses_other_columns(self) -> bool:
        """Whether there are features or parents, for which the cache has no place."""
        asked = self.feature_columns or self.parent_columns
        return bool(asked or self.earlier.get("feature_columns") or self.earlier.get("parent_columns"))

    @property
    def columns(self) -> list[Column]:
        """The columns that the caller chose."""
        chosen = (*self.text_columns, self.pair_column, self.label_column, self.group_column, self.time_column)
        return [column for column in chosen if column is not None]

    @property
    def expected_names(self) -> list[str]:
        """Names that mark a row as the header: those that the caller gave, and those that a model remembers."""
        layout = self.earlier
        remembered = [*layout.get("text_columns", ()), layout.get("pair_column"), *layout.get("label_columns", ())]
        remembered += [feature["column"] for feature in layout.get("feature_columns", ())]
        columns = [*self.columns, *self.feature_columns, *self.parent_columns, *remembered]
        return [column for column in columns if isinstance(column, str) and not column.isdecimal()]
