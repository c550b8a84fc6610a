"""textclf trends: what a model's answers to unlabelled texts add up to."""

from dataclasses import asdict, replace
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from textclf.findings import warn_all
from textclf.support.installs import require_full_install

from .. import flags
from ..display import native_output
from ..display.terminal import note, print_json, show_target
from ..output_files import check_output, require_no_loss, write_table
from ..prediction_columns import Columns
from ..reading import ReadingOptions

if TYPE_CHECKING:
    from textclf.monitoring.result import Trends


@flags.with_flag_groups
def trends(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model folder.")],
    data: Annotated[str, typer.Argument(metavar="DATA", help="Texts, which need no labels, or - for standard input.")],
    time_column: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of dates.")] = None,
    every: Annotated[
        str | None,
        typer.Option(metavar="day|week|month|quarter|year", help="The length of a period. By default, month."),
    ] = None,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Measure each value of this column apart.")] = None,
    labelled: Annotated[
        str | None, typer.Option(metavar="FILE", help="A random sample of DATA, labelled. It tightens the intervals.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the shares: .xlsx, .csv or .jsonl.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page.")] = None,
    fail_on_drift: Annotated[bool, typer.Option("--fail-on-drift", help="Exit with status 1 on any drift.")] = False,
    target: flags.Target = None,
    as_json: flags.Json = False,
    device: flags.Device = None,
    threads: flags.Threads = None,
    *,
    reading: ReadingOptions,
) -> None:
    """Give each label's share by period or group, with any drift and the model's estimated accuracy."""
    require_full_install("textclf trends", ("scipy",))
    from textclf.data.opening import in_memory, read_to_predict
    from textclf.evaluation.by_target import as_one
    from textclf.evaluation.reporting import check_report
    from textclf.model.scorer import Scorer
    from textclf.model.storage.folder import read_model
    from textclf.monitoring.measuring import measure_trends, require_baselines
    from textclf.monitoring.periods import Periods
    from textclf.recipe import machine_settings

    from ..display.trends import show_trends

    periods = Periods(every, time_column is not None)
    scorer = Scorer(stored := read_model(model).for_target(target), machine_settings(device=device, threads=threads))
    require_baselines(stored)
    inputs = [*map(Path, filter(None, (data, labelled))), *reading.files]
    if out is not None:
        check_output(out, inputs)
    if report is not None:
        check_report(report)
        require_no_loss(report, inputs, "--report")
    sample = in_memory(reading.open(labelled, like=stored.layout_with_labels), "--labelled") if labelled else None
    parts = periods.of_parts(read_to_predict(data, **asdict(reading), like=stored.layout), time_column, by)
    with native_output.hidden():
        found = measure_trends(scorer.open(), parts, sample)
    findings = warn_all(periods.findings)
    results = {name: replace(result, warnings=[*findings, *result.warnings]) for name, result in found.items()}
    has_drift = any(result.drift for result in results.values())
    if out is not None:
        write_table(out, starmap(_shares_table, results.items()), sheet="shares")
    if report is not None:
        from textclf.monitoring.page import write_trends

        write_trends(report, results, data_name=Path(data).name)
    if as_json:
        print_json({"model_dir": str(model), "data": data, **as_one(results).to_dict(), "drift": has_drift})
    else:
        for name, result in results.items():
            show_target(name)
            show_trends(result)
    for path, what in ((out, "the shares"), (report, "the page")):
        if path is not None:
            note(f"Wrote {what} to {path}")
    if fail_on_drift and has_drift:
        raise typer.Exit(1)


def _shares_table(target: str | None, result: "Trends") -> Columns:
    """A row for each period and label, as a pivot table wants it."""
    rows = [
        {
            **({"period": period.time} if period.time else {}),
            **({"group": period.group} if period.group else {}),
            **({"target": target} if target else {}),
            "label": label,
            **{name: value if value is None else round(value, 5) for name, value in vars(period.shares[label]).items()},
            "texts": period.rows,
            "estimated_accuracy": round(period.estimated_accuracy, 5),
            "drift": period.drift,
        }
        for labels in [result.labels_by_share()]
        for period in result.periods
        for label in labels
    ]
    return {name: [row[name] for row in rows] for name in rows[0]}
