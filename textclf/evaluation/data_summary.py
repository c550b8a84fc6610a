"""Summarises a corpus for `textclf inspect`."""

from typing import Any

import numpy as np

from textclf.evaluation.data_checks import (
    check_overlap,
    count_overlap,
    describe_faults,
    find_faults,
    text_keys,
)
from textclf.findings import Finding
from textclf.readers import Corpus, text_part

_PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p95": 95, "p99": 99, "max": 100}


def summarize(corpus: Corpus, against: Corpus | None = None) -> dict[str, Any]:
    """What was detected, what the data holds and what to fix, as plain data."""
    keys = text_keys(corpus.texts)
    faults = find_faults(corpus.texts, corpus.labels, keys)
    lengths = np.fromiter(map(len, map(text_part, corpus.texts)), dtype=np.int64)
    percentiles = np.percentile(lengths, list(_PERCENTILES.values()), method="inverted_cdf")
    findings = [*corpus.warnings, *_label_findings(corpus, len(faults.label_counts))]
    findings += describe_faults(faults, corpus.place)
    overlap = None
    if against is not None:
        other_keys = text_keys(against.texts)
        overlap = {
            "against": against.source,
            "rows": count_overlap(keys, other_keys),
            "against_rows": count_overlap(other_keys, keys),
            "against_total": len(against),
        }
        findings += check_overlap(keys, other_keys, corpus.source, against.source)
    return {
        "data": corpus.source,
        "rows": len(corpus),
        "format": corpus.format,
        "encoding": corpus.encoding,
        "read_as": corpus.choice,
        "text_columns": corpus.layout.get("text_columns", []),
        "pair_column": corpus.layout.get("pair_column"),
        "label_columns": corpus.layout.get("label_columns", []),
        "multi_label": corpus.multi_label,
        "labels": {str(label): count for label, count in faults.label_counts.most_common()},
        "length": dict(zip(_PERCENTILES, map(int, percentiles), strict=True)),
        "empty_texts": len(faults.empty),
        "duplicates": len(faults.repeats),
        "conflicting_labels": len(faults.conflicts),
        "tiny_classes": [str(label) for label in faults.tiny_classes],
        "overlap": overlap,
        "skipped": [skip.to_dict() for skip in corpus.skipped],
        "warnings": [finding.to_dict() for finding in findings],
    }


def _label_findings(corpus: Corpus, distinct: int) -> list[Finding]:
    """What `train` would refuse."""
    remedy = "If the labels are in another column, name it with --label-column."
    if corpus.labels is None:
        return [Finding("unlabelled", f"No labels were found, so the data suits `predict` but not `train`. {remedy}")]
    if distinct == 1 and not corpus.multi_label:
        return [Finding("one_class", f"Every row has the same label, and training needs two or more. {remedy}")]
    if len(corpus) >= 20 and distinct > 0.9 * len(corpus) and not corpus.multi_label:
        return [Finding("unique_labels", f"Nearly every row has a label of its own, as ids do. {remedy}")]
    return []
