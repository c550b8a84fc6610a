"""Weighs each part of a text by how much its removal takes from the predicted label."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from textclf.data.rows import NO_INFORMATION, Rows
from textclf.model.records import ColumnWeight, Span
from textclf.readers import Text, text_part
from textclf.text import rules

# Each span costs one prediction, so a longer text has several words in a span.
MAX_SPANS = 64
_TEXTS_PER_CALL = 32
_LETTER = re.compile(rules.SPACED_LETTER)


def explain(log_odds: Callable[[Rows], np.ndarray], rows: Rows, labels: Sequence[int], limit: int) -> list[list[Span]]:
    """For each text, its spans within the first `limit` characters, weighted for the class with the given number.

    A weight is the fall in that label's log-odds, which unlike its score still moves when the model is nearly sure.
    """
    found: list[list[Span]] = []
    for first in range(0, len(rows), _TEXTS_PER_CALL):
        some = [(text, _spans(text_part(text)[:limit])) for text in rows.texts[first : first + _TEXTS_PER_CALL]]
        variants = [_without(text, start, end, limit) for text, spans in some for start, end in [(0, 0), *spans]]
        counts = [len(spans) + 1 for _, spans in some]
        copies = rows.take(first + np.repeat(np.arange(len(some)), counts))
        scores = np.split(log_odds(replace(copies, texts=variants)), np.cumsum(counts)[:-1])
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
    log_odds: Callable[[Rows], np.ndarray], rows: Rows, labels: Sequence[int], names: list[str]
) -> list[list[ColumnWeight]]:
    """For each row, what its value in each of these columns adds, against one that says nothing."""
    cells = np.arange(len(rows)), np.array(labels)
    whole, found = log_odds(rows)[cells], [list[ColumnWeight]() for _ in labels]
    for name in names:
        blanked = replace(rows, columns={**rows.columns, name: [NO_INFORMATION] * len(rows)})
        weights = (whole - log_odds(blanked)[cells]).round(4).tolist()
        for own, value, weight in zip(found, rows.columns[name], weights, strict=True):
            own.append({"column": name, "value": value, "weight": weight})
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
    return rest if isinstance(text, str) else (rest, text[1])
