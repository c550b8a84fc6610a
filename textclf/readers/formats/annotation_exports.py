"""Understands what Label Studio and Prodigy record about each answer."""

from textclf.errors import InputError, option
from textclf.readers.columns.votes import NOT_ANNOTATED, answer_of, merge_tasks, rows_by_task
from textclf.readers.corpus import Cell
from textclf.readers.options import Request
from textclf.readers.table import Table

#: A JSON object.
Record = dict[str, Cell]

_PRODIGY_ANSWERS = {"reject": "rejected in Prodigy", "ignore": "ignored in Prodigy"}


def is_label_studio(records: list[Record]) -> bool:
    return all(isinstance(task.get("data"), dict) for task in records) and any(
        isinstance(task.get("annotations", task.get("completions")), list) for task in records
    )


def from_label_studio(tasks: list[Record], request: Request) -> tuple[list[Record], dict[int, str]]:
    """Flat records, with a column per question that lists each person's answer, and the tasks that nobody answered."""
    submitted = [list(map(_answers, _annotations(task))) for task in tasks]
    questions = {question: question for answers in submitted for answer in answers for question in answer}
    if len(questions) == 1 and request.label_column == "label":
        questions = dict.fromkeys(questions, "label")
    # The answer is the label, even if the imported data had a column of that name.
    shadowed = {"label", *questions, *questions.values()} if questions else set()
    records = []
    for data, answers in zip(_objects([task["data"] for task in tasks]), submitted, strict=True):
        record = {f"imported.{key}" if key in shadowed else key: value for key, value in data.items()}
        for question, name in questions.items():
            record[name] = [{"user": user, "value": answer.get(question)} for user, answer in enumerate(answers)]
        records.append(record)
    return records, {} if questions else dict.fromkeys(range(len(tasks)), NOT_ANNOTATED)


def mark_prodigy_answers(table: Table, request: Request) -> None:
    """In Prodigy, `label` is only the question that was asked; `answer` says whether it applies."""
    names = table.names or []
    if "answer" not in names or not {"label", "accept", "_task_hash"} & set(names):
        return
    answers = table.strings(names.index("answer"))
    if not set(answers) <= {*_PRODIGY_ANSWERS, "accept", ""} or not any(answers):
        return
    table.format = "prodigy"
    chosen = request.label_column or next(iter(request.earlier.get("label_columns", ())), None)
    by_answer = str(chosen).lower() in ("answer", str(names.index("answer") + 1))
    binary = "accept" not in names and "reject" in answers
    if binary and not chosen and not request.predicting:
        raise InputError(
            f"{table.name}: in this Prodigy export 'label' is the question and 'answer' is the verdict. Add "
            f"{option('label_column', 'answer')} to learn accept against reject, or "
            f"{option('label_column', 'label')} to use only the accepted rows."
        )
    if request.predicting:
        return
    question = names.index("answer" if by_answer or "accept" not in names else "accept")

    def drop(verdict: str) -> None:
        verdicts = enumerate(table.strings(names.index("answer")))
        table.drop({row: _PRODIGY_ANSWERS[verdict] for row, found in verdicts if found == verdict})

    drop("ignore")
    if names[question] == "accept":
        drop("reject")
    if "_task_hash" in names and {"_annotator_id", "_session_id"} & set(names):
        merge_tasks(table, rows_by_task(table, [names.index("_task_hash")]), [question])
        undecided = table.questions.pop(question)
        table.drop({row: undecided[line] for row, line in enumerate(table.origin.lines) if line in undecided})
    if not by_answer:
        drop("reject")


def _objects(value: Cell) -> list[Record]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _annotations(task: Record) -> list[Record]:
    """Those that count: the ground truth if there is one, or else all that were not skipped."""
    annotations = _objects(task.get("annotations", task.get("completions")))
    annotations = [annotation for annotation in annotations if not annotation.get("was_cancelled")]
    return [annotation for annotation in annotations if annotation.get("ground_truth")] or annotations


def _answers(annotation: Record) -> dict[str, list[str]]:
    """What was chosen for the whole text, by question. Spans and free text are no labels."""
    values = {
        str(result.get("from_name", "label")): result.get("value") for result in _objects(annotation.get("result"))
    }
    whole = {question: value for question, value in values.items() if isinstance(value, dict) and "start" not in value}
    return {question: list(answer) for question, value in whole.items() if (answer := answer_of(value))}
