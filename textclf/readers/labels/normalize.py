"""Normalizes a corpus's labels as a whole: names for numbers, letter case, and one label per text or several."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import chain
from typing import Any, TypeVar

from textclf.errors import InputError
from textclf.findings import Finding
from textclf.readers import options
from textclf.readers.corpus import Corpus
from textclf.readers.labels.keys import Label, label_key, visible
from textclf.readers.labels.names import LabelNames, are_numbers, listed_names, names_by_number, number_of
from textclf.readers.options import Request
from textclf.readers.table import DATAFRAME, counted, listed

_L = TypeVar("_L", bound=Label)
_SEPARATORS = (",", ";", "|", "#", "，", "、", " ")
_MISSING_WORDS = {"nan", "null", "#n/a", "n/a", "<na>", "\\n"}


def normalize_labels(corpus: Corpus, request: Request, label_names: LabelNames | None, merge_case: bool) -> list[Label]:
    """Rewrite `corpus.labels`, note in its layout what was done, and return the distinct labels."""
    labels: list[Any] = corpus.labels or []
    counts = Counter(chain.from_iterable(labels) if corpus.multi_label else labels)
    renamed = settle_names(corpus, counts, request, label_names, merge_case)
    if corpus.multi_label:
        labels = [list(dict.fromkeys(map(renamed.__getitem__, row))) for row in labels]
        if all(len(row) == 1 for row in labels):
            labels, corpus.multi_label = [row[0] for row in labels], False
        elif [] in labels:
            corpus.warnings.append(no_labels_finding(labels.count([]), corpus.place(labels.index([]))))
    elif any(old is not new and old != new for old, new in renamed.items()):
        labels = list(map(renamed.__getitem__, labels))
    corpus.labels = labels
    return list(dict.fromkeys(renamed.values()))


def require_few_labels(source: str, count: int) -> None:
    if count > options.MAX_LABELS:
        raise InputError(
            f"{source}: it has {count:,} different labels; the limit is {options.MAX_LABELS:,}. "
            "They look like ids or texts: choose another column with --label-column."
        )


def settle_names(
    corpus: Corpus, counts: Counter[Label], request: Request, label_names: LabelNames | None, merge_case: bool
) -> dict[Label, Label]:
    """Map each label in `counts` to its final name. This adds to the corpus's layout and warnings."""
    require_few_labels(corpus.source, len(counts))
    renamed = {label: label for label in counts}
    if corpus.format != DATAFRAME:
        # The shortest of the spellings that look alike.
        for group in _groups_by([label for label in counts if isinstance(label, str)], visible):
            renamed.update(dict.fromkeys(group, min(group, key=len)))
    # Names that the file gave its numbers yield to those of the flag, and to other ones that a model knows them by.
    own, names = corpus.layout.get("label_names", {}), request.like.get("label_names") or {}
    by_name: dict[Label, Label] = {name: number for number, name in own.items()}
    numbers = {label: by_name.get(label, label) for label in counts}
    if label_names is not None:
        names = names_by_number(label_names, list(numbers.values()), corpus.warnings)
        if not names:
            corpus.layout["label_order"] = listed_names(label_names)
    elif not by_name.keys().isdisjoint(names.values()):
        names = {}
    if names and are_numbers(list(numbers.values())):
        renamed = {label: names.get(number_of(number), label) for label, number in numbers.items()}
        corpus.layout["label_names"] = names
    if merge_case or request.like.get("merge_label_case"):
        # The model's spelling wins, then the commonest one.
        preferred = [*request.like.get("label_spellings", ()), *(renamed[label] for label, _ in counts.most_common())]
        spellings = {label.casefold(): label for label in reversed(preferred) if isinstance(label, str)}
        renamed = {old: spellings[new.casefold()] if isinstance(new, str) else new for old, new in renamed.items()}
        corpus.layout.update({"merge_label_case": True, "label_spellings": sorted(spellings.values())})
    distinct = list(dict.fromkeys(renamed.values()))
    corpus.warnings += _look_alikes(distinct, "add --merge-label-case") + _missing_words(distinct)
    if separator := request.label_separator or request.like.get("label_separator"):
        corpus.layout["label_separator"] = separator
    else:
        corpus.warnings += _joined_labels(distinct, "add --label-separator '{}'")
    return renamed


def given_label_findings(labels: list[Label]) -> list[Finding]:
    """The warnings that a file with these distinct labels would get, with remedies for a caller of `fit`."""
    joined = _joined_labels(labels, "pass each row's labels as a list: label.split('{}')")
    return _look_alikes(labels, "use one spelling") + _missing_words(labels) + joined


def no_labels_finding(count: int, first: str) -> Finding:
    message = f"The list of labels is empty in {counted(count, 'row')} "
    message += f"(first: {first}), which is read as multi-label data where no label applies."
    return Finding("no_labels", f"{message} If those rows are not labelled yet, remove them.")


def _groups_by(labels: list[_L], key: Callable[[_L], str]) -> list[list[_L]]:
    """The groups of two or more labels that have the same key."""
    groups = defaultdict(list)
    for label in labels:
        groups[key(label)].append(label)
    return [group for group in groups.values() if len(group) > 1]


def _look_alikes(labels: list[Label], case_remedy: str) -> list[Finding]:
    findings = []
    if cased := _groups_by([label for label in labels if isinstance(label, str)], str.casefold):
        message = f"Some labels differ only in letter case, and are kept apart: {_examples(cased)}."
        findings.append(Finding("label_case", f"{message} If they mean the same, {case_remedy}."))
    if alike := [
        group for group in _groups_by(labels, _appearance) if len({repr(one).casefold() for one in group}) > 1
    ]:
        message = f"Some labels look the same but are spelled differently, and are kept apart: {_examples(alike)}."
        findings.append(Finding("similar_labels", f"{message} If they mean the same, use one spelling."))
    return findings


def _appearance(label: Label) -> str:
    """A label apart from full-width forms and a full stop at its end."""
    return label_key(unicodedata.normalize("NFKC", str(label)).rstrip(".。") or label)


def _examples(groups: list[list[_L]]) -> str:
    shown = "; ".join(" and ".join(listed([label]) for label in group[:4]) for group in groups[:5])
    return f"{shown}; and {len(groups) - 5:,} more" if len(groups) > 5 else shown


def _missing_words(labels: list[Label]) -> list[Finding]:
    if words := [label for label in labels if str(label).lower() in _MISSING_WORDS]:
        message = f"{listed(words)} is read as a class like any other. If it marks a missing label, remove those rows."
        return [Finding("label_like_missing", message)]
    return []


def _joined_labels(labels: list[Label], remedy: str) -> list[Finding]:
    """Suggest a separator if some labels are made up of others."""
    words = {label for label in labels if isinstance(label, str)}
    for separator in _SEPARATORS:
        joined = {
            label: {part.strip() for part in label.split(separator)} for label in sorted(words) if separator in label
        }
        parts = Counter(chain.from_iterable(joined.values()))
        # "very good" beside "good" is no pair, but "a,b" beside "a,c" and "b" is.
        familiar = words if separator == " " else words | {part for part, count in parts.items() if count > 1}
        composite = [label for label, own in joined.items() if own <= familiar or (separator != " " and own & words)]
        if len(composite) * 2 > len(joined):
            message = f"Labels such as {listed(composite[:2])} are each read as one class."
            return [Finding("joined_labels", f"{message} If they are lists, {remedy.format(separator)}")]
    return []
