"""textclf compare: says whether a new model is better than an old one."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from textclf.errors import InputError
from textclf.findings import about_target, warn_all
from textclf.support.installs import require_full_install

from .. import flags
from ..display import native_output
from ..display.terminal import note, print_json, show_target
from ..output_files import check_output, require_no_loss, write_table
from ..prediction_columns import Columns, columns_with_rows, label_cell
from ..reading import ReadingOptions

if TYPE_CHECKING:
    from textclf.data.dataset import Dataset
    from textclf.evaluation.comparison import Answer, Comparison
    from textclf.model.scorer import Scorer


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
    target: flags.Target = None,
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
    from textclf.evaluation.by_target import as_one
    from textclf.evaluation.reporting import check_report, folder_names, write_comparison
    from textclf.model.scorer import Scorer
    from textclf.model.storage.folder import read_model
    from textclf.recipe import machine_settings

    from ..display.comparison import show_comparison

    machine = machine_settings(device=device, threads=threads)
    before, after = (comparing.with_only(Scorer(read_model(folder), machine), target) for folder in (old, new))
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
        compared = comparing.compare_targets(before.open(), after.open(), dataset, labelled=labelled)
    findings = [*dataset.about.warnings, *warn_all(left_out)]
    for name, (result, rows) in compared.items():
        with about_target(name):
            compared[name] = replace(result, warnings=[*findings, *warn_all(result.warnings)]), rows
    results = {name: result for name, (result, _) in compared.items()}
    if out is not None:
        write_table(out, (_changed_columns(name, *compared[name], [before, after]) for name in compared))
    if report is not None:
        old_name, new_name = folder_names(old, new)
        write_comparison(report, compared, old_name=old_name, new_name=new_name, data_name=Path(data).name)
    if as_json:
        print_json(
            {"old_dir": str(old), "new_dir": str(new), "data": dataset.about.source, **as_one(results).to_dict()}
        )
    for name, result in () if as_json else results.items():
        show_target(name)
        show_comparison(result, str(old), str(new))
    changed = sum(result.changed for result in results.values())
    for path, what in ((out, f"the {changed:,} changed rows"), (report, "the page")):
        if path is not None:
            note(f"Wrote {what} to {path}")
    if fail_if_worse and any(result.is_worse for result in results.values()):
        raise typer.Exit(1)


def _changed_columns(target: str | None, result: "Comparison", data: "Dataset", scorers: "list[Scorer]") -> Columns:
    spaces = [scorer.model.for_target(target).head.space for scorer in scorers]
    multi_label = data.about.multi_label or not all(space.labels_compete for space in spaces)

    def cell(answer: "Answer") -> object:
        return label_cell(answer) if multi_label else next(iter(answer or ()), None)

    changed = result.changed_rows
    answers: Columns = {
        **({"target": [target] * len(changed)} if target else {}),
        **({"label": [cell(row.truth) for row in changed]} if result.new else {}),
        "old_label": [cell(row.old) for row in changed],
        "new_label": [cell(row.new) for row in changed],
        "change": [row.change for row in changed],
    }
    rows = [row.row for row in changed]
    return columns_with_rows(data, rows, {"place": list(map(data.place, rows))}, answers)
