"""textclf inspect: says what is in a data file before training."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from textclf.errors import InputError
from textclf.support.installs import require_full_install
from textclf.support.paths import same_file

from .. import flags
from ..display.data_summary import show_summary
from ..display.terminal import note, print_json
from ..output_files import check_output, write_table
from ..prediction_columns import Columns, columns_with_rows, label_cell
from ..reading import ReadingOptions

if TYPE_CHECKING:
    from textclf.data.dataset import Dataset
    from textclf.data.summary import DataSummary


@flags.with_flag_groups
def inspect(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A file, a folder, or - for standard input.")],
    against: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Count the rows that also occur in FILE, and their conflicts."),
    ] = None,
    find_label_errors: Annotated[
        bool, typer.Option("--find-label-errors", help="Rank the rows whose label is likeliest to be wrong.")
    ] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write those rows: .csv, .xlsx or .jsonl.")] = None,
    feature_column: flags.FeatureColumns = None,
    parent_column: flags.ParentColumns = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object, with every label and skip.")] = False,
    *,
    reading: ReadingOptions,
) -> None:
    """Show what is in a data file, and what to fix before training."""
    from textclf.data.summary import summarize

    if out is not None and not find_label_errors:
        raise InputError("--out is for the rows that --find-label-errors finds. Add that, or leave --out out.")
    if find_label_errors:
        require_full_install("--find-label-errors", ("sklearn",))
    if out is not None:
        check_output(out, [*(Path(path) for path in (data, against) if path), *reading.files])
    dataset = reading.open_quietly(data, labels="optional", feature_column=feature_column, parent_column=parent_column)
    summary = summarize(dataset, None if against is None else _open_other(against, data, dataset, reading))
    if find_label_errors:
        _add_label_errors(summary, dataset, out)
    if as_json:
        print_json(summary)
    else:
        show_summary(summary)


def _open_other(path: str, data_path: str, data: "Dataset", reading: ReadingOptions) -> "Dataset":
    from textclf.data.opening import announce

    if path == data_path or same_file(path, data_path):
        raise InputError(f"{path}: --against names DATA itself. Give the other split; duplicates are counted anyway.")
    try:
        other = replace(reading, labels_from=None).open_quietly(path, labels="optional", like=data.about.layout)
    except InputError:
        if reading == ReadingOptions() or path == "-":
            raise
        # The flags were given for DATA, and the other file may be laid out differently.
        other = ReadingOptions().open_quietly(path, labels="optional", like=data.about.layout)
    return announce(other, uses_labels=False)


def _add_label_errors(summary: "DataSummary", data: "Dataset", out: Path | None) -> None:
    from textclf.data.opening import in_memory
    from textclf.training.label_errors import find_label_errors

    examples = in_memory(data, "--find-label-errors")
    rows, errors, findings = find_label_errors(examples)
    summary["label_errors"] = errors
    summary["warnings"] += [finding.to_dict() for finding in findings]
    if out is not None:
        names = ("line", "label", "suggested", "score")
        found: Columns = {name: [label_cell(error.get(name)) for error in errors] for name in names}
        write_table(out, [columns_with_rows(examples, rows, found, {"place": [error["place"] for error in errors]})])
        note(f"Wrote {len(errors):,} rows to {out}")
