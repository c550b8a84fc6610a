"""Summarises a corpus for `textclf inspect`."""

import re
from collections import Counter
from collections.abc import Hashable
from typing import Any, NotRequired, TypedDict

import numpy as np

from textclf.data.arguments import Label
from textclf.data.checks import check_overlap, count_overlap, describe_faults, find_conflicts_between, find_faults
from textclf.data.dataset import Dataset
from textclf.data.row_facts import chunks
from textclf.errors import option
from textclf.findings import Finding, FindingRecord
from textclf.readers import Corpus, Text, label_key
from textclf.readers.corpus import Column, FeatureColumn
from textclf.readers.table import counted

_PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p95": 95, "p99": 99, "max": 100}
_RATING_NAME = re.compile(r"(?i)rating|stars?|score|grade|priority|severity|评分|星级")


class Overlap(TypedDict):
    against: str
    rows: int
    against_rows: int
    against_total: int
    # The texts that the two files label differently.
    conflicts: int


class LabelError(TypedDict):
    line: int
    label: Label | list[Label]
    suggested: Label | list[Label]
    # The probability that the given label is wrong.
    score: float
    text: Text
    place: str


class DataSummary(TypedDict):
    """The keys of `inspect --json`."""

    data: str
    rows: int
    format: str
    encoding: str | None
    read_as: str
    text_columns: list[Column]
    pair_column: Column | None
    label_columns: list[Column]
    feature_columns: list[FeatureColumn]
    parent_columns: list[Column]
    multi_label: bool
    labels: dict[str, int]
    length: dict[str, int]
    empty_texts: int
    duplicates: int
    conflicting_labels: int
    tiny_classes: list[str]
    overlap: Overlap | None
    skipped_rows: int
    skipped: list[dict[str, Any]]
    warnings: list[FindingRecord]
    label_errors: NotRequired[list[LabelError]]


def summarize(data: Dataset, against: Dataset | None = None) -> DataSummary:
    """What was detected, what the data holds and what to fix, as plain data."""
    corpus, facts = data.about, data.facts()
    keys, faults = facts.keys, find_faults(facts)
    findings = [*corpus.warnings, *_label_findings(corpus, len(keys), len(faults.label_counts))]
    findings += [] if corpus.multi_label else _rating_findings(corpus, list(faults.label_counts))
    findings += describe_faults(faults, data.place)
    overlap: Overlap | None = None
    conflict_count = faults.conflicts.count
    if against is not None:
        other_keys = against.facts().keys
        overlap = {
            "against": against.about.source,
            "rows": count_overlap(keys, other_keys),
            "against_rows": count_overlap(other_keys, keys),
            "against_total": len(other_keys),
            "conflicts": 0,
        }
        if corpus.labels is not None and against.about.labels is not None:
            between, further = find_conflicts_between(data, against)
            overlap["conflicts"], conflict_count = between.count, conflict_count + further
            if between.count:
                there, here = between.first
                message = f"The two files give different labels to {counted(between.count, 'text')} "
                message += f"(first: {data.place(here)} and {against.place(there)}). Give each text one answer."
                findings.append(Finding("conflicting_labels", message))
        findings += check_overlap(keys, other_keys, corpus.source, against.about.source)
    return {
        "data": corpus.source,
        "rows": len(keys),
        "format": corpus.format,
        "encoding": corpus.encoding,
        "read_as": corpus.choice,
        "text_columns": corpus.layout.get("text_columns", []),
        "pair_column": corpus.layout.get("pair_column"),
        "label_columns": corpus.layout.get("label_columns", []),
        "feature_columns": corpus.layout.get("feature_columns", []),
        "parent_columns": corpus.layout.get("parent_columns", []),
        "multi_label": corpus.multi_label,
        "labels": {str(label): count for label, count in faults.label_counts.most_common()},
        "length": _percentiles(facts.characters),
        "empty_texts": faults.empty.count,
        "duplicates": faults.repeats.count,
        "conflicting_labels": conflict_count,
        "tiny_classes": [str(label) for label in faults.tiny_classes],
        "overlap": overlap,
        "skipped_rows": data.skipped_count,
        "skipped": [skip.to_dict() for skip in corpus.skipped],
        "warnings": [finding.to_dict() for finding in findings],
    }


def _percentiles(lengths: np.ndarray) -> dict[str, int]:
    counts: Counter[int] = Counter()
    for rows in chunks(len(lengths)):
        counts.update(dict(zip(*np.unique(lengths[rows], return_counts=True), strict=True)))
    values, weights = np.array(sorted(counts.items())).T
    found = np.percentile(values, list(_PERCENTILES.values()), method="inverted_cdf", weights=weights)
    return dict(zip(_PERCENTILES, map(int, found), strict=True))


def _label_findings(corpus: Corpus, rows: int, distinct: int) -> list[Finding]:
    """What `train` would refuse."""
    remedy = f"If the labels are in another column, name it with {option('label_column')}."
    if corpus.labels is None:
        message = (
            f"No labels were found, so the data suits `predict` but not `train`. {remedy} If they follow an unusual "
            f"character, give it as {option('separator')}, and if they are in another file, give that as "
            f"{option('labels_from')}."
        )
        return [Finding("unlabelled", message)]
    if distinct == 1 and not corpus.multi_label:
        return [Finding("one_class", f"Every row has the same label, and training needs two or more. {remedy}")]
    if rows >= 20 and distinct > 0.9 * rows and not corpus.multi_label:
        return [Finding("unique_labels", f"Nearly every row has a label of its own, as ids do. {remedy}")]
    return []


def _rating_findings(corpus: Corpus, labels: list[Hashable]) -> list[Finding]:
    """Whole numbers without gaps. From 0 they usually just number the classes, so then the column's name must tell."""
    keys = list(map(label_key, labels))
    if not 3 <= len(keys) <= 11 or not all(re.fullmatch("-?[0-9]{1,2}", key) for key in keys):
        return []
    low, high = min(map(int, keys)), max(map(int, keys))
    is_named = any(_RATING_NAME.search(str(name)) for name in corpus.layout.get("label_columns", ()))
    if high - low + 1 != len(keys) or not (is_named or (low, high) in ((1, 5), (1, 10), (-1, 1), (-2, 2))):
        return []
    message = f"The labels run from {low} to {high}, as ratings do."
    return [Finding("labels_like_ratings", f"{message} If they are a scale, train with {option('ordered', True)}.")]
