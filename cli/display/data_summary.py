"""Shows what `textclf inspect` found."""

from collections import defaultdict
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.text import Text

from .evaluation import percent, table
from .predictions import one_line
from .terminal import safe, show_warning, stdout

if TYPE_CHECKING:
    from textclf.data.summary import DataSummary, LabelError

_COMMONEST, _RAREST = 20, 5
_NAME_WIDTH = 14
_BAR_WIDTH = 40
_SHOWN_ERRORS = 15
_SHOWN_CHARACTERS = 100


def show_summary(summary: "DataSummary") -> None:
    _show_source(summary)
    _show_labels(summary)
    _show_checks(summary)
    if "label_errors" in summary:
        _show_label_errors(summary["label_errors"])
    if summary["warnings"] and stdout.is_terminal:
        stdout.print()
    for finding in summary["warnings"]:
        show_warning(finding["message"])


def _show_source(summary: "DataSummary") -> None:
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


def _show_labels(summary: "DataSummary") -> None:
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


def _show_checks(summary: "DataSummary") -> None:
    stdout.print()
    stdout.print(Text("Checks", style="bold"))
    _check("Empty texts", summary["empty_texts"], "row")
    _check("Duplicates", summary["duplicates"], "row")
    if summary["labels"]:
        between = summary["overlap"]["conflicts"] if summary["overlap"] else 0
        detail = f"; {between:,} between the two files" if between else ""
        _check("Conflicts", summary["conflicting_labels"], "text", f" under different labels{detail}")
        _check("Tiny classes", len(summary["tiny_classes"]), "label")
    if overlap := summary["overlap"]:
        both_ways = f" here; {overlap['against_rows']:,} of the {overlap['against_total']:,} in {overlap['against']}"
        _check("Overlap", overlap["rows"], "row", both_ways)


def _show_label_errors(errors: "list[LabelError]") -> None:
    stdout.print()
    stdout.print(Text("Possible label errors", style="bold"))
    if not errors:
        stdout.print("  The model agrees with every label.")
        return
    grid = table("Line", "Text", "Label", "Suggested", "Score", numeric_from=4)
    grid.columns[0].no_wrap, grid.columns[1].max_width = True, None
    for error in errors[:_SHOWN_ERRORS]:
        labels = (error["label"], error["suggested"])
        shown = (Text(safe(", ".join(map(str, cell)) if isinstance(cell, list) else cell)) for cell in labels)
        text = Text(one_line(error["text"], _SHOWN_CHARACTERS))
        grid.add_row(str(error["line"]), text, *shown, percent(error["score"]))
    stdout.print(grid)
    expected = sum(error["score"] for error in errors)
    stdout.print(f"The score is the chance that the label is wrong. The model disagrees with {len(errors):,} rows,")
    stdout.print(f"of which about {expected:,.0f} should be wrong labels, and the rest its own mistakes.")
    if len(errors) > _SHOWN_ERRORS:
        stdout.print("--out FILE.csv writes them all.")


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
