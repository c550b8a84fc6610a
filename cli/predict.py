"""textclf predict: labels texts."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.text import Text

from textclf.errors import InputError

from . import flags, native_output
from .prediction_files import Part, check_output, write_predictions
from .reading import ReadingOptions, load_in_parts, with_reading_options
from .report import percent, table
from .terminal import note, print_json_lines, safe, stdout, warn

if TYPE_CHECKING:
    from textclf.readers import Corpus
    from textclf.runtime.abstention import Abstention
    from textclf.runtime.predictor import Predictor

_SHOWN_CHARACTERS = 120


@with_reading_options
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
    from textclf.recipe import machine_settings
    from textclf.runtime.model_folder import read_model
    from textclf.runtime.predictor import Predictor

    if (data is None) == (not text):
        raise InputError('Give the texts in one way: a DATA file, - for standard input, or --text "a text".')
    if pair and len(pair) != len(text or []):
        raise InputError("Give one --pair for each --text. For a file, name the second texts with --pair-column.")
    given: list[Any] = list(zip(text or [], pair, strict=True) if pair else text or [])
    machine = machine_settings(device=device, threads=threads)
    stored = read_model(model)
    rule = None if min_precision is None else stored.abstention(min_precision)
    if rule:
        note(rule.describe())
    if out is not None:
        check_output(out, [Path(path) for path in (data, reading.label_names) if path])
    predictor = Predictor._from_stored(stored, machine)
    with native_output.hidden():
        predictor._open()
    corpora = [None] if data is None else load_in_parts(data, reading, stored.data.get("layout"))
    parts = _predictions(predictor, corpora, given, top_k, rule, explain)
    if out is not None:
        count = write_predictions(out, parts)
        note(f"Wrote {count:,} prediction{'s' * (count != 1)} to {out}")
        return
    for _, texts, records in parts:
        if stdout.file.isatty():
            _show(texts, records)
        else:
            print_json_lines(records)


def _predictions(
    predictor: "Predictor",
    corpora: Iterable["Corpus | None"],
    given: list[Any],
    top_k: int | None,
    rule: "Abstention | None",
    explain: bool,
) -> Iterator[Part]:
    members, rows = predictor._stored.members, 0
    cut_rows = [0] * len(members)
    for corpus in corpora:
        texts = given if corpus is None else corpus.texts
        with native_output.hidden():
            probabilities, cuts = predictor._scores(texts)
        rows, cut_rows = rows + len(texts), [before + more for before, more in zip(cut_rows, cuts, strict=True)]
        records = predictor._stored.task.records(probabilities, top_k, predictor._stored.floors(rule, texts))
        yield corpus, texts, predictor._explained(records, texts, probabilities) if explain else records
    for finding in predictor._cut_findings(cut_rows, rows):
        warn(finding)


def _show(texts: Sequence[Any], records: list[dict[str, Any]]) -> None:
    grid = table("Text", "Label", "Score", numeric_from=2)
    grid.columns[0].max_width = None
    for row, record in zip(texts, records, strict=True):
        text = row if isinstance(row, str) else f"[{row[1]}] {row[0]}"
        unsure = [("(not sure)", record.get("score"))] if record.get("label", record.get("labels")) is None else []
        if "top" in record or unsure:
            answers = unsure + [(item["label"], item["score"]) for item in record.get("top", ())]
        elif "labels" in record:
            answers = list(zip(record["labels"], record["scores"], strict=True)) or [("(none)", None)]
        else:
            answers = [(record["label"], record["score"])]
        shown = Text(safe(text[:_SHOWN_CHARACTERS]) + "…" * (len(text) > _SHOWN_CHARACTERS))
        if "spans" in record:
            shown = _coloured(row, record["spans"])
        labels, scores = (
            "\n".join(safe(label) for label, _ in answers),
            "\n".join(percent(score) for _, score in answers),
        )
        grid.add_row(shown, Text(labels, style="bold"), scores)
    stdout.print(grid)
    if records and "spans" in records[0]:
        stdout.print(
            Text.assemble(
                ("Green", "green"), " words speak for the likeliest label, and ", ("red", "red"), " ones against it."
            )
        )


def _coloured(row: Any, spans: list[dict[str, Any]]) -> Text:
    """The strongest words are also listed, for a screen without colour."""
    from textclf.runtime.explanations import pieces

    shown = Text("" if isinstance(row, str) else safe(f"[{row[1]}] "))
    for piece, strength in pieces(row if isinstance(row, str) else row[0], spans):
        colour = "green" if strength > 0 else "red"
        shown.append(
            safe(piece), f"bold reverse {colour}" if abs(strength) >= 0.6 else colour if abs(strength) >= 0.2 else ""
        )
    strongest = sorted(spans, key=lambda span: -abs(span["weight"]))[:3]
    return shown.append(
        "\n" + "  ".join(f"{safe(span['text'][:20])} {span['weight']:+.1f}" for span in strongest), "dim"
    )
