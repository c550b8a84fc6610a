"""textclf evaluate: scores a model on labelled data."""

from pathlib import Path
from typing import Annotated

import typer

from textclf.errors import InputError

from . import flags, native_output, recent_runs
from .reading import ReadingOptions, load, with_reading_options
from .report import show_evaluation
from .sample import sample_path
from .terminal import note, print_json, safe, stdout, warn


@with_reading_options
def evaluate(
    model: Annotated[
        str | None,
        typer.Argument(metavar="[MODEL]", help="A model folder. By default, the last one trained from here."),
    ] = None,
    data: Annotated[
        str | None,
        typer.Argument(metavar="[DATA]", help="Labelled texts. By default, the stored validation report is shown."),
    ] = None,
    as_json: flags.Json = False,
    device: flags.Device = None,
    threads: flags.Threads = None,
    *,
    reading: ReadingOptions,
) -> None:
    """Score a model: accuracy beside the majority baseline, each label, and the confusion matrix."""
    from textclf.evaluation.assessment import assess, baseline_findings
    from textclf.evaluation.metrics import Evaluation
    from textclf.recipe import machine_settings
    from textclf.runtime.examples import Examples
    from textclf.runtime.model_folder import read_model
    from textclf.runtime.predictor import Predictor

    machine = machine_settings(device=device, threads=threads)
    folder, data = _model_and_data(model, data)
    stored = read_model(folder)
    if data is None and stored.data.get("sample"):
        name = "the bundled sample's test split"
        corpus = ReadingOptions().read(sample_path("test.csv"))
        corpus.source = name
    elif data is not None:
        corpus = load(data, reading, like=stored.data.get("layout"))
        name = corpus.source
    elif stored.validation is None:
        raise InputError(
            f"{folder} was trained without validation rows, so it has no stored report. "
            f"Give labelled data: textclf evaluate {folder} DATA"
        )
    else:
        corpus, name = None, "validation"

    if corpus is None:
        result = Evaluation.from_dict(stored.validation or {}, stored.task.classes)
        result = result.with_warnings([*stored.findings(), *baseline_findings(result)])
        before = ", before the refit" if stored.training["refitted"] else ""
        note("These rows also chose the best epoch, so the score leans high. Give DATA for an independent one.")
        title = f"Stored validation report of {folder}: {result.rows:,} rows{before}"
    else:
        with native_output.hidden():
            result = assess(Predictor._from_stored(stored, machine), Examples.from_corpus(corpus))
        title = f"{folder} on {name}: {result.rows:,} rows"
    for finding in result.warnings:
        warn(finding)
    if as_json:
        report = result.to_dict()
        warnings = [*(corpus.warnings if corpus else []), *report["warnings"]]
        print_json({"model_dir": str(folder), "data": name, **report, "warnings": warnings})
    else:
        stdout.print(safe(title))
        show_evaluation(result)


def _model_and_data(first: str | None, second: str | None) -> tuple[Path, str | None]:
    from textclf.runtime.folder_claim import MANIFEST, is_textclf_folder

    if first is not None:
        path = Path(first)
        if second is not None or is_textclf_folder(path) or (path / MANIFEST).exists():
            return path, second
        if first != "-" and not path.expanduser().exists():
            raise InputError(f"{first} does not exist. Give a model folder, a data file, or both.")
    folder = recent_runs.last_completed()
    note(f"Using {folder}, the last model trained from this directory.")
    return folder, first
