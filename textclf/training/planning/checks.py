"""Refuses data that cannot be learned from, and warns of doubtful labels and of settings that will do nothing."""

from dataclasses import replace

from textclf import recipe
from textclf.datasets.in_memory import Examples
from textclf.datasets.protocol import Dataset
from textclf.datasets.row_facts import RowFacts, text_keys
from textclf.errors import InputError
from textclf.evaluation.data_checks import describe_faults, find_faults
from textclf.findings import Finding
from textclf.readers.labels.keys import visible
from textclf.readers.labels.normalize import given_label_findings
from textclf.readers.table import counted
from textclf.runtime.tasks import Task
from textclf.settings import OWN_BUILDER, Settings

_LOOP_SETTINGS = (
    *("epochs", "min_epochs", "min_steps", "max_steps", "batch_size", "accumulation_steps", "length_pool", "patience"),
    *("learning_rate", "layer_decay", "schedule", "warmup_fraction", "optimizer", "epsilon", "weight_decay"),
    *("clip_norm", "label_smoothing", "monitor", "tokenizer", "vocabulary_size"),
)
_REPEATS = ("duplicates", "conflicting_labels")
_UNIQUE_LABEL_SHARE = 0.9
_ROWS_TO_JUDGE_UNIQUENESS, _MOST_LABELS_OF_ONE_ROW = 20, 2000


def require_learnable(data: Examples, task: Task, known: int = 0, *, column_is_named: bool = False) -> list[Finding]:
    """`known` of the task's classes come from descriptions or from an earlier model."""
    rows, classes, findings = len(data.texts), task.classes, []
    if not classes:
        raise InputError(f"{data.name}: no row has a label. Check the label column.")
    if len(classes) == 1 and all(label != [] for label in data.labels.values):
        raise InputError(
            f"{data.name}: every row has the label {classes[0]!r:.60}, so there is nothing to tell apart. "
            "Add rows of another class, or check the label column."
        )
    if not task.multi_label and rows >= _ROWS_TO_JUDGE_UNIQUENESS and len(classes) - known > _UNIQUE_LABEL_SHARE * rows:
        found = f"{data.name}: {rows:,} rows have {len(classes):,} different labels, such as {classes[0]!r:.60}."
        if not column_is_named or len(classes) > _MOST_LABELS_OF_ONE_ROW:
            remedy = "" if column_is_named else " If it is right, name it with --label-column."
            raise InputError(f"{found} They look like ids or texts, not classes. Check the label column.{remedy}")
        message = f"{found} With one example a label, --model auto does best. If they are ids, check the label column."
        findings.append(Finding("one_row_a_label", message))
    if rows and not any((text if isinstance(text, str) else "".join(text)).strip() for text in data.texts):
        raise InputError(f"{data.name}: every text is empty. Check the text column.")
    return findings


def require_label_form(data: Examples, multi_label: bool | None) -> None:
    counts = map(len, data.labels.values) if data.labels.multi_label and multi_label is False else ()
    if found := next(((row, count) for row, count in enumerate(counts) if count != 1), None):
        raise InputError(
            f"{data.place(found[0])}: it has {found[1]} labels, and multi_label=false needs one in every row. "
            "Correct the row, or leave the setting out."
        )


def label_findings(data: Examples, task: Task, settings: Settings) -> list[Finding]:
    """What is doubtful about the labels. The readers have said some of it already, if the data is from a file."""
    findings = []
    if data.about.format == "python":
        findings += given_label_findings([*task.classes])
        rows = [row if data.labels.multi_label else [row] for row in data.labels.values]
        blank = {label for label in task.classes if isinstance(label, str) and not visible(label)}
        if empty := [number for number, row in enumerate(rows) if blank and not blank.isdisjoint(row)]:
            message = f"The label is empty in {counted(len(empty), 'row')} (first: {data.place(empty[0])}), and is "
            findings.append(Finding("missing_labels", f"{message}learned as a class. Fill it in or remove the rows."))
    if task.multi_label and settings.multi_label is None and all(len(row) == 1 for row in data.labels.values):
        message = (
            "Every row has exactly one label, but y is a 0/1 array or lists, so the model is multi-label and may give "
            'a text no label or several. For one label a row, set multi_label=false: options={"multi_label": False}.'
        )
        findings.append(Finding("one_label_a_row", message))
    return findings


def fault_findings(data: Dataset, sample: Examples, facts: RowFacts, settings: Settings) -> list[Finding]:
    """Texts that differ only in letter case count as repeats, which is wrong where the case carries the label."""
    faults = find_faults(facts)
    findings = describe_faults(faults, data.place)
    if not faults.conflicts.count and (settings.lowercase or not faults.repeats.count):
        return findings
    some = sample.facts()
    cased = find_faults(replace(some, keys=text_keys(sample.texts, ignore_case=False)))
    if not settings.lowercase:
        own = describe_faults(cased, sample.place)
        return [item for item in findings if item.code not in _REPEATS] + [
            item for item in own if item.code in _REPEATS
        ]
    if cased.conflicts.count * 2 < (conflicts := find_faults(some).conflicts.count):
        message = f"{counted(conflicts, 'text')} under different labels differ in letter case, which the model ignores."
        findings.append(Finding("case_matters", f"{message} If the case decides the label, add --set lowercase=false."))
    return findings


def unused_setting_findings(settings: Settings) -> list[Finding]:
    if settings.trainer == "search" or settings.builder == OWN_BUILDER:
        return []
    names: tuple[str, ...] = _LOOP_SETTINGS
    if settings.trainer == "loop":
        names = () if settings.takes_encoder else ("max_rows", "inverse_penalty")
    if settings.prompt and not settings.takes_encoder:
        return [Finding("unused_setting", "Only a pretrained encoder reads a prompt, so prompt will have no effect.")]
    usual = recipe.resolve(settings.builder, {"pretrained": settings.pretrained})
    unused = [name for name in names if getattr(settings, name) != getattr(usual, name)]
    how = "step by step, not by a solver" if settings.trainer == "loop" else "by a solver, not step by step"
    message = f"This model is fitted {how}, so {', '.join(unused)} will have no effect."
    return [Finding("unused_setting", message)] if unused else []
