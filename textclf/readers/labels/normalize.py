"""Normalizes a corpus's labels as a whole: names for numbers, spellings, and one label per text or several."""

from collections import Counter
from itertools import chain
from typing import Any, NamedTuple

from textclf.errors import InputError, option
from textclf.findings import Finding
from textclf.readers import options
from textclf.readers.corpus import Corpus
from textclf.readers.labels.keys import Label
from textclf.readers.labels.missing import nan_findings, shows_multi_label, skips_empty_lists, without_unlabelled
from textclf.readers.labels.names import LabelNames, are_numbers, listed_names, names_by_number, number_of
from textclf.readers.labels.spellings import merge_spellings
from textclf.readers.options import Request
from textclf.readers.table import counted, listed

_SEPARATORS = (",", ";", "|", "#", "，", "、", " ")


class JoinedLabels(NamedTuple):
    separator: str
    examples: list[str]
    # Whether several consist wholly of labels that also occur alone.
    are_surely_lists: bool


def labelled_rows(corpus: Corpus, request: Request) -> Corpus:
    """A whole corpus without the rows that turn out to have no label."""
    corpus = without_unlabelled(corpus, nan_words=request.skips_nan_labels, empty_lists=False)
    rows: list[Any] = corpus.labels or []
    if corpus.multi_label and [] in rows:
        label_count, shown = len(set(chain.from_iterable(rows))), shows_multi_label(rows)
        skips = skips_empty_lists(request, label_count, shown_multi_label=shown)
        corpus = without_unlabelled(corpus, nan_words=False, empty_lists=skips)
    require_labelled_rows(corpus.source, len(corpus))
    return corpus


def require_labelled_rows(source: str, count: int) -> None:
    if not count:
        raise InputError(f"{source}: no row has a label. Check the label column.")


def normalize_labels(
    corpus: Corpus, request: Request, label_names: LabelNames | None, merge_case: bool | None
) -> list[Label]:
    """Rewrite `corpus.labels`, note in its layout what was done, and return the distinct labels."""
    labels: list[Any] = corpus.labels or []
    counts = Counter(chain.from_iterable(labels) if corpus.multi_label else labels)
    renamed = final_label_names(corpus, counts, request, label_names, merge_case)
    if corpus.multi_label:
        labels = [list(dict.fromkeys(map(renamed.__getitem__, row))) for row in labels]
        if all(len(row) == 1 for row in labels):
            labels, corpus.multi_label = [row[0] for row in labels], False
        elif [] in labels and not request.empty_lists:
            corpus.warnings.append(no_labels_finding(labels.count([]), corpus.place(labels.index([]))))
    elif any(old is not new and old != new for old, new in renamed.items()):
        labels = list(map(renamed.__getitem__, labels))
    corpus.labels = labels
    if corpus.multi_label:
        corpus.layout["multi_label"] = True
    return list(dict.fromkeys(renamed.values()))


def require_few_labels(source: str, count: int) -> None:
    if count > options.MAX_LABELS:
        raise InputError(
            f"{source}: it has {count:,} different labels; the limit is {options.MAX_LABELS:,}. "
            f"They look like ids or texts: choose another column with {option('label_column')}."
        )


def final_label_names(
    corpus: Corpus, counts: Counter[Label], request: Request, label_names: LabelNames | None, merge_case: bool | None
) -> dict[Label, Label]:
    """Map each label in `counts` to its final name. This adds to the corpus's layout and warnings."""
    require_few_labels(corpus.source, len(counts))
    renamed = {label: label for label in counts}
    # Names that the file gave its numbers yield to those of the flag, and to other ones that a model knows them by.
    own, names = corpus.layout.get("label_names", {}), request.earlier.get("label_names") or {}
    by_name: dict[Label, Label] = {name: number for number, name in own.items()}
    numbers = {label: by_name.get(label, label) for label in counts}
    if label_names is not None:
        names = names_by_number(label_names, list(numbers.values()), request)
        if not names:
            corpus.layout["label_order"] = listed_names(label_names)
    elif not by_name.keys().isdisjoint(names.values()):
        names = {}
    already_named = {name for name in names.values() if not are_numbers([name])}
    numbers = {label: number for label, number in numbers.items() if number not in already_named}
    if names and are_numbers(list(numbers.values())):
        renamed |= {label: names.get(number_of(number), label) for label, number in numbers.items()}
        corpus.layout["label_names"] = names
    _note_choices(corpus, request, merge_case)
    named_counts: Counter[Label] = Counter()
    for label, count in counts.items():
        named_counts[renamed[label]] += count
    known = request.earlier.get("label_spellings", [])
    if corpus.layout.get("nan_labels") != "keep":
        remedy = f"If those rows have no label, add {option('nan_labels', 'skip')}."
        corpus.warnings += nan_findings(named_counts, known, remedy)
    spellings = merge_spellings(corpus, named_counts, known)
    if separator := request.label_separator or request.earlier.get("label_separator"):
        corpus.layout["label_separator"] = separator
    elif joined := joined_labels([*spellings.values()]):
        corpus.warnings.append(joined_labels_finding(joined, f"add {option('label_separator', joined.separator)}"))
    return {label: spellings[name] for label, name in renamed.items()}


def _note_choices(corpus: Corpus, request: Request, merge_case: bool | None) -> None:
    """What the user said of the labels, now or for earlier data, holds for later data too."""
    layout, earlier = corpus.layout, request.earlier
    if request.as_released:
        layout["as_released"] = True
    if merge_case is None:
        merge_case = earlier.get("merge_label_case", not request.as_released)
    layout["merge_label_case"] = merge_case
    if nan_labels := "keep" if request.as_released else request.nan_labels or earlier.get("nan_labels"):
        layout["nan_labels"] = nan_labels
    if decimal_mark := request.decimal_mark:
        layout["decimal_mark"] = decimal_mark


def no_labels_finding(count: int, first: str) -> Finding:
    message = f"The list of labels is empty in {counted(count, 'row')} "
    message += f"(first: {first}), which is read as multi-label data where no label applies."
    return Finding("no_labels", f"{message} If those rows are not labelled yet, add {option('empty_lists', 'skip')}.")


def joined_labels(labels: list[Label]) -> JoinedLabels | None:
    """The labels that are made up of others, if there are some."""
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
            are_lists = separator != " " and sum(own <= words for own in joined.values()) >= 2
            return JoinedLabels(separator, composite[:2], are_lists)
    return None


def joined_labels_finding(joined: JoinedLabels, remedy: str) -> Finding:
    message = f"Labels such as {listed(joined.examples)} are each read as one class."
    return Finding("joined_labels", f"{message} If they are lists, {remedy}")
