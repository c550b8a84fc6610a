"""textclf compare: says whether a new model is better than an old one."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from textclf.errors import InputError
from textclf.findings import warn_all
from textclf.support.installs import require_full_install

from .. import flags
from ..display import native_output
from ..display.terminal import note, print_json
from ..output_files import check_output, require_no_loss, write_table
from ..prediction_columns import Columns, columns_with_rows, label_cell
from ..reading import ReadingOptions

if TYPE_CHECKING:
    from textclf.data.dataset import Dataset
    from textclf.evaluation.comparison import Answer, Comparison


@flags.with_flag_groups
def compare(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="The model folder that is in use.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The model folder that would replace it.")],
    data: Annotated[str, typer.Argument(metavar="DATA", help="Texts, labelled or not.")],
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
    """Run two models on the same rows: which is better on those that neither has seen, and at what size and speed."""
    require_full_install("textclf compare", ("scipy",))
    from textclf.data.opening import representative
    from textclf.evaluation import comparing
    from textclf.evaluation.reporting import check_report, folder_names, write_comparison
    from textclf.model.scorer import Scorer
    from textclf.model.storage.folder import read_model
    from textclf.recipe import machine_settings

    from ..display.comparison import show_comparison

    machine = machine_settings(device=device, threads=threads)
    before, after = (Scorer(read_model(folder), machine) for folder in (old, new))
    if out is not None:
        check_output(out, [Path(data), *reading.files])
    if report is not None:
        check_report(report)
        require_no_loss(report, [Path(data), *reading.files], "--report")
    dataset = reading.open(data, labels="optional", like=comparing.joint_layout(before, after))
    labelled = bool(dataset.facts().label_counts)
    if fail_if_worse and not labelled:
        raise InputError(f"{data} has no labels, so --fail-if-worse could never fail. Name them with --label-column.")
    dataset, left_out = representative(dataset, "measure") if labelled else (dataset, [])
    with native_output.hidden():
        result = comparing.compare(before.open(), after.open(), dataset, labelled=labelled)
    result = replace(result, warnings=[*dataset.about.warnings, *warn_all([*left_out, *result.warnings])])
    if out is not None:
        several = dataset.about.multi_label or any(not one.model.head.space.labels_compete for one in (before, after))
        write_table(out, [_changed_columns(result, dataset, several)])
    if report is not None:
        old_name, new_name = folder_names(old, new)
        write_comparison(report, result, dataset, old_name=old_name, new_name=new_name, data_name=Path(data).name)
    if as_json:
        print_json({"old_dir": str(old), "new_dir": str(new), "data": dataset.about.source, **result.to_dict()})
    else:
        show_comparison(result, str(old), str(new))
    for path, what in ((out, f"the {result.changed:,} changed rows"), (report, "the page")):
        if path is not None:
            note(f"Wrote {what} to {path}")
    if fail_if_worse and result.is_worse:
        raise typer.Exit(1)


def _changed_columns(result: "Comparison", data: "Dataset", multi_label: bool) -> Columns:
    def cell(answer: "Answer") -> object:
        return label_cell(answer) if multi_label else next(iter(answer or ()), None)

    changed = result.changed_rows
    answers: Columns = {
        **({"label": [cell(row.truth) for row in changed]} if result.new else {}),
        "old_label": [cell(row.old) for row in changed],
        "new_label": [cell(row.new) for row in changed],
        "change": [row.change for row in changed],
    }
    rows = [row.row for row in changed]
    return columns_with_rows(data, rows, {"place": list(map(data.place, rows))}, answers)
