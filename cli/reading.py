"""The flags that every command which reads DATA shares."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from .flags import option

if TYPE_CHECKING:
    from textclf.data.dataset import Dataset

_flag = partial(option, "Reading the data")


@dataclass(frozen=True, kw_only=True)
class ReadingOptions:
    """The reading flags, named as the keywords of `textclf.read`."""

    text_column: Annotated[
        list[str] | None,
        _flag("COLUMN", "The column of texts: a name, or a position from 1. Repeat to join columns."),
    ] = None
    pair_column: Annotated[
        str | None,
        _flag("COLUMN", "A second text per row, such as an aspect: a name, or a position from 1."),
    ] = None
    label_column: Annotated[str | None, _flag("COLUMN", "The column of labels: a name, or a position from 1.")] = None
    label_separator: Annotated[str | None, _flag("TEXT", "What separates several labels in one cell, such as ','.")] = (
        None
    )
    label_names: Annotated[Path | None, _flag("FILE", "Names for numbered labels, one per line, in order.")] = None
    merge_label_case: Annotated[
        bool | None,
        _flag(
            None,
            "Whether labels that differ only in letter case or width are one. By default they are.",
            "--merge-label-case/--no-merge-label-case",
        ),
    ] = None
    nan_labels: Annotated[
        str | None, _flag("skip|keep", "Whether a label such as nan marks a row without one, or is a real label.")
    ] = None
    empty_lists: Annotated[
        str | None,
        _flag("skip|keep", "Whether [] marks a row without labels yet, or says that none applies."),
    ] = None
    decimal_mark: Annotated[
        str | None, _flag(".|,", "The decimal mark of numbers such as 1,250, where the data does not show it.")
    ] = None
    sheet: Annotated[str | None, _flag("SHEET", "The workbook's sheet: a name, or a position from 1.")] = None
    encoding: Annotated[
        str | None, _flag("NAME", "The encoding, such as utf-8, gb18030 or cp1252. Detected if left out.")
    ] = None
    format: Annotated[
        str | None, _flag("FORMAT", "Such as csv, jsonl, excel, fasttext, label-first or lines. Detected if left out.")
    ] = None
    separator: Annotated[
        str | None, _flag("CHARACTER", "What stands between the columns, such as '@'. Detected if left out.")
    ] = None
    header: Annotated[
        bool | None,
        _flag(None, "Whether the first row names the columns. Detected if left out.", "--header/--no-header"),
    ] = None
    labels_from: Annotated[Path | None, _flag("FILE", "A file that has each text's label on the same line.")] = None

    def given(self) -> dict[str, object]:
        """The flags that were given, as JSON values."""
        defaults = asdict(ReadingOptions())
        values = {key: value for key, value in asdict(self).items() if value != defaults[key]}
        return {key: str(value) if isinstance(value, Path) else value for key, value in values.items()}

    @property
    def files(self) -> list[Path]:
        """The files that the flags name, which no output may replace."""
        return [path for path in (self.label_names, self.labels_from) if path]

    def open(self, source: str, **options: object) -> "Dataset":
        """Read `source` with these flags, and say on stderr how it was read and what to look out for."""
        from textclf.data.opening import announce

        return announce(self.open_quietly(source, **options))

    def open_quietly(self, source: str, **options: object) -> "Dataset":
        from textclf.data.opening import open_dataset
        from textclf.settings import STREAM_MEGABYTES

        return open_dataset(source, STREAM_MEGABYTES, **asdict(self), **options)
