"""textclf predict: labels texts."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from textclf.errors import InputError
from textclf.findings import warn_all
from textclf.support.progress import reporting

from .. import flags
from ..display import native_output
from ..display.predictions import note_abstentions, show_predictions
from ..display.terminal import note, print_json_lines, stdout
from ..output_files import PredictedPart, check_output, write_predictions
from ..reading import ReadingOptions

if TYPE_CHECKING:
    from textclf.model.scorer import Scorer
    from textclf.readers import Corpus, Text


@flags.with_flag_groups
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model folder.")],
    data: Annotated[
        str | None, typer.Argument(metavar="[DATA]", help="A file or folder of texts, or - for standard input.")
    ] = None,
    text: Annotated[
        list[str] | None, typer.Option("--text", metavar="TEXT", help="A text to label. Can be repeated.")
    ] = None,
    pair: Annotated[
        list[str] | None,
        typer.Option("--pair", metavar="TEXT", help="For a model of pairs: the second text of each --text."),
    ] = None,
    top_k: Annotated[int | None, typer.Option(metavar="K", min=1, help="Also give the K likeliest labels.")] = None,
    min_precision: flags.MinPrecision = None,
    explain: Annotated[bool, typer.Option("--explain", help="Weigh each word by what it adds to the label.")] = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the input's columns and the predictions: .csv, .xlsx or .jsonl."),
    ] = None,
    device: flags.Device = None,
    threads: flags.Threads = None,
    *,
    reading: ReadingOptions,
) -> None:
    """Label texts: a table on a terminal, and JSON Lines when piped, one for each input record."""
    from textclf.data.opening import read_to_predict
    from textclf.model.scorer import Scorer
    from textclf.model.storage.folder import read_model
    from textclf.readers import Corpus
    from textclf.recipe import machine_settings

    if (data is None) == (not text):
        raise InputError('Give the texts in one way: a DATA file, - for standard input, or --text "a text".')
    if pair and len(pair) != len(text or []):
        raise InputError("Give one --pair for each --text. For a file, name the second texts with --pair-column.")
    machine = machine_settings(device=device, threads=threads)
    stored = read_model(model)
    if out is not None:
        check_output(out, [*([Path(data)] if data else []), *reading.files])
    with native_output.hidden():
        scorer = Scorer(stored, machine).with_precision(min_precision).open()
    note_abstentions(scorer.model.heads)
    corpora: Iterable[Corpus]
    if data is None:
        texts: list[Text] = [*zip(text or [], pair, strict=True)] if pair else [*(text or [])]
        corpora = [Corpus(texts, None, source="--text", format="python")]
    else:
        corpora = read_to_predict(data, **asdict(reading), like=stored.layout)
    parts = _predicted_parts(scorer, corpora, top_k=top_k, explain=explain)
    if out is not None:
        count = write_predictions(out, parts, stored.heads)
        note(f"Wrote {count:,} prediction{'s' * (count != 1)} to {out}")
        return
    for corpus, predictions in parts:
        if stdout.file.isatty():
            show_predictions(corpus.texts, predictions)
        else:
            print_json_lines(predictions)


def _predicted_parts(
    scorer: "Scorer", corpora: Iterable["Corpus"], *, top_k: int | None, explain: bool
) -> Iterator[PredictedPart]:
    import numpy as np

    from textclf.data.rows import Rows

    row_count, truncated_rows = 0, np.zeros(len(scorer.model.members), int)

    def describe() -> str:
        return f"Predicting: {row_count:,} rows are done."

    for corpus in corpora:
        predictions = []
        with native_output.hidden(), reporting(describe):
            for parts in scorer.parts_by_target(Rows(corpus.texts, corpus.features or {})):
                predictions += scorer.records(parts, top_k, explain=explain)
                truncated_rows += parts[0].truncated_rows
                row_count += len(parts[0].rows)
        yield corpus, predictions
    warn_all(scorer.truncation_findings(truncated_rows, row_count))
