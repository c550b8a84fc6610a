"""Finds feature columns that give the label away, or that are ids."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from textclf.data.examples import Examples
from textclf.errors import InputError
from textclf.findings import Finding
from textclf.readers.columns.feature_columns import plain_value
from textclf.readers.columns.names import is_identifier
from textclf.readers.corpus import Value, column_name
from textclf.readers.labels.keys import spelling_key
from textclf.readers.labels.spellings import describe_merges

_FEWEST_ROWS = 20
_UNIQUE_SHARE, _LEAKING_AGREEMENT, _SERIAL_AGREEMENT = 0.9, 0.95, 0.8
# Rows that are sorted by a column of fewer values, such as a channel, were just put together from several tables.
_FEWEST_SORTED_NUMBERS, _FEWEST_SORTED_CATEGORIES, _SORTED_CORRELATION = 4, 10, 0.95


def column_findings(data: Examples) -> list[Finding]:
    columns, findings = data.about.layout.get("feature_columns", ()), list[Finding]()
    label_hashes = data.facts().label_hashes if columns else None
    if label_hashes is None or len(data) < _FEWEST_ROWS:
        return []
    labels = label_hashes(np.arange(len(data)))
    for column in columns:
        name, is_number = column_name(column["column"]), column["kind"] == "number"
        values = data.rows.columns[name]
        if (agreement := _agreement(values, labels, is_number)) > _LEAKING_AGREEMENT:
            message = (
                f"The column {name!r} gives the label away: {agreement:.0%} of the rows can be labelled from it "
                "alone. Leave it out, unless it is known before the label is."
            )
            findings.append(Finding("column_gives_label", message))
        if not is_number:
            findings += _merged_categories(name, values)
        if _is_id(name, [value for value in values if value is not None], is_number):
            message = f"Nearly every row has a value of its own in {name!r}, as in an id or a date. Leave it out."
            findings.append(Finding("column_like_id", message))
    return findings


def refuse_unfit_features(data: Examples) -> None:
    """For a table whose columns all became features, since the caller named none."""
    columns = data.about.layout.get("feature_columns", ())
    label_hashes = data.facts().label_hashes if columns else None
    if label_hashes is None:
        return
    for column in columns:
        name, is_number = column_name(column["column"]), column["kind"] == "number"
        if fault := _fault(data, name, label_hashes(np.arange(len(data))), is_number):
            raise InputError(
                f"X has {len(columns) + 1} columns, and {name!r} {fault}, so the validation score would not hold for "
                "new rows. Leave it out of X, or name the feature_columns. To read it as more text, name it in "
                "text_column."
            )


def _fault(data: Examples, name: str, labels: np.ndarray, is_number: bool) -> str | None:
    """Why the column would tell the labels of these rows, and of no others."""
    values = data.rows.columns[name]
    filled = [value for value in values if value is not None]
    if not data.labels.are_lists and list(map(plain_value, values)) == list(map(plain_value, data.labels.values)):
        return "holds the labels"
    if len(filled) < _FEWEST_ROWS:
        return "is an id" if is_identifier(name) and len(set(filled)) == len(values) else None
    if len(set(zip(values, labels.tolist(), strict=True))) == len(set(values)) == len(set(labels.tolist())) > 1:
        return "holds the labels under other names"
    # The rows may have been shuffled or sampled since they were numbered.
    are_serials = is_number and _are_unique(filled) and not (np.array(filled, float) % 1).any()
    if _is_id(name, filled, is_number) or (are_serials and _agreement(values, labels, True) > _SERIAL_AGREEMENT):
        return "has a value of its own in nearly every row, as an id has"
    return "follows the order of the rows" if _follows_order(filled, is_number) else None


def _follows_order(filled: Sequence[Value], is_number: bool) -> bool:
    """Whether numbers rise or fall with the rows, or categories such as dates come in runs."""
    ranks = {value: rank for rank, value in enumerate(sorted(set(filled)) if is_number else dict.fromkeys(filled))}  # type: ignore[type-var]
    if len(ranks) < (_FEWEST_SORTED_NUMBERS if is_number else _FEWEST_SORTED_CATEGORIES):
        return False
    correlation = np.corrcoef([ranks[value] for value in filled], np.arange(len(filled)))[0, 1]
    return bool(abs(correlation) > _SORTED_CORRELATION)


def _merged_categories(name: str, values: Sequence[Value]) -> list[Finding]:
    spellings = [value for value, _ in Counter(values).most_common() if value is not None]
    commonest = {spelling_key(value): value for value in reversed(spellings)}
    merges = describe_merges({value: commonest[spelling_key(value)] for value in spellings})
    message = f"In {name!r}, categories that differ only in spelling are read as one: {merges}."
    return [Finding("categories_merged", message)] if merges else []


def _agreement(values: Sequence[Value], labels: np.ndarray, is_number: bool) -> float:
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


def _are_unique(filled: Sequence[Value]) -> bool:
    return len(set(filled)) >= _UNIQUE_SHARE * len(filled)


def _is_id(name: str, filled: Sequence[Value], is_number: bool) -> bool:
    if len(filled) < _FEWEST_ROWS or not _are_unique(filled):
        return False
    if not is_number:
        return True
    numbers = np.array(filled, float)
    counts_up = (np.diff(numbers) > 0).mean() >= _UNIQUE_SHARE or np.ptp(numbers) < 2 * len(numbers)
    return is_identifier(name) or bool(counts_up and (numbers % 1 == 0).all())
