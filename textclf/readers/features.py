"""A text with the values of its row's feature columns.

It is still a string, or a pair of them, so all code that needs only the text passes it on unchanged.
"""

from collections.abc import Mapping

from textclf.readers.corpus import Column, Text

#: A number, a category, or None if the cell is empty.
Value = float | str | None


class _TextInRow(str):
    features: Mapping[str, Value]


class _PairInRow(tuple[str, str]):
    features: Mapping[str, Value]


def with_features(text: Text, features: Mapping[str, Value] | None) -> Text:
    if features is None:
        return text
    row = _TextInRow(text) if isinstance(text, str) else _PairInRow(text)
    row.features = features
    return row


def features_of(text: Text) -> Mapping[str, Value] | None:
    """The values by `column_name`, or None for a text alone."""
    return getattr(text, "features", None)


def column_name(column: Column) -> str:
    """A column that has only a position is named as `predict --out` names it."""
    return column if isinstance(column, str) else f"column_{column}"
