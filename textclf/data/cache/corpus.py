"""`CachedCorpus`: the `Dataset` whose rows stay in the cache until they are asked for."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, get_args

import numpy as np

from textclf.data.arguments import Label, Labels
from textclf.data.cache.entries import Entry
from textclf.data.checks import Fault
from textclf.data.examples import Examples, label_numbers
from textclf.data.label_matrix import LabelEncoder, LabelMatrix
from textclf.data.row_facts import RowFacts, chunks
from textclf.data.rows import REPRESENTATIVE, Rows
from textclf.findings import Finding
from textclf.readers import Corpus, Text
from textclf.readers.columns.dates import ORDERS, dates_in, settled_order
from textclf.readers.corpus import Origin, Skipped, Source
from textclf.readers.labels.names import LabelNames, suggest_label_names
from textclf.readers.labels.normalize import final_label_names, no_labels_finding, require_labelled_rows
from textclf.readers.options import Request

_PART_ROWS, _PART_BYTES = 16_384, 4 * 2**20


def time_column(order: str) -> str:
    """The entry has the dates in each order of day and month, since only all the rows together show which is meant."""
    return f"times_{order.replace(' ', '_')}"


@dataclass(frozen=True)
class CachedCorpus:
    entry: Entry
    # All that a corpus has besides its rows.
    about: Corpus
    # The labels, and for each label of the files, its place among them.
    names: list[Label]
    numbers: np.ndarray
    # With a time column: which of the `ORDERS` its dates are in.
    date_order: int | None = None

    @classmethod
    def open(
        cls, entry: Entry, paths: list[Path], request: Request, label_names: LabelNames | None, merge_case: bool | None
    ) -> "CachedCorpus":
        facts, seen = entry.facts, entry.facts["seen"]
        source = ", ".join(map(str, paths)) if len(paths) < 4 else f"{paths[0]} and {len(paths) - 1:,} more files"
        about = Corpus([], None, source, " + ".join(seen["format"]), " + ".join(seen["encoding"]) or None)
        about.multi_label, about.layout = facts["listed"], facts["layout"].copy()
        about.choice, about.skipped = "; then ".join(seen["choice"]), [Skipped(**skip) for skip in facts["skipped"]]
        about.warnings = [Finding(**item) for item in facts["warnings"]]
        if facts["labels"] is None:
            return cls(entry, about, [], np.zeros(0, np.int64))
        require_labelled_rows(source, facts["rows"])
        about.labels = []
        renamed = final_label_names(about, Counter(dict(facts["labels"])), request, label_names, merge_case)
        places = {name: place for place, name in enumerate(dict.fromkeys(renamed.values()))}
        if "label_names" not in about.layout:
            about.warnings += suggest_label_names(paths[0], list(places))
        corpus = cls(entry, about, list(places), np.array([places[name] for name in renamed.values()], np.int64))
        if request.time_column is not None:
            order, findings = settled_order(corpus._readings(), corpus.place)
            corpus, about.warnings = replace(corpus, date_order=order), [*about.warnings, *findings]
        starts, unlabelled = entry["label_starts"], Fault()
        for rows in chunks(len(corpus)):
            unlabelled.add(rows[starts[rows] == starts[rows + 1]])
        if about.multi_label:
            about.layout["multi_label"] = True
        if unlabelled.count and not request.empty_lists:
            about.warnings.append(no_labels_finding(unlabelled.count, corpus.place(unlabelled.first[0])))
        return corpus

    def __len__(self) -> int:
        return self.entry.facts["rows"]

    @property
    def skipped_count(self) -> int:
        return self.entry.facts["skip_count"]

    @property
    def is_representative(self) -> bool:
        sources = [get_args(Source)[number] for number in np.unique(self.entry["sources"])]
        return set(sources) <= set(REPRESENTATIVE)

    def times(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.date_order is None else dates_in(self.date_order, [own[rows] for own in self._readings()])

    def _readings(self) -> list[np.ndarray]:
        return [self.entry[time_column(order)].view("datetime64[s]") for order in ORDERS]

    @property
    def content_digest(self) -> str:
        """The same for the same rows, however the files are named. A run's checkpoint stores it."""
        return self.entry.facts["content"]

    def place(self, row: int) -> str:
        return replace(self.about, texts=[""], origins=self._origins(np.array([row]))).place(0)

    def parts(self) -> Iterator[tuple[np.ndarray, Rows]]:
        starts, start = self.entry["text_starts"][:: 1 + self.entry.facts["paired"]], 0
        while start < len(self):
            near = starts[start : start + _PART_ROWS + 1]
            count = max(1, int(np.searchsorted(near, near[0] + _PART_BYTES, side="right")) - 1)
            rows = np.arange(start, start + count)
            yield rows, Rows(self.texts(rows))
            start += count

    def texts(self, rows: np.ndarray) -> list[Text]:
        paired, starts, data = self.entry.facts["paired"], self.entry["text_starts"], self.entry["text"].data
        pieces = (2 * rows[:, None] + [0, 1]).ravel() if paired else rows
        spans = zip(starts[pieces].tolist(), starts[pieces + 1].tolist(), strict=True)
        texts = [str(data[start:end], "utf-8", "surrogatepass") for start, end in spans]
        return list(zip(texts[::2], texts[1::2], strict=True)) if paired else [*texts]

    def take(self, rows: np.ndarray) -> Corpus:
        """These rows in memory. They keep their places in the files."""
        labels: list[Any] | None = None
        if self.about.labels is not None:
            lists = self.label_lists(rows)
            labels = lists if self.about.multi_label else [label for (label,) in lists]
        groups = list(map(str, self.entry["groups"][rows].tolist())) if "groups" in self.entry.columns else None
        sources = [get_args(Source)[number] for number in self.entry["sources"][rows].tolist()]
        texts, origins = self.texts(rows), self._origins(rows)
        times = None if (dates := self.times(rows)) is None else dates.tolist()
        by_row: dict[str, Any] = {"labels": labels, "groups": groups, "times": times, "sources": sources}
        return replace(self.about, texts=texts, origins=origins, **by_row)

    def sample(self, megabytes: float, max_rows: int | None = None, seed: int = 0) -> tuple[np.ndarray, Examples]:
        """Random rows with about this much text, and a row of each label."""
        share = megabytes * 2**20 / max(1, self.entry.columns["text"][1])
        count = min(len(self), max_rows or len(self), max(1000, int(share * len(self))))
        rows = np.sort(np.random.default_rng(seed).choice(len(self), count, replace=False))
        if self.about.labels is not None:
            rows = self._with_every_label(rows)
        return rows, Examples.from_corpus(self.take(rows))

    def _with_every_label(self, rows: np.ndarray) -> np.ndarray:
        labels = self._labels()
        missing = labels.subset(rows).counts() == 0
        for some in chunks(len(self)) if missing.any() else ():
            truth = labels.subset(some)
            found, first = np.unique(truth.labels, return_index=True)
            rows = np.union1d(rows, some[truth.rows[first[missing[found]]]])
            missing[found] = False
        return rows

    def encode_labels(self, space: LabelEncoder) -> "CachedLabels":
        if self.about.multi_label:
            space.require_lists_allowed()
        known = space.encode(Labels(self.names, numbers=label_numbers(self.about)))
        return CachedLabels(self.entry["labels"], self.entry["label_starts"], known.labels[self.numbers], known.names)

    def _labels(self) -> "CachedLabels":
        return CachedLabels(self.entry["labels"], self.entry["label_starts"], self.numbers, self.names)

    def label_lists(self, rows: np.ndarray) -> list[list[Label]]:
        return [[self.names[number] for number in row] for row in self._labels().subset(rows).by_row()]

    def facts(self) -> RowFacts:
        entry, counts = self.entry, Counter[Hashable]()
        for number, (_, count) in zip(self.numbers, entry.facts["labels"] or [], strict=True):
            counts[self.names[number]] += count
        label_hashes = None if self.about.labels is None else self._labels().label_hashes
        return RowFacts(entry["keys"], entry["empty"], entry["characters"], label_hashes, counts)

    def _origins(self, rows: np.ndarray) -> list[tuple[int, Origin]]:
        runs, lines = self.entry.facts["origins"], self.entry["lines"][rows].tolist()
        bounds = [*np.searchsorted(rows, [run["start"] for run in runs]).tolist(), len(rows)]
        spans = zip(runs, pairwise(bounds), strict=True)
        return [(start, Origin(lines=lines[start:end], **run["origin"])) for run, (start, end) in spans if end > start]


@dataclass(frozen=True)
class CachedLabels:
    _labels: np.ndarray
    _starts: np.ndarray
    _numbers: np.ndarray
    names: list[Label]

    def subset(self, rows: np.ndarray) -> LabelMatrix:
        """The labels of these rows, which may be in any order."""
        starts, width = self._starts[rows], len(self.names)
        counts = self._starts[rows + 1] - starts
        owners = np.repeat(np.arange(len(rows)), counts)
        labels = self._numbers[self._labels[np.arange(len(owners)) + (starts - np.cumsum(counts) + counts)[owners]]]
        if counts.max(initial=0) > 1:
            owners, labels = np.divmod(np.unique(owners * width + labels), width)
        return LabelMatrix(owners, labels, len(rows), self.names)

    def label_hashes(self, rows: np.ndarray) -> np.ndarray:
        """A number for each row, which is the same for the same set of labels."""
        truth, sums = self.subset(rows), np.zeros(len(rows), np.uint64)
        label_values = np.random.default_rng(0).integers(2**64, size=len(self.names), dtype=np.uint64)
        np.add.at(sums, truth.rows, label_values[truth.labels])
        return sums
