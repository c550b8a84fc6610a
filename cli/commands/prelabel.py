"""textclf prelabel: has an LLM label texts from a list."""

import hashlib
from dataclasses import asdict
from itertools import compress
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
    from textclf.evaluation.teacher import teacher_score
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
        rows, is_multi_label = Rows(pool.texts, pool.features or {}), multi_label or None
        result = prelabel_rows(
            chat,
            journal,
            rows,
            label_descriptions,
            count,
            scorer,
            multi_label=is_multi_label,
            seed=seed,
            known=labelled.rows,
        )
    answers = dict(compress(zip(result.indices, result.labels, strict=True), result.is_answered))
    by_people, fair = (labels_by_people(pool, labelled, only_fair=only_fair) for only_fair in (False, True))
    written = sorted({*result.indices, *by_people})
    added = _answer_columns(result, pool, written, answers, by_people, set(by_people) - set(fair))
    write_table(out, [labelled_columns(pool, written, added)], sheet="labelled")
    journal.add(_WRITTEN, _checksum(out))

    none = sum(answer is None for answer in answers.values())
    summary: dict[str, Any] = {"rows": len(written), "labelled": len(answers) - none, "none": none}
    accuracy = teacher_score([(answers[row], label) for row, label in fair.items() if row in answers])
    summary |= {"sent": result.sent, "failed": result.failed, "accuracy": accuracy}
    if as_json:
        print_json({"data": pool.source, "out": str(out), **summary, "warnings": result.warnings})
    else:
        _show(summary, result.labelled_by, out, label_descriptions)
    if result.failed:
        raise typer.Exit(1)


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _answer_columns(
    result: "Prelabelled",
    pool: "Corpus",
    rows: list[int],
    answers: dict[int, Any],
    by_people: dict[int, Any],
    picked: set[int],
) -> Columns:
    """The LLM's answer also has a column of its own, so that a person who corrects a label does not erase it."""
    from textclf.readers.columns.names import BY_A_MODEL, LABELLED_BY, PREDICTED_BY, SUGGESTED_AS

    names, llm = (pool.columns or {}).get(LABELLED_BY) or [None] * len(pool), dict.fromkeys(answers, result.labelled_by)
    people = {row: None if str(names[row]).startswith(BY_A_MODEL) else names[row] for row in by_people}
    reasons = dict(zip(result.indices, result.reasons or (), strict=False)) | dict.fromkeys(picked, "picked")
    columns: Columns = {
        "label": [label_cell(by_people.get(row, answers.get(row))) for row in rows],
        LABELLED_BY: list(map((llm | people).get, rows)),
        "predicted_label": [label_cell(answers.get(row)) for row in rows],
        PREDICTED_BY: list(map(llm.get, rows)),
    }
    return columns | ({SUGGESTED_AS: list(map(reasons.get, rows))} if reasons else {})


def _show(summary: dict[str, Any], labelled_by: str, out: Path, labels: str) -> None:
    none = f", and none for {summary['none']:,}" * bool(summary["none"])
    stdout.print(
        safe(f"Wrote {summary['rows']:,} rows to {out}. {labelled_by} chose a label for {summary['labelled']:,}{none}.")
    )
    if accuracy := summary["accuracy"]:
        score = with_interval(accuracy["score"], accuracy["interval"])
        stdout.print(f"Of the {accuracy['rows']:,} rows that people had labelled, it got {score} right.")
    note(f"Next: textclf train {out} --label-descriptions {labels}. To measure either model, label some rows yourself.")
