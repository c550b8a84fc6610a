"""textclf evaluate: scores a model on labelled data."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from textclf.errors import InputError
from textclf.findings import warn_all
from textclf.paths import same_file

from .. import flags
from ..display import native_output
from ..display.evaluation import note_reuse, rows_covered, show_evaluation
from ..display.terminal import note, print_json, safe, stdout
from ..reading import ReadingOptions


@flags.with_flag_groups
def evaluate(
    model: Annotated[
        str | None,
        typer.Argument(metavar="[MODEL]", help="A model folder. By default, the last one trained from here."),
    ] = None,
    data: Annotated[
        str | None,
        typer.Argument(metavar="[DATA]", help="Labelled texts. By default, the stored validation report is shown."),
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Also write a page that shows where the model is wrong, and why."),
    ] = None,
    min_precision: flags.MinPrecision = None,
    as_json: flags.Json = False,
    device: flags.Device = None,
    threads: flags.Threads = None,
    *,
    reading: ReadingOptions,
) -> None:
    """Score a model: accuracy beside the majority baseline, each label, and the confusion matrix."""
    from textclf.cache.opening import open_sample
    from textclf.evaluation.assessment import assess, stored_evaluation
    from textclf.evaluation.reporting import check_report, write_report
    from textclf.recipe import machine_settings
    from textclf.runtime.model_folder import read_model
    from textclf.runtime.scorer import Scorer

    machine = machine_settings(device=device, threads=threads)
    folder, data = _model_and_data(model, data)
    stored = read_model(folder)
    scorer = Scorer(stored, machine)
    if report is not None:
        check_report(report)
        if data is not None and same_file(report, data):
            raise InputError(f"{report}: this is also DATA, which would be lost. Give --report another name.")
    if min_precision is not None:
        # A precision that the model cannot promise is refused before the data is read.
        stored.abstention(min_precision)

    if data is not None or stored.data.get("sample"):
        if data is None:
            dataset = open_sample("test.csv", "the bundled sample's test split")
        else:
            dataset = reading.open(data, like=stored.layout)
        with native_output.hidden():
            result, scored = assess(scorer, dataset, min_precision, for_report=report is not None)
        name, reading_warnings = dataset.about.source, dataset.about.warnings
        title = f"{folder} on {name}: {result.rows:,} rows"
    elif validation := stored_evaluation(stored, min_precision):
        result, scored, name, reading_warnings = validation, None, "validation", []
        before = ", before the refit" if stored.training["refitted"] else ""
        before = ", cross-validated" if stored.recalibration else before
        title = f"Stored validation report of {folder}: {rows_covered(result)}{before}"
    else:
        raise InputError(
            f"{folder} was trained without validation rows, so it has no stored report. "
            f"Give labelled data: textclf evaluate {folder} DATA"
        )

    note_reuse(result)
    result = replace(result, warnings=[*reading_warnings, *warn_all(result.warnings)])
    if report is not None:
        with native_output.hidden():
            write_report(report, result, scorer, scored, model_name=folder.resolve().name, data_name=Path(name).name)
    if as_json:
        print_json({"model_dir": str(folder), "data": name, **result.to_dict()})
    else:
        stdout.print(safe(title))
        if stored.targets:
            stdout.print(safe(f"With its rule for {stored.targets.describe()}"))
        show_evaluation(result)
    if report is not None:
        note(f"Wrote the report to {report}")


def _model_and_data(first: str | None, second: str | None) -> tuple[Path, str | None]:
    from textclf.runtime.folder_lock import MANIFEST, is_textclf_folder
    from textclf.training.runs import recent

    if first is not None:
        path = Path(first)
        if second is not None or is_textclf_folder(path) or (path / MANIFEST).exists():
            return path, second
        if first != "-" and not path.expanduser().exists():
            raise InputError(f"{first} does not exist. Give a model folder, a data file, or both.")
    folder = recent.last_completed()
    note(f"Using {folder}, the last model trained from this directory.")
    return folder, first
