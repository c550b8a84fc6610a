"""Gives one spelling to a label that was written in several."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from textclf.errors import option
from textclf.findings import Finding
from textclf.readers.corpus import Corpus
from textclf.readers.labels.keys import spelling_key, visible
from textclf.readers.table import listed

_GROUPS_SHOWN = 5


def chosen_spellings(counts: Counter[Any], known: Iterable[Any], *, merge_case: bool) -> dict[Any, Any]:
    """The spelling that each label gets: that of a `known` label, or else the commonest.

    Known labels stay apart however alike they are. Without `merge_case`, only what no one can see is ignored.
    """
    key = spelling_key if merge_case else visible
    known = [label for label in known if isinstance(label, str)]
    words = [label for label, _ in counts.most_common() if isinstance(label, str)]
    # Of the spellings that look the same, the shortest has the fewest invisible characters.
    by_look = {visible(label): label for label in reversed([*known, *sorted(words, key=len)])}
    by_key = {key(label): by_look[visible(label)] for label in reversed([*known, *words])}
    known_exactly, known_looks = set(known), set(map(visible, known))

    def chosen(label: str) -> str:
        if label in known_exactly:
            return label
        if visible(label) in known_looks:
            return by_look[visible(label)]
        # Excel shows the number 7 as 007, and loses the zeros when it opens a CSV file.
        if merge_case and label.isdecimal() and label.lstrip("0") in known_exactly:
            return label.lstrip("0")
        return by_key[key(label)]

    return {label: chosen(label) if isinstance(label, str) else label for label in counts}


def merge_spellings(corpus: Corpus, counts: Counter[Any], known: Iterable[str]) -> dict[Any, Any]:
    """`chosen_spellings` as the corpus's layout asks. The layout gets the result, and the corpus a notice."""
    known = list(known)
    chosen = chosen_spellings(counts, known, merge_case=corpus.layout.get("merge_label_case", True))
    corpus.layout["label_spellings"] = sorted({*known, *(label for label in chosen.values() if isinstance(label, str))})
    corpus.warnings += merged_findings(chosen)
    return chosen


def merged_findings(chosen: Mapping[Any, Any]) -> list[Finding]:
    if not (merges := describe_merges(chosen)):
        return []
    is_visible = any(visible(str(old)) != visible(str(new)) for old, new in chosen.items())
    remedy = f" If they are different labels, add {option('merge_label_case', False)}." if is_visible else ""
    return [Finding("labels_merged", f"Labels that differ only in spelling are read as one: {merges}.{remedy}")]


def describe_merges(chosen: Mapping[Any, Any]) -> str:
    """Such as "'Spam', 'SPAM' as 'spam'". Empty if no spelling changes."""
    groups = defaultdict(list)
    for old, new in chosen.items():
        if old != new:
            groups[new].append(old)
    shown = "; ".join(f"{listed(old, 3)} as {listed([new])}" for new, old in list(groups.items())[:_GROUPS_SHOWN])
    return f"{shown}; and {len(groups) - _GROUPS_SHOWN:,} more" if len(groups) > _GROUPS_SHOWN else shown
