"""Tells labels from pieces of a file's syntax that were taken for labels."""

import re
from collections import Counter
from collections.abc import Hashable

_BARE_WORDS = re.compile(r"[^\s\[\](){}<>=;,\"`\\]+( [^\s\[\](){}<>=;,\"`\\]+){0,5}")
_MARKUP = re.compile(r"""</?\w[^<>]*>|^</?[a-z]+$|[{}]|["']:|\)[;,]$|^(#+|//|/\*|---|```|=|:=)$|\w=$""")
_MIN_SHARE_OF_ROWS = 0.2


def is_bare_words(label: str) -> bool:
    """Whether it is a few words without brackets, quotes or operators."""
    return _BARE_WORDS.fullmatch(label.strip()) is not None


def is_markup(label: str) -> bool:
    # An emoticon or "a)" has a lone bracket too.
    unbalanced = len(label) > 3 and any(label.count(left) != label.count(right) for left, right in ("()", "[]"))
    return unbalanced or _MARKUP.search(label) is not None


def markup_labels(counts: Counter[Hashable]) -> list[str]:
    """The labels that look like syntax, commonest first, if a good part of the rows have one."""
    labels = [label for label, _ in counts.most_common() if isinstance(label, str)]
    # A dash is a label beside a plus, and a list's bullet beside keys.
    in_a_list = "-" in counts and any(label.endswith(":") for label in labels)
    found = [label for label in labels if is_markup(label) or (in_a_list and label.endswith(("-", ":")))]
    return found if sum(counts[label] for label in found) >= _MIN_SHARE_OF_ROWS * counts.total() else []
