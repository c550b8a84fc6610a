"""textclf inspect: says what is in a data file before training."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.cells import cell_len
from rich.text import Text

from textclf.errors import InputError
from textclf.findings import Finding

from .label_errors import add_label_errors, show_label_errors
from .paths import same_file
from .prediction_files import check_output
from .reading import ReadingOptions, about, in_memory, load, with_reading_options
from .terminal import print_json, safe, stdout, warn

if TYPE_CHECKING:
    from textclf.evaluation.data_summary import Inspected
    from textclf.readers import Corpus
    from textclf.streaming.corpus import CachedCorpus

_COMMONEST, _RAREST = 20, 5
_NAME_WIDTH = 14
_BAR_WIDTH = 40


@with_reading_options
def inspect(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A file, a folder, or - for standard input.")],
    against: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Count the rows that also occur in FILE, such as the training set."),
    ] = None,
    find_label_errors: Annotated[
        bool, typer.Option("--find-label-errors", help="Rank the rows whose label is likeliest to be wrong.")
    ] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write those rows: .csv, .xlsx or .jsonl.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object, with every label and skip.")] = False,
    *,
    reading: ReadingOptions,
) -> None:
    """Show what is in a data file, and what to fix before training."""
    from textclf.evaluation.data_summary import summarize

    if out is not None and not find_label_errors:
        raise InputError("--out is for the rows that --find-label-errors finds. Add that, or leave --out out.")
    if out is not None:
        check_output(out, [Path(path) for path in (data, against, reading.label_names) if path])
    corpus = reading.read_any_size(data, labels="optional")
    other = None if against is None else _inspected(_read_other(against, data, about(corpus), reading))
    summary = summarize(_inspected(corpus), other)
    if find_label_errors:
        add_label_errors(summary, in_memory(corpus, "--find-label-errors"), out)
    if as_json:
        print_json(summary)
        return
    _show_source(summary)
    _show_labels(summary)
    _show_checks(summary)
    if find_label_errors:
        show_label_errors(summary["label_errors"])
    if summary["warnings"] and stdout.is_terminal:
        stdout.print()
    for finding in summary["warnings"]:
        warn(Finding(**finding))


def _inspected(corpus: "Corpus | CachedCorpus") -> "Inspected":
    from textclf.evaluation.data_summary import Inspected
    from textclf.readers import Corpus

    if isinstance(corpus, Corpus):
        return Inspected.of(corpus)
    return Inspected(corpus.about, corpus.facts(), corpus.place, corpus.entry.facts["skip_count"])


def _read_other(path: str, data: str, corpus: "Corpus", reading: ReadingOptions) -> "Corpus | CachedCorpus":
    if path == data or same_file(path, data):
        raise InputError(f"{path}: --against names DATA itself. Give the other split; duplicates are counted anyway.")
    try:
        return load(path, reading, labels="optional", like=corpus.layout)
    except InputError:
        if reading == ReadingOptions() or path == "-":
            raise
    # The flags were given for DATA, and the other file may be laid out differently.
    return load(path, ReadingOptions(), labels="optional", like=corpus.layout)


def _show_source(summary: dict[str, Any]) -> None:
    stdout.print(Text(safe(summary["data"]), style="bold"), soft_wrap=True)
    _fact("Format", ", ".join(filter(None, (summary["format"], summary["encoding"]))))
    _fact("Read as", summary["read_as"])
    skipped = summary["skipped"]
    _fact("Rows", f"{summary['rows']:,}" + (f" read, {summary['skipped_rows']:,} skipped" if skipped else ""))
    if len(skipped) < summary["skipped_rows"]:
        _fact("", f"Among the first {len(skipped):,}:")
    places = defaultdict(list)
    for skip in skipped:
        places[skip["reason"]].append(skip["place"].removeprefix(summary["data"]).lstrip(",/\\ "))
    for reason, where in list(places.items())[:_RAREST]:
        _fact("", f"{len(where):,} × {reason} ({'; '.join(where[:3])}{'; ...' if len(where) > 3 else ''})")
    length = summary["length"]
    _fact(
        "Characters",
        f"min {length['min']:,}, median {length['p50']:,}, p90 {length['p90']:,}, p99 {length['p99']:,}, "
        f"max {length['max']:,}",
    )


def _show_labels(summary: dict[str, Any]) -> None:
    counts = list(summary["labels"].items())
    if not counts:
        return
    heading = f"{len(counts):,} label{'s' if len(counts) > 1 else ''}"
    if summary["multi_label"]:
        heading += f", {sum(count for _, count in counts) / summary['rows']:.2f} per row"
    stdout.print()
    stdout.print(Text(heading, style="bold"))
    hidden = len(counts) - _COMMONEST - _RAREST
    shown = counts[:_COMMONEST] + counts[-_RAREST:] if hidden > _RAREST else counts
    most = counts[0][1]
    numbers = len(f"  {most:,}  100.0%  ")
    width = stdout.width if stdout.is_terminal else 100
    names = min(max(cell_len(safe(label)) for label, _ in shown), max(6, (width - numbers - 2) * 3 // 5))
    bars = min(_BAR_WIDTH, width - numbers - names - 2)
    block = "█" if stdout.encoding.startswith("utf") else "#"
    for position, (label, count) in enumerate(shown):
        if position == _COMMONEST and len(shown) < len(counts):
            stdout.print(Text(f"  ... {hidden:,} more (--json lists all)", style="dim"))
        name = Text(safe(label))
        name.truncate(names, overflow="ellipsis", pad=True)
        figures = f"  {count:>{len(f'{most:,}')},}  {count / summary['rows']:6.1%}  "
        line = Text.assemble("  ", name, figures, (block * round(bars * count / most), "cyan"))
        line.rstrip()
        stdout.print(line)


def _show_checks(summary: dict[str, Any]) -> None:
    stdout.print()
    stdout.print(Text("Checks", style="bold"))
    _check("Empty texts", summary["empty_texts"], "row")
    _check("Duplicates", summary["duplicates"], "row")
    if summary["labels"]:
        _check("Conflicts", summary["conflicting_labels"], "text", " under different labels")
        _check("Tiny classes", len(summary["tiny_classes"]), "label")
    if overlap := summary["overlap"]:
        both_ways = f" here; {overlap['against_rows']:,} of the {overlap['against_total']:,} in {overlap['against']}"
        _check("Overlap", overlap["rows"], "row", both_ways)


def _check(name: str, count: int, noun: str, detail: str = "") -> None:
    if count:
        _fact(name, f"{count:,} {noun}{'s' if count > 1 else ''}{detail}", "yellow")
    else:
        _fact(name, "none", "green")


def _fact(name: str, value: str, style: str = "") -> None:
    text = Text(safe(value), style=style)
    lines = text.wrap(stdout, max(10, stdout.width - _NAME_WIDTH - 2)) if stdout.is_terminal else [text]
    for number, line in enumerate(lines):
        stdout.print(Text.assemble(f"  {'' if number else name:<{_NAME_WIDTH}}", line))
