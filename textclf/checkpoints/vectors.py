"""Reads word vectors from a word2vec, GloVe or fastText text file, and fits any vectors to an embedding's size."""

import gzip
import itertools
import math
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from textclf.errors import SettingsError
from textclf.findings import Finding
from textclf.text import rules

_HEADER = re.compile(rb"\s*(\d+) (\d+)\s*")
_LOW_COVERAGE = 0.5
_ROWS_FOR_COMPONENTS = 30_000
_FORMATS = "Give a word2vec, GloVe or fastText file in text form: on each line a word and its numbers."


@dataclass(frozen=True)
class WordVectors:
    """The file's vectors for the corpus's words, and then for its own first words, which are its commonest."""

    words: list[str]
    table: np.ndarray
    # The share of the corpus's running words that have a vector.
    coverage: float

    @classmethod
    def read(cls, path: Path, texts: Iterable[str], most_others: int, normalize: Callable[[str], str]) -> "WordVectors":
        counts = Counter(word for text in texts for word in rules.UNIT.findall(normalize(text)))
        needed: dict[str, np.ndarray] = {}
        others: dict[str, np.ndarray] = {}
        for line, word, numbers in _entries(path):
            word = normalize(word)
            kept = needed if word in counts else others
            if word not in kept and (kept is needed or (len(others) < most_others and rules.UNIT.fullmatch(word))):
                kept[word] = _vector(path, line, numbers)
        if not needed:
            raise SettingsError(f"{path} has a vector for no word of the texts. Choose vectors for their language.")
        found = needed | others
        return cls(list(found), np.stack(list(found.values())), sum(counts[word] for word in needed) / counts.total())

    def findings(self) -> list[Finding]:
        message = (
            f"Only {self.coverage:.0%} of the words in the texts have a pretrained vector. Check their language. "
            "Chinese and Japanese need vectors for single characters."
        )
        return [Finding("few_vectors", message)] if self.coverage < _LOW_COVERAGE else []


def principal_components(table: np.ndarray, size: int) -> np.ndarray:
    """The vectors, centred, in at most `size` dimensions, with a standard deviation of 1 over all their numbers."""
    sample = table[:: math.ceil(len(table) / _ROWS_FOR_COMPONENTS)].astype(np.float64)
    centre = sample.mean(axis=0) if len(table) > 1 else 0.0
    table = table - np.float32(centre)
    if table.shape[1] > size:
        axes = np.linalg.eigh((sample - centre).T @ (sample - centre))[1][:, : -size - 1 : -1]
        # An axis and its opposite are equally good, and libraries differ in which they give.
        table = table @ (axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(size)])).astype(np.float32)
    return table / (table.std() or 1.0)


def _entries(path: Path) -> Iterator[tuple[int, str, bytes]]:
    """Each line's number, its word, and its numbers."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            first = file.readline(1 << 20).removeprefix(b"\xef\xbb\xbf")
            header = _HEADER.fullmatch(first)
            size, count = int(header[2]) if header else len(first.split()) - 1, 0
            lines = enumerate(file, 2) if header else enumerate(itertools.chain([first], file), 1)
            for number, line in lines:
                if not (line := line.rstrip()):
                    continue
                spaces, count = line.count(b" "), count + 1
                if size < 1 or spaces < size:
                    raise SettingsError(f"{path}, line {number}: this is not a word and {size} numbers. {_FORMATS}")
                # A few of GloVe's words have spaces in them.
                *word, numbers = line.split(b" ", spaces - size + 1)
                yield number, b" ".join(word).decode("utf-8", "replace"), numbers
            if header and count < int(header[1]):
                raise SettingsError(f"{path} has {count:,} of the {int(header[1]):,} words that its first line states. "
                                    "Download it again, or correct that line.")  # fmt: skip
    except (OSError, EOFError, zlib.error) as error:
        raise SettingsError(f"{path} cannot be read ({error}). {_FORMATS}") from None


def _vector(path: Path, line: int, numbers: bytes) -> np.ndarray:
    try:
        vector = np.array(numbers.split(b" "), dtype=np.float32)
    except ValueError:
        raise SettingsError(f"{path}, line {line}: what follows the word is not all numbers. {_FORMATS}") from None
    if not np.isfinite(vector).all():
        raise SettingsError(f"{path}, line {line}: the vector holds NaN or infinity. Remove the line.")
    return vector
