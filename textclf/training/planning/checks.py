"""Refuses data that cannot be learned from, and warns of doubtful labels and of settings that will do nothing."""

from dataclasses import replace

from textclf import recipe
from textclf.data.checks import describe_faults, find_faults
from textclf.data.dataset import Dataset
from textclf.data.examples import Examples
from textclf.data.row_facts import RowFacts, text_keys
from textclf.errors import InputError, option
from textclf.findings import Finding
from textclf.model.labels.space import LabelSpace
from textclf.readers.labels.missing import shows_multi_label
from textclf.readers.labels.normalize import JoinedLabels, joined_labels, joined_labels_finding
from textclf.readers.table import counted, listed
from textclf.settings import LOOP_ONLY, OWN_BUILDER, Settings
from textclf.training.spec import TrainSpec

_REPEATS = ("duplicates", "conflicting_labels")
_UNIQUE_LABEL_SHARE = 0.9
_FEWEST_CASE_CONFLICTS, _CASE_SHARE = 5, 0.05
_ROWS_TO_JUDGE_UNIQUENESS, _MOST_LABELS_OF_ONE_ROW = 20, 2000


def require_learnable(
    data: Examples, space: LabelSpace, known: int = 0, *, column_is_named: bool = False
) -> list[Finding]:
    """`known` of the space's classes come from descriptions or from an earlier model."""
    rows, classes, findings = len(data.rows.texts), space.classes, []
    if not classes:
        raise InputError(f"{data.name}: no row has a label. Check the label column.")
    if len(classes) == 1 and all(label != [] for label in data.labels.values):
        raise InputError(
            f"{data.name}: every row has the label {classes[0]!r:.60}, so there is nothing to tell apart. "
            "Add rows of another class, or check the label column."
        )
    if space.labels_compete and rows >= _ROWS_TO_JUDGE_UNIQUENESS and len(classes) - known > _UNIQUE_LABEL_SHARE * rows:
        found = f"{data.name}: {rows:,} rows have {len(classes):,} different labels, such as {classes[0]!r:.60}."
        if not column_is_named or len(classes) > _MOST_LABELS_OF_ONE_ROW:
            remedy = "" if column_is_named else " If it is right, name it with --label-column."
            raise InputError(f"{found} They look like ids or texts, not classes. Check the label column.{remedy}")
        message = (
            f"{found} With one example a label, {option('model', 'auto')} does best. If they are ids, check the "
            "label column."
        )
        findings.append(Finding("one_row_a_label", message))
    if rows and not any((text if isinstance(text, str) else "".join(text)).strip() for text in data.rows.texts):
        raise InputError(f"{data.name}: every text is empty. Check the text column.")
    return findings


def require_label_form(data: Examples, multi_label: bool | None) -> None:
    """Refuse rows that do not fit the setting `multi_label`, or that need it to say what they are."""
    counts = map(len, data.labels.values) if data.labels.are_lists and multi_label is False else ()
    if found := next(((row, count) for row, count in enumerate(counts) if count != 1), None):
        raise InputError(
            f"{data.place(found[0])}: it has {found[1]} labels, and multi_label=false needs one in every row. "
            "Correct the row, or leave the setting out."
        )
    labels, layout = data.labels, data.about.layout
    if multi_label is not None or "multi_label" in layout or not labels.are_lists or labels.indicator_columns:
        return
    label_count = len({label for row in labels.values for label in row})
    if label_count > 1 and [] in labels.values and not shows_multi_label(labels.values):
        raise InputError(
            f"{data.place(labels.values.index([]))}: the list of labels is empty, and no row has several. Remove "
            'the rows that are not labelled yet. If no label applies to them, pass options={"multi_label": True}.'
        )


def require_whole_labels(data: Examples, space: LabelSpace, multi_label: bool | None) -> None:
    """Refuse lists of labels that were read as single ones, each combination of which would be a class."""
    if multi_label is not None or not space.labels_compete or data.about.layout.get("as_released"):
        return
    if (joined := joined_labels(space.classes)) and joined.are_surely_lists:
        in_python = data.about.format == "python"
        as_lists = _split_advice(joined) if in_python else f"add {option('label_separator', joined.separator)}"
        raise InputError(
            f"{data.name}: labels such as {listed(joined.examples)} are made up of other labels. If they are lists, "
            f"{as_lists}. If each is a class of its own, set multi_label=false."
        )


def label_findings(data: Examples, space: LabelSpace) -> list[Finding]:
    """What is doubtful about a caller's labels. The readers say it of a file's."""
    joined = joined_labels(space.classes) if data.about.format == "python" else None
    return [joined_labels_finding(joined, _split_advice(joined))] if joined else []


def _split_advice(joined: JoinedLabels) -> str:
    return f"pass each row's labels as a list, from label.split({joined.separator!r})"


def with_case_if_it_decides(spec: TrainSpec, data: Examples) -> tuple[TrainSpec, list[Finding]]:
    """The run with `lowercase` off, if many texts differ from one under another label only in their letter case."""
    settings = spec.settings
    is_settled = spec.base_model or "lowercase" in spec.overrides or data.about.layout.get("as_released")
    if is_settled or not settings.lowercase or (settings.starts_pretrained and settings.trainer != "search"):
        return spec, []
    facts = data.facts()
    if (conflicts := find_faults(facts).conflicts.count) < max(_FEWEST_CASE_CONFLICTS, _CASE_SHARE * len(data)):
        return spec, []
    if find_faults(replace(facts, keys=text_keys(data.rows.texts, ignore_case=False))).conflicts.count * 2 >= conflicts:
        return spec, []
    message = f"{counted(conflicts, 'text')} under different labels differ only in letter case, so the model keeps it"
    cased = replace(spec, overrides={**spec.overrides, "lowercase": False})
    return cased, [Finding("case_matters", f"{message} (lowercase=false).")]


def fault_findings(data: Dataset, sample: Examples, facts: RowFacts, settings: Settings) -> list[Finding]:
    """Texts that differ only in letter case count as repeats, which is wrong where the case carries the label."""
    faults = find_faults(facts)
    findings = describe_faults(faults, data.place)
    if not faults.conflicts.count and (settings.lowercase or not faults.repeats.count):
        return findings
    some = sample.facts()
    cased = find_faults(replace(some, keys=text_keys(sample.rows.texts, ignore_case=False)))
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
    names = Settings.names_with(LOOP_ONLY)
    if settings.trainer == "loop":
        names = () if settings.takes_encoder else ("max_rows", "inverse_penalty")
    if settings.prompt and not settings.takes_encoder:
        return [Finding("unused_setting", "Only a pretrained encoder reads a prompt, so prompt will have no effect.")]
    usual = recipe.resolve(settings.builder, {"pretrained": settings.pretrained})
    unused = [name for name in names if getattr(settings, name) != getattr(usual, name)]
    how = "step by step, not by a solver" if settings.trainer == "loop" else "by a solver, not step by step"
    message = f"This model is fitted {how}, so {', '.join(unused)} will have no effect."
    return [Finding("unused_setting", message)] if unused else []
