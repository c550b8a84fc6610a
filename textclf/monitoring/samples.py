"""Keeps a bounded random sample of each period's rows, with the model's scores, while the texts stream by."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from textclf.data.row_facts import text_keys
from textclf.errors import InputError, option
from textclf.model.scorer import Part
from textclf.readers import text_part
from textclf.text.novelty import CHARACTERS_READ

MOST_PERIODS = 2000
# For one period, and for all together.
_MOST_ROWS, _ROWS_IN_ALL, _SCORES_IN_ALL, _FEWEST_ROWS = 20_000, 300_000, 2**23, 50
_EXAMPLES = 5


class Key(NamedTuple):
    """Either is empty if the texts are not split by it."""

    group: str
    time: str


class Sample(NamedTuple):
    """Each array has an entry for each row. The rows with the lowest `lots` are a random sample."""

    lots: np.ndarray
    probabilities: np.ndarray
    chosen: np.ndarray
    novelty: np.ndarray
    misspelt: np.ndarray
    doubt: np.ndarray
    # The chosen label's score before any doubt evened it out.
    undoubted: np.ndarray
    # The start of each text, and the `text_key` of the whole.
    texts: np.ndarray
    keys: np.ndarray

    @classmethod
    def of(cls, part: Part, random: np.random.Generator) -> Self:
        probabilities = part.scores.probabilities
        novelty, misspelt, doubt = (part.scores.signal(name) for name in ("novelty", "misspelt", "doubt"))
        texts = np.array([text_part(text)[:CHARACTERS_READ] for text in part.rows.texts], object)
        chosen = part.answers.chosen.dense(probabilities.shape[1], bool)
        undoubted, decision = probabilities, part.answers.decision
        if decision.fallback_column is None:
            undoubted = (probabilities - doubt[:, None] * decision.undecided(probabilities)) / (1 - doubt[:, None])
        signals = novelty, misspelt, doubt, (undoubted * chosen).sum(axis=1)
        lots, keys = random.random(len(texts)), text_keys(part.rows.texts)
        return cls(lots, probabilities.astype(np.float32), chosen, *signals, texts, keys)

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample._make(array[rows] for array in self)


@dataclass
class Tally:
    """All that is kept of one period."""

    # For each class, the texts that the model gave it.
    counted: np.ndarray
    rows: int = 0
    parts: list[Sample] = field(default_factory=list)
    # The first texts of each class, since a rare one may have none in the sample.
    examples: dict[int, list[str]] = field(default_factory=dict)

    def add(self, sample: Sample) -> None:
        for label in np.flatnonzero(sample.chosen.any(axis=0) & (self.counted < _EXAMPLES)).tolist():
            texts = [*self.examples.get(label, ()), *sample.texts[sample.chosen[:, label]][:_EXAMPLES]]
            self.examples[label] = texts[:_EXAMPLES]
        self.rows, self.counted = self.rows + len(sample.lots), self.counted + sample.chosen.sum(axis=0)
        self.parts.append(sample)

    def sample(self, most: int = _MOST_ROWS) -> Sample:
        """In random order. Any more rows are forgotten."""
        whole = Sample._make(map(np.concatenate, zip(*self.parts, strict=True)))
        self.parts = [whole.take(np.argsort(whole.lots)[:most])]
        return self.parts[0]


class Tallies:
    def __init__(self, label_count: int) -> None:
        self.by_key: dict[Key, Tally] = {}
        self.overall = Tally(np.zeros(label_count, int))
        self._label_count, self._random = label_count, np.random.default_rng(0)
        self._room, self._added = min(_ROWS_IN_ALL, _SCORES_IN_ALL // label_count), 0

    def add(self, part: Part, keys: list[Key]) -> None:
        sample, numbers = Sample.of(part, self._random), dict[Key, int]()
        owners = np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)
        by_owner = np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners))[:-1])
        for key, rows in zip(numbers, by_owner, strict=False):
            self.by_key.setdefault(key, Tally(np.zeros(self._label_count, int))).add(sample.take(rows))
            if len(self.by_key) > MOST_PERIODS:
                raise InputError(
                    f"The texts fall into over {MOST_PERIODS:,} periods and groups. Give {option('every')} a longer "
                    f"period, or {option('by')} a column with fewer values."
                )
        self.overall.add(sample)
        self._added += len(keys)
        if self._added > self._room // 2:
            self.thin()

    def thin(self) -> None:
        """The limit only ever falls, so what a period keeps is a random sample of all its rows."""
        most = min(_MOST_ROWS, max(_FEWEST_ROWS, self._room // max(1, len(self.by_key))))
        for tally in self.by_key.values():
            tally.sample(most)
        self.overall.sample(min(_MOST_ROWS, self._room))
        self._added = 0
