"""The flags that every command which reads DATA shares."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_type_hints

import typer

if TYPE_CHECKING:
    from textclf.datasets.protocol import Dataset


def _flag(name: str, metavar: str | None, help: str) -> object:
    return typer.Option(name, metavar=metavar, help=help, show_default=False, rich_help_panel="Reading the data")


@dataclass(frozen=True)
class ReadingOptions:
    """The reading flags, named as the keywords of `textclf.read`."""

    text_column: Annotated[
        list[str] | None,
        _flag("--text-column", "COLUMN", "The column of texts: a name, or a position from 1. Repeat to join columns."),
    ] = None
    pair_column: Annotated[
        str | None,
        _flag("--pair-column", "COLUMN", "A second text per row, such as an aspect: a name, or a position from 1."),
    ] = None
    label_column: Annotated[
        str | None, _flag("--label-column", "COLUMN", "The column of labels: a name, or a position from 1.")
    ] = None
    label_separator: Annotated[
        str | None, _flag("--label-separator", "TEXT", "What separates several labels in one cell, such as ','.")
    ] = None
    label_names: Annotated[
        Path | None, _flag("--label-names", "FILE", "Names for numbered labels, one per line, in order.")
    ] = None
    merge_label_case: Annotated[
        bool, _flag("--merge-label-case", None, "Treat labels that differ only in letter case as one.")
    ] = False
    sheet: Annotated[str | None, _flag("--sheet", "SHEET", "The workbook's sheet: a name, or a position from 1.")] = (
        None
    )
    encoding: Annotated[
        str | None, _flag("--encoding", "NAME", "The encoding, such as utf-8, gb18030 or cp1252. Detected if left out.")
    ] = None
    format: Annotated[
        str | None,
        _flag(
            "--format",
            "FORMAT",
            "csv, tsv, json, jsonl, excel, parquet, fasttext, label-first or lines. Detected if left out.",
        ),
    ] = None

    def given(self) -> dict[str, object]:
        """The flags that were given, as JSON values."""
        return {key: str(value) if isinstance(value, Path) else value for key, value in asdict(self).items() if value}

    def open(self, source: str, **options: object) -> "Dataset":
        """Read `source` with these flags, and say on stderr how it was read and what to look out for."""
        from textclf.cache.opening import announce

        return announce(self.open_quietly(source, **options))

    def open_quietly(self, source: str, **options: object) -> "Dataset":
        from textclf.cache.opening import open_dataset
        from textclf.settings import STREAM_MEGABYTES

        return open_dataset(source, STREAM_MEGABYTES, **asdict(self), **options)


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a Typer command the reading flags, and pass them to it as its parameter `reading`."""
    flags = get_type_hints(ReadingOptions, include_extras=True)
    defaults = asdict(ReadingOptions())
    signature = inspect.signature(command, eval_str=True)
    parameters = [parameter for name, parameter in signature.parameters.items() if name != "reading"]
    parameters += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=defaults[name], annotation=annotation)
        for name, annotation in flags.items()
    ]

    @functools.wraps(command)
    def run(*arguments: object, **options: Any) -> None:
        reading = ReadingOptions(**{name: options.pop(name) for name in flags if name in options})
        command(*arguments, reading=reading, **options)

    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
