"""Weighs each part of a text by how much its removal takes from the predicted label."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np

from textclf.readers import Text, text_part
from textclf.readers.features import features_of, with_features
from textclf.runtime.column_model import NO_INFORMATION
from textclf.runtime.records import ColumnWeight, Span
from textclf.text import rules

# Each span costs one prediction, so a longer text has several words in a span.
MAX_SPANS = 64
_TEXTS_PER_CALL = 32
_LETTER = re.compile(rules.SPACED_LETTER)


def explain(
    log_odds: Callable[[list[Text]], np.ndarray], texts: Sequence[Text], labels: Sequence[int], limit: int
) -> list[list[Span]]:
    """For each text, its spans within the first `limit` characters, weighted for the class with the given number.

    A weight is the fall in that label's log-odds, which unlike its score still moves when the model is nearly sure.
    """
    found: list[list[Span]] = []
    for first in range(0, len(texts), _TEXTS_PER_CALL):
        some = [(text, _spans(text_part(text)[:limit])) for text in texts[first : first + _TEXTS_PER_CALL]]
        variants = [_without(text, start, end, limit) for text, spans in some for start, end in [(0, 0), *spans]]
        scores = np.split(log_odds(variants), np.cumsum([len(spans) + 1 for _, spans in some])[:-1])
        for (text, spans), own, label in zip(some, scores, labels[first:], strict=False):
            weights = (own[0, label] - own[1:, label]).round(4).tolist()
            found.append(
                [
                    {"start": start, "end": end, "text": text_part(text)[start:end], "weight": weight}
                    for (start, end), weight in zip(spans, weights, strict=True)
                ]
            )
    return found


def explain_columns(
    log_odds: Callable[[list[Text]], np.ndarray], texts: Sequence[Text], labels: Sequence[int], names: list[str]
) -> list[list[ColumnWeight]]:
    """For each text, what its value in each of these columns adds, against one that says nothing."""
    rows, cells = [features_of(text) or {} for text in texts], (np.arange(len(texts)), np.array(labels))
    whole, found = log_odds(list(texts))[cells], [list[ColumnWeight]() for _ in texts]
    for name in names:
        variants = [with_features(text, {**row, name: NO_INFORMATION}) for text, row in zip(texts, rows, strict=True)]
        for own, row, weight in zip(found, rows, (whole - log_odds(variants)[cells]).round(4).tolist(), strict=True):
            own.append({"column": name, "value": row[name], "weight": weight})
    return found


def pieces(text: str, spans: Sequence[Span]) -> list[tuple[str, float]]:
    """The text up to its last span, in order, each piece with a strength from -1 to 1 for showing it."""
    # A text in which nothing matters much should not look as if something did.
    scale = max([1.0, *(abs(span["weight"]) for span in spans)])
    found, position = [], 0
    for span in spans:
        found += [(text[position : span["start"]], 0.0), (span["text"], span["weight"] / scale)]
        position = span["end"]
    return [piece for piece in found if piece[0]]


def _spans(text: str) -> list[tuple[int, int]]:
    units = [match.span() for match in rules.UNIT.finditer(text)]
    size = max(1, math.ceil(len(units) / MAX_SPANS))
    return [(units[first][0], units[min(first + size, len(units)) - 1][1]) for first in range(0, len(units), size)]


def _without(text: Text, start: int, end: int, limit: int) -> Text:
    whole = text_part(text)[:limit]
    # Without the space, taking the hyphen out of "well-made" would leave a new word.
    gap = " " * bool(end and start and _LETTER.match(whole[start - 1]) and _LETTER.match(whole[end:]))
    rest = whole[:start] + gap + whole[end:]
    return with_features(rest if isinstance(text, str) else (rest, text[1]), features_of(text))
