"""The flags that every command which reads DATA shares, and the reading itself."""

import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_type_hints

import typer

from textclf.findings import Finding

from .terminal import note, warn

if TYPE_CHECKING:
    from textclf.readers import Corpus
    from textclf.readers.request import Request
    from textclf.streaming.corpus import CachedCorpus


def _flag(name: str, metavar: str | None, help: str) -> Any:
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

    def given(self) -> dict[str, Any]:
        """The flags that were given, as JSON values."""
        return {key: str(value) if isinstance(value, Path) else value for key, value in asdict(self).items() if value}

    def read(self, source: Any, **options: Any) -> "Corpus":
        """`textclf.read` with these flags. It prints nothing."""
        from textclf.readers import read

        return read(source, **asdict(self), **options)

    def request(self, **options: Any) -> "Request":
        from textclf.readers.sources import make_request

        own = {key: value for key, value in asdict(self).items() if key not in ("label_names", "merge_label_case")}
        return make_request(**own, **options)

    def read_any_size(self, source: Any, megabytes: float | None = None, **options: Any) -> "Corpus | CachedCorpus":
        """Files larger than `megabytes` go to the cache."""
        from textclf.settings import STREAM_MEGABYTES
        from textclf.streaming.reading import read_if_large

        request, limit = self.request(**options), megabytes or STREAM_MEGABYTES
        return read_if_large(source, request, limit, self.label_names, self.merge_label_case) or self.read(
            source, **options
        )


def with_reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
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
    def run(*arguments: Any, **options: Any) -> Any:
        reading = ReadingOptions(**{name: options.pop(name) for name in flags if name in options})
        return command(*arguments, reading=reading, **options)

    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def load_in_parts(source: str, reading: ReadingOptions, like: dict[str, Any] | None) -> Iterator["Corpus"]:
    """The texts to predict, a part at a time. Each kind of warning is shown once."""
    from textclf.readers.streaming import read_in_parts

    shown, rows, last = set(), 0, None
    for last in read_in_parts(source, reading.request(labels="ignore", like=like)):
        for finding in last.warnings:
            if finding.code not in shown:
                warn(finding)
        shown |= {finding.code for finding in last.warnings}
        rows += len(last)
        yield last
    if last is not None:
        note(f"Read {last.describe(rows)}")


def load(
    source: Any, reading: ReadingOptions, megabytes: float | None = None, **options: Any
) -> "Corpus | CachedCorpus":
    """Read `source`, and say on stderr how it was read and what to look out for."""
    corpus = reading.read_any_size(source, megabytes, **options)
    note(f"Read {corpus.describe()}")
    for finding in about(corpus).warnings:
        warn(finding)
    return corpus


def about(corpus: "Corpus | CachedCorpus") -> "Corpus":
    """Its source, layout and warnings."""
    from textclf.readers import Corpus

    return corpus if isinstance(corpus, Corpus) else corpus.about


def in_memory(corpus: "Corpus | CachedCorpus", purpose: str, megabytes: float | None = None) -> "Corpus":
    """The corpus, or of a large one a sample, with a warning that says so."""
    from textclf.readers import Corpus
    from textclf.settings import STREAM_MEGABYTES

    if isinstance(corpus, Corpus):
        return corpus
    sample = corpus.take(corpus.sample(megabytes or STREAM_MEGABYTES, None, 0))
    if len(sample) < len(corpus):
        message = f"{purpose} uses a random {len(sample):,} of the {len(corpus):,} rows of {sample.source}."
        sample.warnings = [*sample.warnings, Finding("rows_sampled", message)]
        warn(sample.warnings[-1])
    return sample
