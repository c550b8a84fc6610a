"""textclf evaluate: scores a model on labelled data."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from textclf.errors import InputError
from textclf.findings import warn_all

from .. import flags
from ..display import native_output
from ..display.evaluation import note_reuse, rows_covered, rows_judged, show_evaluation
from ..display.terminal import note, print_json, safe, stdout
from ..output_files import require_no_loss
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
    top_k: Annotated[
        int | None,
        typer.Option(metavar="K", min=1, help="Also give how often the true label is among the K likeliest."),
    ] = None,
    min_precision: flags.MinPrecision = None,
    as_json: flags.Json = False,
    device: flags.Device = None,
    threads: flags.Threads = None,
    *,
    reading: ReadingOptions,
) -> None:
    """Score a model: accuracy beside the majority baseline, each label, and the confusion matrix."""
    from textclf.data.opening import open_sample
    from textclf.evaluation.assessment import assess, stored_evaluation
    from textclf.evaluation.reporting import check_report, write_report
    from textclf.model.scorer import Scorer
    from textclf.model.storage.folder import read_model
    from textclf.recipe import machine_settings

    machine = machine_settings(device=device, threads=threads)
    folder, data = _model_and_data(model, data)
    stored = read_model(folder)
    scorer = Scorer(stored, machine)
    if report is not None:
        check_report(report)
        require_no_loss(report, [*([Path(data)] if data else []), *reading.files], "--report")
    if min_precision is not None:
        # A precision that the model cannot promise is refused before the data is read.
        stored.head.abstention(min_precision)

    if data is not None or stored.data.get("sample"):
        if data is None:
            dataset = open_sample("test.csv", "the bundled sample's test split")
        else:
            dataset = reading.open(data, like=stored.layout_with_labels)
        with native_output.hidden():
            result, scored = assess(scorer, dataset, min_precision, top_k=top_k, for_report=report is not None)
        name, reading_warnings = dataset.about.source, dataset.about.warnings
        title = f"{folder} on {name}: {rows_judged(result)}"
    elif top_k is not None:
        raise InputError(
            "--top-k needs each row's scores, which the stored validation report does not keep. "
            f"Give labelled data: textclf evaluate {folder} DATA --top-k {top_k}"
        )
    elif validation := stored_evaluation(stored, min_precision):
        result, scored, name, reading_warnings = validation, None, "validation", []
        before = ", before the refit" if stored.training["refitted"] else ""
        if (calibration := stored.head.calibration) and not calibration.updates:
            before = ", cross-validated"
        title = f"Stored validation report of {folder}: {rows_covered(result)}{before}"
    else:
        raise InputError(
            f"{folder} has no validation rows, so it has no stored report. "
            f"Give labelled data: textclf evaluate {folder} DATA"
        )

    note_reuse(result.unseen or result)
    result = replace(result, warnings=[*reading_warnings, *warn_all(result.warnings)])
    if report is not None:
        with native_output.hidden():
            write_report(report, result, scorer, scored, model_name=folder.resolve().name, data_name=Path(name).name)
    if as_json:
        print_json({"model_dir": str(folder), "data": name, **result.to_dict()})
    else:
        stdout.print(safe(title))
        if stored.head.goals:
            stdout.print(safe(f"With its rule for {stored.head.goals.describe()}"))
        show_evaluation(result, stored.head.goals)
    if report is not None:
        note(f"Wrote the report to {report}")


def _model_and_data(first: str | None, second: str | None) -> tuple[Path, str | None]:
    from textclf.model.storage.lock import MANIFEST, is_textclf_folder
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
