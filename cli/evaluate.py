"""textclf evaluate: scores a model on labelled data."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from textclf.errors import InputError

from . import flags, native_output, recent_runs
from .paths import same_file
from .reading import ReadingOptions, about, load, with_reading_options
from .report import note_reuse, show_evaluation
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
    from textclf.evaluation.assessment import assess, baseline_findings
    from textclf.evaluation.metrics import Evaluation
    from textclf.evaluation.reporting import check_report, write_report
    from textclf.readers import Corpus
    from textclf.recipe import machine_settings
    from textclf.runtime.examples import Examples
    from textclf.runtime.model_folder import read_model
    from textclf.runtime.predictor import Predictor
    from textclf.streaming.assessment import assess_cached, report_findings
    from textclf.streaming.corpus import CachedCorpus

    machine = machine_settings(device=device, threads=threads)
    folder, data = _model_and_data(model, data)
    stored = read_model(folder)
    predictor, scored = Predictor._from_stored(stored, machine), None
    if report is not None:
        check_report(report)
        if data is not None and same_file(report, data):
            raise InputError(f"{report}: this is also DATA, which would be lost. Give --report another name.")
    rule = None if min_precision is None else stored.abstention(min_precision)
    corpus: Corpus | CachedCorpus | None
    if data is None and stored.data.get("sample"):
        name = "the bundled sample's test split"
        corpus = ReadingOptions().read(sample_path("test.csv"))
        corpus.source = name
    elif data is not None:
        corpus = load(data, reading, like=stored.data.get("layout"))
        name = about(corpus).source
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
        if rule and stored.claims:
            abstention, used_for = (
                rule.to_dict() | stored.claims.at(rule.threshold),
                [*result.used_for, "the threshold"],
            )
            result = replace(result, abstention=abstention, used_for=used_for)
        title = f"Stored validation report of {folder}: {result.rows:,} rows{before}"
    else:
        with native_output.hidden():
            if isinstance(corpus, Corpus):
                result, scored = assess(predictor, Examples.from_corpus(corpus), min_precision)
            else:
                result, scored = assess_cached(predictor, corpus, min_precision)
                result = result.with_warnings(report_findings(result, scored) if report else [])
        title = f"{folder} on {name}: {result.rows:,} rows"
    note_reuse(result)
    for finding in result.warnings:
        warn(finding)
    result = replace(result, warnings=[*(about(corpus).warnings if corpus else []), *result.warnings])
    if report is not None:
        with native_output.hidden():
            write_report(report, result, predictor, scored, folder.resolve().name, Path(name).name)
    if as_json:
        print_json({"model_dir": str(folder), "data": name, **result.to_dict()})
    else:
        stdout.print(safe(title))
        show_evaluation(result)
    if report is not None:
        note(f"Wrote the report to {report}")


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
