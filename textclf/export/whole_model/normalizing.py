"""The steps of `text/normalizer.py`, with Unicode's normal forms, from tables that Python fills."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial, singledispatch

import numpy as np

from textclf.export.tracing.array import Array, arange, segment_sum, take, unique
from textclf.export.whole_model.characters import END, Texts
from textclf.export.whole_model.segments import counts_before, expanded, find, looked_up, places_in_runs, shifted
from textclf.text.normalizer import Step
from textclf.text.variants import Replace

# No later code point has a case, a decomposition or a combining class.
_LAST_WITH_FORMS = 0x2FFFF
# A character decomposes into a base and at most this many others.
_MOST_COMPOSED = 3
_PATTERN_PART = re.compile(r"\[[^\]]+\]|[^+]")


def normalized(texts: Texts, steps: Iterable[Step]) -> Texts:
    return normalized_by(texts.points.operators, texts, steps)


@singledispatch
def normalized_by(operators: object, texts: Texts, steps: Iterable[Step]) -> Texts:
    """A kind of graph that has operators for strings registers a shorter way."""
    for step in steps:
        if isinstance(step, Replace):
            for pattern in step.pattern.split("|"):
                texts = _replaced(texts, pattern, step.text)
        elif isinstance(step, dict):
            texts = translated(texts, step)
        elif step == "Lowercase":
            texts = translated(texts, changes_by(str.lower))
        else:
            texts = _in_canonical_order(translated(texts, _decompositions("NFKD" if "K" in step else "NFD")))
            texts = _composed(texts) if step.endswith("C") else texts
    return texts


def translated(texts: Texts, table: Mapping[str, str]) -> Texts:
    """`str.translate`."""
    if all(len(new) == 1 for new in table.values()):
        return Texts(looked_up({ord(old): ord(new) for old, new in table.items()}, texts.points, texts.points))
    old, new = zip(*sorted(table.items()), strict=True)
    is_found, entries = find(np.array(list(map(ord, old))), texts.points)
    bounds = np.cumsum([0, *map(len, new)])
    return _spliced(texts, is_found, "".join(new), take(bounds, entries), take(np.diff(bounds), entries))


@cache
def changes_by(function: Callable[[str], str]) -> dict[str, str]:
    """Each character that the function changes, and what it makes of it."""
    return {old: new for old in map(chr, range(_LAST_WITH_FORMS + 1)) if (new := function(old)) != old}


def _spliced(texts: Texts, is_replaced: Array, source: str, starts: Array, lengths: Array) -> Texts:
    """Some points each give way to a part of `source`."""
    owners, places = expanded(np.where(is_replaced, lengths, 1))
    new = take(np.array([*map(ord, source), END]), np.where(is_replaced, starts, 0)[owners] + places)
    return Texts(np.where(is_replaced[owners], new, texts.points[owners]))


def _replaced(texts: Texts, pattern: str, text: str) -> Texts:
    """The pattern is a row of characters or classes, of which the last may have a plus."""
    parts = [texts.match(part) for part in _PATTERN_PART.findall(pattern)]
    if len(parts) == 1 and len(text) <= 1:
        return Texts(np.where(parts[0], ord(text), texts.points)) if text else texts.only(~parts[0])
    starts = parts[0]
    for offset, part in enumerate(parts[1:], 1):
        starts = starts & shifted(part, offset, False)
    # Where matches overlap, as two spaces do that each word between them shares, every other one counts.
    starts = starts & (counts_before(starts, ~_follows(starts, len(parts))) % 2 == 0)
    is_covered = starts | _follows(starts, len(parts))
    if pattern.endswith("+"):
        is_covered = is_covered | is_covered[arange(starts.length) - places_in_runs(~parts[-1])]
    return _spliced(texts, is_covered, text, 0, starts * len(text))


def _follows(starts: Array, length: int) -> Array:
    """Whether each point lies after the start of a match of this length, and within it."""
    counts = np.cumsum(starts)
    return counts - starts > shifted(counts, -length, 0)


def _in_canonical_order(texts: Texts) -> Texts:
    """The marks of one base are sorted by their combining classes, and otherwise keep their order."""
    classes, length = looked_up(_combining_classes(), texts.points, 0), texts.points.length
    keys, _ = unique((np.cumsum(classes == 0) * 256 + classes) * length + arange(length))
    return Texts(texts.points[keys % length])


def _composed(texts: Texts) -> Texts:
    """In each round, a base takes the first character after it that it has a composite with, and that none blocks."""
    points, classes = texts.points, looked_up(_combining_classes(), texts.points, 0)
    for _ in range(_MOST_COMPOSED):
        before = shifted(classes, -1, 0)
        bases = np.maximum(arange(points.length) - places_in_runs(before == 0) - 1, 0)
        composites = looked_up(_compositions(), points[bases] * END + points, 0)
        is_taken = (composites > 0) & ((before == 0) | (before < classes))
        is_taken = is_taken & (counts_before(is_taken, before == 0) == 0)
        changes = segment_sum(is_taken * (composites - points[bases]), bases, points.length)
        points, classes = (points + changes)[~is_taken], classes[~is_taken]
    return Texts(points)


@cache
def _decompositions(form: str) -> dict[str, str]:
    return changes_by(partial(unicodedata.normalize, form))  # type: ignore[arg-type]


@cache
def _combining_classes() -> dict[int, int]:
    return {point: own for point in range(_LAST_WITH_FORMS + 1) if (own := unicodedata.combining(chr(point)))}


@cache
def _compositions() -> dict[int, int]:
    """By the two code points, as one number."""
    return {
        ord(unicodedata.normalize("NFC", parts[:-1])) * END + ord(parts[-1]): ord(whole)
        for whole, parts in _decompositions("NFD").items()
        if unicodedata.is_normalized("NFC", whole)
    }
