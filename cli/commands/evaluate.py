"""textclf evaluate: scores a model on labelled data."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from textclf.errors import InputError
from textclf.findings import about_target, warn_all

from .. import flags
from ..display import native_output
from ..display.evaluation import note_reuse, rows_covered, rows_judged, show_evaluation
from ..display.terminal import note, print_json, safe, show_target, stdout
from ..output_files import require_no_loss
from ..reading import ReadingOptions

if TYPE_CHECKING:
    from textclf.evaluation.assessment import ScoredRows
    from textclf.evaluation.metrics import Evaluation
    from textclf.model.model import Model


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
    target: flags.Target = None,
    as_json: flags.Json = False,
    device: flags.Device = None,
    threads: flags.Threads = None,
    *,
    reading: ReadingOptions,
) -> None:
    """Score a model: accuracy beside the majority baseline, each label, and the confusion matrix."""
    from textclf.data.opening import open_sample
    from textclf.evaluation.assessment import assess
    from textclf.evaluation.by_target import as_one, for_each_target
    from textclf.evaluation.reporting import check_report, write_report
    from textclf.model.scorer import Scorer
    from textclf.model.storage.folder import read_model
    from textclf.recipe import machine_settings

    machine = machine_settings(device=device, threads=threads)
    folder, data = _model_and_data(model, data)
    stored = read_model(folder).for_target(target)
    scorer = Scorer(stored, machine)
    if report is not None:
        check_report(report)
        require_no_loss(report, [*([Path(data)] if data else []), *reading.files], "--report")
    models = stored.by_name
    for name, own in models.items() if min_precision is not None else ():
        # A precision that the model cannot promise is refused before the data is read.
        with about_target(name):
            own.head.abstention(min_precision or 0)

    results: dict[str | None, tuple[Evaluation, ScoredRows | None]]
    if has_rows := data is not None or stored.data.get("sample"):
        if data is None:
            dataset = open_sample("test.csv", "the bundled sample's test split")
        else:
            dataset = reading.open(data, like=stored.layout_with_labels)
        with native_output.hidden():
            work = partial(assess, min_precision=min_precision, top_k=top_k, for_report=report is not None)
            results = for_each_target(scorer, dataset, work)
        source, reading_warnings = dataset.about.source, dataset.about.warnings
    elif top_k is not None:
        raise InputError(
            "--top-k needs each row's scores, which the stored validation report does not keep. "
            f"Give labelled data: textclf evaluate {folder} DATA --top-k {top_k}"
        )
    else:
        results = {name: (_stored_report(own, folder, min_precision), None) for name, own in models.items()}
        source, reading_warnings = "validation", []

    for name, (result, scored) in results.items():
        with about_target(name):
            note_reuse(result.unseen or result)
            results[name] = replace(result, warnings=[*reading_warnings, *warn_all(result.warnings)]), scored
    if report is not None:
        with native_output.hidden():
            write_report(report, results, scorer, model_name=folder.resolve().name, data_name=Path(source).name)
    if as_json:
        whole = as_one({name: result for name, (result, _) in results.items()})
        print_json({"model_dir": str(folder), "data": source, **whole.to_dict()})
    for name, (result, _) in () if as_json else results.items():
        show_target(name)
        title = (
            f"{folder} on {source}: {rows_judged(result)}" if has_rows else _stored_title(models[name], folder, result)
        )
        stdout.print(safe(title))
        if goals := models[name].head.goals:
            stdout.print(safe(f"With its rule for {goals.describe()}"))
        show_evaluation(result, goals)
    if report is not None:
        note(f"Wrote the report to {report}")


def _stored_report(model: "Model", folder: Path, min_precision: float | None) -> "Evaluation":
    from textclf.evaluation.assessment import stored_evaluation

    if validation := stored_evaluation(model, min_precision):
        return validation
    target = f" for {model.head.target!r}" * bool(model.head.target)
    raise InputError(
        f"{folder} has no validation rows{target}, so it has no stored report. "
        f"Give labelled data: textclf evaluate {folder} DATA"
    )


def _stored_title(model: "Model", folder: Path, result: "Evaluation") -> str:
    before = ", before the refit" if model.training["refitted"] else ""
    if (calibration := model.head.calibration) and not calibration.updates:
        before = ", cross-validated"
    return f"Stored validation report of {folder}: {rows_covered(result)}{before}"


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
