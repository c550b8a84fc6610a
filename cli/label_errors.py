"""The part of `textclf inspect` that looks for wrong labels."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.text import Text

from .prediction_files import write_table
from .report import percent, table
from .terminal import note, safe, stdout

if TYPE_CHECKING:
    from textclf.readers import Corpus

_SHOWN_ROWS = 15
_SHOWN_CHARACTERS = 100
_COLUMNS = ("line", "label", "suggested", "score", "text", "place")


def add_label_errors(summary: dict[str, Any], corpus: "Corpus", out: Path | None) -> None:
    from textclf.errors import InputError
    from textclf.runtime.examples import Examples
    from textclf.training.label_errors import find_label_errors

    if corpus.labels is None:
        raise InputError(f"{corpus.source} has no labels to check. Name their column with --label-column.")
    note("Scoring each row by a model that has not seen it.")
    errors, findings = find_label_errors(Examples.from_corpus(corpus))
    rows = [
        (
            corpus.line(item.row),
            corpus.labels[item.row],
            item.suggested,
            item.score,
            corpus.texts[item.row],
            corpus.place(item.row),
        )
        for item in errors
    ]
    summary["label_errors"] = [dict(zip(_COLUMNS, row, strict=True)) for row in rows]
    summary["warnings"] += [finding.to_dict() for finding in findings]
    if out is not None:
        write_table(out, [{name: [row[index] for row in rows] for index, name in enumerate(_COLUMNS)}])
        note(f"Wrote {len(rows):,} rows to {out}")


def show_label_errors(errors: list[dict[str, Any]]) -> None:
    stdout.print()
    stdout.print(Text("Likely label errors", style="bold"))
    if not errors:
        stdout.print("  The model agrees with every label.")
        return
    grid = table("Line", "Text", "Label", "Suggested", "Score", numeric_from=4)
    grid.columns[0].no_wrap, grid.columns[1].max_width = True, None
    for error in errors[:_SHOWN_ROWS]:
        text = error["text"] if isinstance(error["text"], str) else "[{1}] {0}".format(*error["text"])
        shown = text[:_SHOWN_CHARACTERS] + "…" * (len(text) > _SHOWN_CHARACTERS)
        labels = (", ".join(cell) if isinstance(cell, list) else cell for cell in (error["label"], error["suggested"]))
        grid.add_row(str(error["line"]), *(Text(safe(cell)) for cell in (shown, *labels)), percent(error["score"]))
    stdout.print(grid)
    if len(errors) > _SHOWN_ROWS:
        stdout.print(f"The model disagrees with {len(errors):,} rows. Further down, the mistake is more often its own.")
        stdout.print("--out FILE.csv writes them all.")
