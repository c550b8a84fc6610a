"""textclf prelabel: has an LLM label texts from a list."""

import hashlib
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from textclf.errors import InputError
from textclf.support.installs import require_full_install

from .. import flags
from ..display import native_output
from ..display.evaluation import with_interval
from ..display.terminal import note, print_json, safe, stdout
from ..labelling_files import labelled_columns, labels_by_people
from ..output_files import check_output, write_table
from ..prediction_columns import Columns, label_cell
from ..reading import ReadingOptions

if TYPE_CHECKING:
    from textclf.api.prelabelling import Prelabelled
    from textclf.readers import Corpus

# In the journal: the checksum of the file as it was written, by which it is known not to have been edited.
_WRITTEN = "written"


@flags.with_flag_groups
def prelabel(
    data: Annotated[str, typer.Argument(metavar="DATA", help="Texts. Rows that people labelled keep their labels.")],
    label_descriptions: Annotated[
        str, typer.Option(metavar="FILE", help="A label a line, with any description after a tab.")
    ],
    llm: flags.Llm,
    llm_url: flags.LlmUrl,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The labelled rows: .csv, .xlsx or .jsonl.")],
    count: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Ask about only so many texts. By default, all.")
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option("--model", metavar="MODEL", help="Spend --count on the texts that teach this model most."),
    ] = None,
    multi_label: Annotated[bool, typer.Option("--multi-label", help="A text may have any number of labels.")] = False,
    parallel: Annotated[int, flags.option("The LLM", "N", "Requests at a time. By default, 4.")] = 4,
    timeout: Annotated[
        float, flags.option("The LLM", "SECONDS", "When to try a request again. By default, 120.")
    ] = 120,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace --out, with any edits.")] = False,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Another seed picks other texts for --count.")] = 0,
    as_json: flags.Json = False,
    threads: flags.Threads = None,
    *,
    reading: ReadingOptions,
) -> None:
    """Have an LLM label texts from a list of labels. A run that is stopped goes on without asking twice."""
    require_full_install("textclf prelabel", ("openai", "scipy"))
    from textclf.api.prelabelling import prelabel_rows
    from textclf.data.opening import read_pool
    from textclf.data.rows import Rows
    from textclf.llm.chat import Chat
    from textclf.llm.journal import Journal
    from textclf.model.scorer import Scorer
    from textclf.model.storage.folder import read_model

    chat = Chat(llm or "", llm_url or "", parallel=parallel, timeout=timeout)
    check_output(out, [Path(data), Path(label_descriptions), *reading.files])
    journal = Journal(out.with_name(f".{out.name}.answers"))
    if out.exists() and not overwrite and _checksum(out) != journal.entries.get(_WRITTEN):
        raise InputError(f"{out} exists, and may hold labels of yours. Choose another --out, or add --overwrite.")
    scorer = Scorer(read_model(model)).open() if model else None
    pool, labelled = read_pool(data, **asdict(reading), like=scorer.model.layout_with_labels if scorer else None)
    with native_output.hidden():
        rows, options = Rows(pool.texts, pool.features or {}), {"multi_label": multi_label or None, "seed": seed}
        result = prelabel_rows(chat, journal, rows, label_descriptions, count, scorer, **options, known=labelled.rows)  # type: ignore[arg-type]
    by_people = labels_by_people(pool, labelled)
    write_table(
        out, [labelled_columns(pool, result.indices, _answer_columns(result, pool, by_people))], sheet="labelled"
    )
    journal.add(_WRITTEN, _checksum(out))

    summary = _summary(result, by_people)
    if as_json:
        print_json({"data": pool.source, "out": str(out), **summary, "warnings": result.warnings})
    else:
        _show(summary, result.labelled_by, out, label_descriptions)
    if result.failed:
        raise typer.Exit(1)


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _answer_columns(result: "Prelabelled", pool: "Corpus", by_people: dict[int, Any]) -> Columns:
    """The LLM's answer also has a column of its own, so that a person who corrects a label does not erase it."""
    people = (pool.columns or {}).get("labelled_by") or [None] * len(pool)
    rows = list(zip(result.indices, result.labels, result.is_answered, strict=True))
    columns: Columns = {
        "label": [label_cell(by_people.get(row, answer)) for row, answer, _ in rows],
        "labelled_by": [
            people[row] if row in by_people else result.labelled_by if is_in else None for row, _, is_in in rows
        ],
        "predicted_label": list(map(label_cell, result.labels)),
        "predicted_by": [result.labelled_by if is_in else None for is_in in result.is_answered],
    }
    return columns | ({"suggested_as": result.reasons} if result.reasons else {})


def _summary(result: "Prelabelled", by_people: dict[int, Any]) -> dict[str, Any]:
    from textclf.evaluation.teacher import teacher_score

    answers = {
        row: answer
        for row, answer, is_in in zip(result.indices, result.labels, result.is_answered, strict=True)
        if is_in
    }
    none = sum(answer is None for answer in answers.values())
    accuracy = teacher_score([(answers[row], label) for row, label in by_people.items() if row in answers])
    counts = {"rows": len(result.indices), "labelled": len(answers) - none, "none": none}
    return counts | {"sent": result.sent, "failed": result.failed, "accuracy": accuracy}


def _show(summary: dict[str, Any], labelled_by: str, out: Path, labels: str) -> None:
    none = f", and {summary['none']:,} fit no label" * bool(summary["none"])
    stdout.print(
        safe(f"Wrote {summary['rows']:,} rows to {out}: {summary['labelled']:,} got a label from {labelled_by}{none}.")
    )
    if accuracy := summary["accuracy"]:
        score = with_interval(accuracy["score"], accuracy["interval"])
        stdout.print(f"Of the {accuracy['rows']:,} rows that people had labelled, it got {score} right.")
    note(f"Next: textclf train {out} --label-descriptions {labels}. To measure either model, label some rows yourself.")
