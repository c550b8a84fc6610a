"""`Discovery`: what `textclf discover` finds. Its keys are part of the public interface."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from textclf.findings import Finding
from textclf.readers.table import shorten

_TEXTS_IN_A_DESCRIPTION, _CHARACTERS_OF_EACH = 2, 120


@dataclass(frozen=True)
class Category:
    name: str
    rows: int
    keywords: list[str]
    # Its most typical texts.
    examples: list[str]
    # For a label that was given: its descriptions, which may be none.
    given: list[str] | None = None

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    @property
    def descriptions(self) -> list[str]:
        """A label that was given keeps its own. Each is one line."""
        if self.given is not None:
            return [" ".join(text.split()) for text in self.given]
        texts = [shorten(" ".join(text.split()), _CHARACTERS_OF_EACH) for text in self.examples]
        quoted = " / ".join(texts[:_TEXTS_IN_A_DESCRIPTION]).replace('"', "'")
        return [": ".join(filter(None, [", ".join(self.keywords[:5]), quoted]))]


@dataclass(frozen=True)
class Overlap:
    """Two categories that are nearly the same: this `share` of the first one's nearest texts are in the second."""

    first: str
    second: str
    share: float


@dataclass(frozen=True)
class TextMap:
    """Some of the texts, each with a place from 0 to 1 in a plane and the number of its category."""

    texts: list[str]
    places: np.ndarray
    categories: np.ndarray


@dataclass(frozen=True)
class Discovery:
    # Any that were given, in their order, and then the new ones from the largest down.
    labels: list[Category]
    # For each text the name of its category, or None if it is blank.
    text_labels: list[str | None] = field(repr=False)
    overlaps: list[Overlap]
    encoder: str
    warnings: list[Finding]
    map: TextMap = field(repr=False)

    @property
    def descriptions(self) -> dict[str, list[str]]:
        """For `label_descriptions`."""
        return {category.name: category.descriptions for category in self.labels}

    def to_dict(self) -> dict[str, Any]:
        labels = [{**vars(category), "given": category.given is not None} for category in self.labels]
        overlaps = list(map(asdict, self.overlaps))
        return {
            "labels": labels,
            "overlaps": overlaps,
            "encoder": self.encoder,
            "warnings": list(map(asdict, self.warnings)),
        }
