"""Tells rows that have no label yet from rows whose label is `nan`, or to which no label applies."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from textclf.errors import InputError, option
from textclf.findings import Finding
from textclf.readers.corpus import Corpus, Skipped
from textclf.readers.labels.keys import Label, visible
from textclf.readers.options import Request
from textclf.readers.table import counted, listed

_UNCLEAR = "label_like_missing"
# What pandas, databases and spreadsheets write for a missing value. People write None, NA and N/A, and mean it.
_NAN_WORDS = {"nan", "<na>", "null", "\\n", "#n/a", "#ref!", "#value!", "#name?"}


class NoneApplies(list[Any]):
    """The labels of a row that marks each label as absent, and so has been labelled."""


def is_nan_word(label: object) -> bool:
    return isinstance(label, str) and visible(label).lower() in _NAN_WORDS


def nan_findings(counts: Counter[Any], known: Sequence[str], remedy: str) -> list[Finding]:
    """A model's own labels are not in doubt."""
    if not (words := [label for label in counts if is_nan_word(label) and label not in known]):
        return []
    rows = counted(sum(counts[word] for word in words), "row")
    message = f"The label is {listed(words)} in {rows}, which is how programs write a missing value."
    return [Finding(_UNCLEAR, f"{message} {remedy} If it is a real label, add {option('nan_labels', 'keep')}.")]


def refuse_nan_labels(corpus: Corpus) -> None:
    """Such rows can be read and inspected, but neither learned nor scored."""
    for finding in corpus.warnings:
        if finding.code == _UNCLEAR:
            raise InputError(f"{corpus.source}: {finding.message}")


def shows_multi_label(rows: Iterable[Sequence[Label]]) -> bool:
    """Whether a row has several labels, or says outright that none applies."""
    return any(len(row) > 1 or isinstance(row, NoneApplies) for row in rows)


def skips_empty_lists(request: Request, label_count: int, *, shown_multi_label: bool) -> bool:
    """Whether an empty list is a row that is not labelled yet, as it is where each other row has one of several."""
    if request.empty_lists or request.as_released:
        return request.empty_lists == "skip"
    return not (shown_multi_label or request.earlier.get("multi_label", label_count < 2))


def without_unlabelled(corpus: Corpus, *, nan_words: bool, empty_lists: bool) -> Corpus:
    """The corpus with those kinds of rows among its skipped ones."""
    if corpus.labels is None or not (nan_words or empty_lists):
        return corpus
    labels: list[Any] = list(corpus.labels)
    reasons = {}
    for row, label in enumerate(labels):
        own = label if corpus.multi_label else [label]
        if nan_words and (words := list(filter(is_nan_word, own))):
            labels[row] = [item for item in own if item not in words]
            if not labels[row]:
                reasons[row] = f"the label is {words[0]!r}"
        elif empty_lists and not own:
            reasons[row] = "the list of labels is empty"
    skipped = [Skipped(corpus.line(row), reason, corpus.place(row)) for row, reason in reasons.items()]
    kept = [row for row in range(len(corpus)) if row not in reasons]
    return replace(replace(corpus, labels=labels).take(kept), skipped=[*corpus.skipped, *skipped])
