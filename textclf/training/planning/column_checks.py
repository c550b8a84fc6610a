"""Finds feature columns that give the label away, or that are ids."""

import numpy as np

from textclf.datasets.in_memory import Examples
from textclf.errors import InputError
from textclf.findings import Finding
from textclf.readers.columns.feature_columns import plain_value
from textclf.readers.columns.names import is_identifier
from textclf.readers.features import Value, column_name, features_of

_FEWEST_ROWS = 20
_UNIQUE_SHARE, _LEAKING_AGREEMENT = 0.9, 0.95


def column_findings(data: Examples) -> list[Finding]:
    columns, findings = data.about.layout.get("feature_columns", ()), list[Finding]()
    label_hashes = data.facts().label_hashes if columns else None
    if label_hashes is None or len(data) < _FEWEST_ROWS:
        return []
    labels = label_hashes(np.arange(len(data)))
    for column in columns:
        name, is_number = column_name(column["column"]), column["kind"] == "number"
        values = [(features_of(text) or {})[name] for text in data.texts]
        if (agreement := _agreement(values, labels, is_number)) > _LEAKING_AGREEMENT:
            message = (
                f"The column {name!r} gives the label away: {agreement:.0%} of the rows can be labelled from it "
                "alone. Leave it out, unless it is known before the label is."
            )
            findings.append(Finding("column_gives_label", message))
        if _is_id(name, [value for value in values if value is not None], is_number):
            message = f"Nearly every row has a value of its own in {name!r}, as in an id or a date. Leave it out."
            findings.append(Finding("column_like_id", message))
    return findings


def refuse_labels_among_features(data: Examples) -> None:
    """For a table whose columns all became features, since the caller named none."""
    columns = data.about.layout.get("feature_columns", ())
    if not columns or data.labels is None or data.labels.multi_label:
        return
    labels = list(map(plain_value, data.labels.values))
    for name in (column_name(column["column"]) for column in columns):
        if [plain_value((features_of(text) or {})[name]) for text in data.texts] == labels:
            raise InputError(
                f"X has {len(columns) + 1} columns, and {name!r} holds the labels. Leave it out of X, or name the "
                "feature_columns."
            )


def _agreement(values: list[Value], labels: np.ndarray, is_number: bool) -> float:
    """How much more often than by chance a row has the label of the one whose value is nearest, as a share."""
    keys = np.array([(np.inf if is_number else "") if value is None else value for value in values])
    # Files are often sorted by label, so rows of equal value are shuffled.
    shuffled = np.random.default_rng(0).permutation(len(keys))
    order = shuffled[np.argsort(keys[shuffled], kind="stable")]
    keys, labels = keys[order], labels[order]
    are_compared = keys[1:] == keys[:-1]
    if is_number and are_compared.mean() < 0.5:
        are_compared[:] = True
    chance = np.square(np.bincount(labels) / len(labels)).sum()
    if are_compared.mean() < 0.5 or chance == 1:
        return 0.0
    return float(((labels[1:] == labels[:-1])[are_compared].mean() - chance) / (1 - chance))


def _is_id(name: str, filled: list[Value], is_number: bool) -> bool:
    if len(filled) < _FEWEST_ROWS or len(set(filled)) < _UNIQUE_SHARE * len(filled):
        return False
    if not is_number:
        return True
    numbers = np.array(filled, float)
    counts_up = (np.diff(numbers) > 0).all() or np.ptp(numbers) < 2 * len(numbers)
    return is_identifier(name) or bool(counts_up and (numbers % 1 == 0).all())
