"""Makes training rows of the labels' names and descriptions."""

from collections import Counter
from dataclasses import replace

from textclf.data.arguments import Labels, as_type_of
from textclf.data.examples import Examples
from textclf.errors import InputError, SettingsError, option
from textclf.findings import Finding
from textclf.model.labels.kinds import space_of
from textclf.model.labels.space import LabelSpace
from textclf.readers import Text, label_key
from textclf.readers.descriptions import Descriptions, as_words
from textclf.readers.labels.spellings import chosen_spellings, merged_findings
from textclf.readers.table import listed
from textclf.settings import Settings
from textclf.training.planning.plan import Plan

_SHARE_OF_CODES = 0.1


def in_spelling_of(data: Examples, descriptions: Descriptions) -> tuple[Descriptions, list[Finding]]:
    """The descriptions under the labels as the rows, or the model that the run goes on from, spell them."""
    layout = data.about.layout
    known, merge_case = layout.get("label_spellings", []), layout.get("merge_label_case", True)
    chosen, respelled = chosen_spellings(Counter(descriptions.keys()), known, merge_case=merge_case), Descriptions()
    for label, texts in descriptions.items():
        respelled.setdefault(chosen[label], []).extend(texts)
    return respelled, merged_findings(chosen)


def described_space(space: LabelSpace | None, descriptions: Descriptions, settings: Settings) -> LabelSpace:
    """`space` is that of the rows, if there are any. The result also has the labels that are only described."""
    if space is None:
        if not (settings.trainer == "search" and settings.starts_pretrained) and settings.trainer != "head":
            raise SettingsError(
                f"Without labelled rows, {settings.builder} has nothing to learn from. Use {option('model', 'frozen')}."
            )
        return space_of(Labels(list(descriptions)), bool(settings.multi_label))
    known = set(map(label_key, space.classes))
    added = [label for label in descriptions if label_key(label) not in known]
    if added and space.indicator:
        raise InputError(f"{added[0]!r} is described, but it is no column of y. Add a column for it.")
    added = [as_type_of(space.classes[0], label, space.dtype) if space.classes else label for label in added]
    return space.with_classes(added) if added else space


def with_descriptions(plan: Plan, descriptions: Descriptions) -> Plan:
    if plan.initialization.paired:
        raise InputError("A description is one text, and these rows are pairs. Leave the descriptions out.")
    counts, described = plan.truth.subset(plan.training_rows).counts(), set(map(label_key, descriptions))
    usable = {label_key(label) for label, texts in descriptions.items() if texts}
    classes, findings = plan.space.classes, list(plan.findings)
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
    if others := [label for label in classes if label_key(label) not in described and not plan.base_model]:
        message = f"The rows have labels that are not among the described ones: {listed(others)}."
        findings.append(Finding("labels_not_described", f"{message} They are learned too. Check their spelling."))
    return _with_rows(replace(plan, findings=findings), descriptions, weight=1)


def with_names_to_try(plan: Plan) -> Plan:
    """If most labels' names are words, they are added with no weight, for the frozen encoder to try."""
    names = {label: [words] for label in plan.space.classes if (words := as_words(label))}
    if plan.initialization.paired or 2 * len(names) <= len(plan.space.classes):
        return plan
    return _with_rows(plan, names, weight=0)


def _with_rows(plan: Plan, descriptions: Descriptions, weight: float) -> Plan:
    labels = [label for label, texts in descriptions.items() for _ in texts]
    texts: list[Text] = [text for texts in descriptions.values() for text in texts]
    return plan.with_rows(texts, plan.space.encode(Labels(labels)), "description", weight)
