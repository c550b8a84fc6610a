"""textclf inspect: says what is in a data file before training."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from textclf.errors import InputError
from textclf.installs import require_full_install
from textclf.paths import same_file

from .. import flags
from ..display.data_summary import show_summary
from ..display.terminal import note, print_json
from ..output_files import check_output, write_table
from ..reading import ReadingOptions

if TYPE_CHECKING:
    from textclf.datasets.protocol import Dataset
    from textclf.evaluation.data_summary import DataSummary


@flags.with_flag_groups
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
    feature_column: flags.FeatureColumns = None,
    parent_column: flags.ParentColumns = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object, with every label and skip.")] = False,
    *,
    reading: ReadingOptions,
) -> None:
    """Show what is in a data file, and what to fix before training."""
    from textclf.evaluation.data_summary import summarize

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
    if path == data_path or same_file(path, data_path):
        raise InputError(f"{path}: --against names DATA itself. Give the other split; duplicates are counted anyway.")
    try:
        return replace(reading, labels_from=None).open(path, labels="optional", like=data.about.layout)
    except InputError:
        if reading == ReadingOptions() or path == "-":
            raise
    # The flags were given for DATA, and the other file may be laid out differently.
    return ReadingOptions().open(path, labels="optional", like=data.about.layout)


def _add_label_errors(summary: "DataSummary", data: "Dataset", out: Path | None) -> None:
    from textclf.cache.opening import in_memory
    from textclf.evaluation.data_summary import LabelError
    from textclf.training.label_errors import find_label_errors

    errors, findings = find_label_errors(in_memory(data, "--find-label-errors"))
    summary["label_errors"] = errors
    summary["warnings"] += [finding.to_dict() for finding in findings]
    if out is not None:
        write_table(out, [{name: [error.get(name) for error in errors] for name in LabelError.__annotations__}])
        note(f"Wrote {len(errors):,} rows to {out}")
