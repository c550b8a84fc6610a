"""The result of reading: texts, labels, and an account of every row."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, Literal, NotRequired, TypedDict

from textclf.findings import Finding

#: A text, or a text and its pair, such as a review and the aspect that is asked about.
Text = str | tuple[str, str]
#: A column's name, or its position from 1.
Column = str | int
#: A value as its format gives it. In delimited text every cell is a string.
Cell = str | float | Decimal | bytes | date | time | timedelta | Sequence["Cell"] | dict[str, "Cell"] | None
#: A feature column's value: a number, a category, or None if the cell is empty.
Value = float | str | None
#: Where a row and its label came from. A row is "picked" for being hard, or else drawn at "random", by `suggest`.
Source = Literal["given", "random", "picked", "description", "made_up", "model"]


class FeatureColumn(TypedDict):
    """A column that a model reads beside the text."""

    column: Column
    kind: Literal["number", "category", "boolean"]
    #: For numbers: "." or ",", if the cells showed which it is.
    decimal_mark: NotRequired[str]


class Layout(TypedDict, total=False):
    """How a source was read, for `read(like=...)`. Models store it under these keys; it holds no texts."""

    format: str
    header: bool
    #: Only if it is none of those that are detected.
    separator: str
    #: The number of columns.
    width: int
    text_columns: list[Column]
    pair_column: Column
    label_columns: list[Column]
    label_separator: str
    #: The name of each numbered label.
    label_names: dict[str, str]
    merge_label_case: bool
    #: The labels that are words, in the spellings which other data then gets.
    label_spellings: list[str]
    multi_label: bool
    nan_labels: str
    decimal_mark: str
    #: Whether the labels were read as release 0.1.0 read them, for a run that it began.
    as_released: bool
    #: The labels as `label_names` lists them, if the data has them as words.
    label_order: list[str]
    feature_columns: list[FeatureColumn]
    #: From the coarsest level down.
    parent_columns: list[Column]
    #: Each label's names at every level, the finest last.
    label_paths: dict[str, list[str]]
    #: A model's labels, by which their column is told from others. This key is never stored.
    known_labels: Sequence[object]
    #: With several targets: by name, the keys that are about each one's labels.
    targets: dict[str, "Layout"]


def layout_for_target(layout: Layout, name: str) -> Layout:
    """How to read the texts with the labels of one of several targets."""
    own = layout | layout["targets"].get(name, Layout())
    del own["targets"]
    return own


def settled_layout(earlier: Layout, found: Layout) -> Layout:
    """How to read more of the data in which `found` was found. Its other parts need not have a known label."""
    layout = earlier | found
    layout.pop("known_labels", None)
    return layout


class TableRow(dict[str, Value]):
    """A row with feature columns, as `read` gives it. `layout` keeps their types for `fit`."""

    layout = Layout()


def column_name(column: Column) -> str:
    """A column that has only a position is named as `predict --out` names it."""
    return column if isinstance(column, str) else f"column_{column}"


def text_part(text: Text) -> str:
    """The text without its pair, if it has one."""
    return text if isinstance(text, str) else text[0]


@dataclass(frozen=True)
class Skipped:
    """A row that was left out. `line` counts from 1: a line, a sheet's row, a JSON item or a folder's file."""

    line: int
    reason: str
    place: str

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))


@dataclass(frozen=True)
class Origin:
    """Where a run of rows came from: numbered rows of one source, or one file each."""

    name: str
    lines: Sequence[int]
    unit: str = "line"
    files: Sequence[str] | None = None

    def at(self, line: int) -> str:
        return self.files[line - 1] if self.files is not None else f"{self.name}, {self.unit} {line}"


@dataclass(repr=False)
class Corpus:
    """Texts and their labels, with what was detected on the way."""

    #: All strings, or with a pair column all (text, pair) tuples. With feature columns, `read` gives a dict for each.
    texts: list[Any]
    labels: list[str] | list[list[str]] | None
    source: str
    format: str
    encoding: str | None = None
    multi_label: bool = False
    groups: list[str] | None = None
    layout: Layout = field(default_factory=Layout)
    skipped: list[Skipped] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    #: The columns chosen, in words.
    choice: str = ""
    #: Every column of the input, by name. Kept only with `labels="ignore"`, to be written beside predictions.
    columns: dict[str, Sequence[Cell]] | None = None
    #: The index of each run's first row, and where the run came from.
    origins: list[tuple[int, Origin]] = field(default_factory=list)
    #: Where each row came from.
    sources: list[Source] | None = None
    #: With parent columns: each row's cells in them, the coarsest first.
    parents: list[tuple[str, ...]] | None = None
    #: The values of each feature column, by its name.
    features: dict[str, list[Value]] | None = None
    #: With a time column: each row's `datetime`, or while a part of the data is being read, its cell.
    times: list[Cell] | None = None
    #: Where a model has labelled some rows: its answer for each text that it was asked about, which may be None.
    model_answers: dict[Text, Any] | None = None

    def __len__(self) -> int:
        return len(self.texts)

    def __repr__(self) -> str:
        return f"<Corpus {self.describe()}>"

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "sources" not in state:
            # It was pickled by a release that had no sources, and whose rows had no layout.
            self.sources = ["picked" if mark else "given" for mark in state.get("picked") or [False] * len(self)]
            for row in self.texts if "feature_columns" in self.layout else ():
                row.layout = self.layout

    def take(self, rows: list[int]) -> "Corpus":
        """These labelled rows, given in rising order. They keep their places."""

        def some(values: Any) -> Any:
            return values and [values[row] for row in rows]

        origins = []
        for start, origin in self.origins:
            first, end = bisect_left(rows, start), bisect_left(rows, start + len(origin.lines))
            origins.append((first, replace(origin, lines=[origin.lines[row - start] for row in rows[first:end]])))
        names = ("texts", "labels", "groups", "times", "sources", "parents")
        by_row = {name: some(getattr(self, name)) for name in names}
        features = self.features and {name: some(values) for name, values in self.features.items()}
        return replace(self, **by_row, features=features, origins=origins)

    def line(self, index: int) -> int:
        """The number, in its source, of the line on which row `index` starts."""
        return self._locate(index)[1]

    def place(self, index: int) -> str:
        """Where row `index` is, such as "reviews.csv, line 412"."""
        origin, line = self._locate(index)
        return origin.at(line)

    def describe(self, count: int | None = None, skipped: int | None = None) -> str:
        """One line with the rows, the format, the encoding and the columns chosen. Counts given replace its own."""
        count = len(self) if count is None else count
        rows = f"{count:,} row{'' if count == 1 else 's'}"
        if self.skipped:
            rows += f", {skipped or len(self.skipped):,} skipped"
        kind = f"{self.format}, {self.encoding}" if self.encoding else self.format
        return f"{self.source}: {rows} ({kind})" + (f"; {self.choice}" if self.choice else "")

    def _locate(self, index: int) -> tuple[Origin, int]:
        index = range(len(self))[index]
        if not self.origins:
            return Origin(self.source, (), "row"), index + 1
        start, origin = self.origins[bisect_right(self.origins, index, key=lambda run: run[0]) - 1]
        return origin, origin.lines[index - start]
