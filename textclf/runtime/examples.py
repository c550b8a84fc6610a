"""Labelled texts, checked and in one form whether they came from a file or from Python."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from textclf.readers import Corpus, Text
from textclf.runtime.arguments import Labels, as_groups, as_labels, as_texts, as_weights


@dataclass(frozen=True)
class Examples:
    texts: list[Text]
    labels: Labels
    name: str
    # Says where a row is, for messages.
    place: Callable[[int], str]
    weights: np.ndarray | None = None
    groups: list[str] | None = None

    @classmethod
    def from_corpus(cls, corpus: Corpus) -> "Examples":
        labels = Labels(corpus.labels or [], corpus.multi_label)
        return cls(list(corpus.texts), labels, corpus.source, corpus.place, groups=corpus.groups)

    @classmethod
    def from_python(cls, X: Any, y: Any, weights: Any = None, groups: Any = None, *, prefix: str = "") -> "Examples":
        texts = as_texts(X, f"{prefix}X")
        return cls(
            texts,
            as_labels(y, len(texts), f"{prefix}y"),
            f"the {prefix}data",
            f"{prefix}X[{{}}]".format,
            None if weights is None else as_weights(weights, len(texts)),
            None if groups is None else as_groups(groups, len(texts)),
        )
