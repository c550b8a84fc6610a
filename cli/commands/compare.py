"""textclf compare: says whether a new model is better than an old one."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from textclf.errors import InputError
from textclf.findings import warn_all
from textclf.installs import require_full_install
from textclf.paths import same_file

from .. import flags
from ..display import native_output
from ..display.terminal import note, print_json
from ..output_files import check_output, write_table
from ..prediction_columns import Columns, text_columns
from ..reading import ReadingOptions

if TYPE_CHECKING:
    from textclf.datasets.protocol import Dataset
    from textclf.evaluation.comparison import Comparison


@flags.with_flag_groups
def compare(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="The model folder that is in use.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The model folder that would replace it.")],
    data: Annotated[str, typer.Argument(metavar="DATA", help="Texts that neither has seen, labelled or not.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the rows whose answer changed: .csv, .xlsx or .jsonl.")
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page.")] = None,
    fail_if_worse: Annotated[
        bool, typer.Option("--fail-if-worse", help="Exit with status 1 if NEW is significantly worse.")
    ] = False,
    as_json: flags.Json = False,
    device: flags.Device = None,
    threads: flags.Threads = None,
    *,
    reading: ReadingOptions,
) -> None:
    """Run two models on the same rows: which is better, on which labels, and at what size and speed."""
    require_full_install("textclf compare", ("scipy",))
    from textclf.evaluation import comparison
    from textclf.evaluation.reporting import check_report, write_comparison
    from textclf.recipe import machine_settings
    from textclf.runtime.model_folder import read_model
    from textclf.runtime.scorer import Scorer

    from ..display.comparison import show_comparison

    machine = machine_settings(device=device, threads=threads)
    before, after = (Scorer(read_model(folder), machine) for folder in (old, new))
    if out is not None:
        check_output(out, [Path(data), *reading.files])
    if report is not None:
        check_report(report)
        if same_file(report, data):
            raise InputError(f"{report}: this is also DATA, which would be lost. Give --report another name.")
    dataset = reading.open(data, labels="optional", like=comparison.joint_layout(before, after))
    labelled = bool(dataset.facts().label_counts)
    if fail_if_worse and not labelled:
        raise InputError(f"{data} has no labels, so --fail-if-worse could never fail. Name them with --label-column.")
    with native_output.hidden():
        result = comparison.compare(before.open(), after.open(), dataset, labelled=labelled)
    result = replace(result, warnings=[*dataset.about.warnings, *warn_all(result.warnings)])
    if out is not None:
        write_table(out, [_changed_columns(result, dataset)])
    if report is not None:
        names = {"old_name": old.resolve().name, "new_name": new.resolve().name, "data_name": Path(data).name}
        write_comparison(report, result, dataset, **names)
    if as_json:
        print_json({"old_dir": str(old), "new_dir": str(new), "data": dataset.about.source, **result.to_dict()})
    else:
        show_comparison(result, str(old), str(new))
    for path, what in ((out, f"the {result.changed:,} changed rows"), (report, "the page")):
        if path is not None:
            note(f"Wrote {what} to {path}")
    if fail_if_worse and result.is_worse:
        raise typer.Exit(1)


def _changed_columns(result: "Comparison", data: "Dataset") -> Columns:
    from textclf.evaluation.comparison import shown

    changed, wanted = result.changed_rows, {row.row for row in result.changed_rows}
    texts = [
        text for rows, part in data.parts() for row, text in zip(rows.tolist(), part, strict=True) if row in wanted
    ]
    return {
        "place": [data.place(row.row) for row in changed],
        **text_columns(texts),
        **({"label": [shown(row.truth) for row in changed]} if result.new else {}),
        "old_label": [shown(row.old) for row in changed],
        "new_label": [shown(row.new) for row in changed],
        "change": [row.change for row in changed],
    }
