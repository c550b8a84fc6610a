"""Makes training rows of the labels' names and descriptions."""

from dataclasses import replace

import numpy as np

from textclf.errors import InputError, SettingsError
from textclf.findings import Finding
from textclf.readers import label_key
from textclf.readers.descriptions import Descriptions, as_words
from textclf.readers.table import listed
from textclf.runtime.arguments import Labels, like
from textclf.runtime.tasks import Task
from textclf.settings import Settings
from textclf.training.planning.plan import Plan

_SHARE_OF_CODES = 0.1


def described_task(task: Task | None, descriptions: Descriptions, settings: Settings) -> Task:
    """`task` is that of the rows, if there are any. The result also has the labels that are only described."""
    if task is None:
        if not (settings.trainer == "search" and settings.starts_pretrained) and settings.trainer != "head":
            raise SettingsError(
                f"Without labelled rows, {settings.builder} has nothing to learn from. Use --model frozen."
            )
        return Task.from_labels(Labels(list(descriptions), multi_label=False), settings.multi_label)
    known = set(map(label_key, task.classes))
    added = [label for label in descriptions if label_key(label) not in known]
    if added and task.indicator:
        raise InputError(f"{added[0]!r} is described, but it is no column of y. Add a column for it.")
    added = [like(task.classes[0], label, task.dtype) if task.classes else label for label in added]
    return replace(task, classes=sorted([*task.classes, *added])) if added else task


def with_descriptions(plan: Plan, descriptions: Descriptions) -> Plan:
    if plan.initialization.paired:
        raise InputError("A description is one text, and these rows are pairs. Leave the descriptions out.")
    counts, described = plan.truth.subset(plan.training_rows).counts(), set(map(label_key, descriptions))
    usable = {label_key(label) for label, texts in descriptions.items() if texts}
    classes, findings = plan.task.classes, list(plan.findings)
    if mute := [
        name
        for name, count in zip(classes, counts, strict=False)
        if not count and label_key(name) in described - usable
    ]:
        message = (
            f"There are no rows for {listed(mute)}, and such a name says little about its texts. After the label, "
            "add a tab and a description."
        )
        # A code among many words, such as a form's number, is likely to occur in the texts.
        if len(mute) > _SHARE_OF_CODES * len(classes):
            raise InputError(message)
        findings.append(Finding("names_not_words", message))
        descriptions = descriptions | {label: [str(label)] for label in mute}
    if others := [label for label in classes if label_key(label) not in described and not plan.parent]:
        message = f"The rows have labels that are not among the described ones: {listed(others)}."
        findings.append(Finding("labels_not_described", f"{message} They are learned too. Check their spelling."))
    return _with_rows(replace(plan, findings=findings), descriptions, weight=1)


def with_names_to_try(plan: Plan) -> Plan:
    """If most labels' names are words, they are added with no weight, for the frozen encoder to try."""
    names = {label: [words] for label in plan.task.classes if (words := as_words(label))}
    if plan.initialization.paired or 2 * len(names) <= len(plan.task.classes):
        return plan
    return _with_rows(plan, names, weight=0)


def _with_rows(plan: Plan, descriptions: Descriptions, weight: float) -> Plan:
    labels = [label for label, texts in descriptions.items() for _ in texts]
    truth = plan.task.encode_labels(Labels(labels, multi_label=False))
    first = len(plan.texts)
    plan = plan.extended([text for texts in descriptions.values() for text in texts], truth, weight)
    return replace(plan, described_rows=np.arange(first, len(plan.texts)))
