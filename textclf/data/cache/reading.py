"""Reads large files into the cache."""

import hashlib
import json
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Any, get_args

import numpy as np

from textclf.data.cache.corpus import CachedCorpus, time_column
from textclf.data.cache.entries import Columns, cache_folder, cached
from textclf.data.row_facts import row_facts
from textclf.errors import InputError, option
from textclf.findings import Finding
from textclf.readers import Corpus, Layout, Skipped, corpus
from textclf.readers.chunks import PART_BYTES, CannotSplit, read_large, read_whole
from textclf.readers.columns.dates import ORDERS, date_readings
from textclf.readers.columns.own_files import PREDICTED_FROM
from textclf.readers.files import Chunk, Source, blocks_of, check_unpacked_size, unchanged
from textclf.readers.formats.detect import read_table
from textclf.readers.formats.project import is_project_file
from textclf.readers.labels.missing import shows_multi_label, skips_empty_lists, without_unlabelled
from textclf.readers.labels.names import LabelNames
from textclf.readers.labels.normalize import require_few_labels
from textclf.readers.options import Request
from textclf.readers.packing import is_packed
from textclf.readers.read import Readable, paths_of, skip_warnings, to_corpus
from textclf.readers.table import counted

logger = logging.getLogger("textclf")

_USUAL_COMPRESSION = 3
_SKIPS_KEPT = 1000


def read_if_large(
    source: Readable,
    request: Request,
    megabytes: float,
    label_names: LabelNames | None = None,
    merge_case: bool | None = None,
) -> CachedCorpus | None:
    """Read `source` into the cache if it names files that together are larger than `megabytes`. Else None."""
    named = paths_of(source)
    paths = [path for path in named if path and os.access(path, os.R_OK) and path.is_file()]
    size = sum(path.stat().st_size * (_USUAL_COMPRESSION if is_packed(path) else 1) for path in paths)
    if len(paths) < len(named) or request.labels_from or request.uses_other_columns or size <= megabytes * 2**20:
        return None
    if any(map(is_project_file, paths)):
        # People may be labelling it, so its bytes do not say what was read.
        return None
    if len(paths) > 1 and request.labels == "required" and not request.format and _is_read_as_lines(paths[0]):
        # Files such as pos.txt and neg.txt take their labels from their names, so they are read together.
        return None
    if not request.earlier and PREDICTED_FROM.encode() in next(blocks_of(paths[0], PART_BYTES), b""):
        # The file may name features or parents of its own.
        return None
    whole: set[Path] = set()

    def make(columns: Columns) -> dict[str, Any]:
        if not whole:
            for path in paths:
                check_unpacked_size(path)
            logger.info("The data is large, so it is read into the cache, %s. Later commands reuse it.", cache_folder())
        facts = _Writer(columns).write(_parts(paths, request, whole))
        # Before the entry is kept, since its key is the digest of the files as they were.
        require_unchanged()
        return facts

    with unchanged(*paths) as require_unchanged:
        # An entry keeps its warnings, which spell options either as flags or as keywords.
        key = [[str(path), _file_digest(path)] for path in paths], asdict(request), option("format")
        while True:
            # Each failure adds a file to `whole`.
            with suppress(CannotSplit):
                entry = cached("rows", key, make)
                break
    # Only the whole of the data shows what an empty list means.
    if entry.facts["listed"] and not request.empty_lists:
        label_count, shown = len(entry.facts["labels"]), entry.facts["shown_multi_label"]
        if skips_empty_lists(request, label_count, shown_multi_label=shown):
            return read_if_large(source, replace(request, empty_lists="skip"), megabytes, label_names, merge_case)
    return CachedCorpus.open(entry, paths, request, label_names, merge_case)


def _is_read_as_lines(path: Path) -> bool:
    start = next(blocks_of(path, PART_BYTES), b"")
    with suppress(InputError):
        lines = start[: start.rfind(b"\n") + 1] or start
        request = Request(labels="optional")
        return to_corpus([read_table(Source.of(path, Chunk(lines)), request)], request).format == "lines"
    return False


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest()


def _parts(paths: list[Path], request: Request, whole: set[Path]) -> Iterator[Corpus]:
    """Later files are read as the first one was. A file that turns out not to split is added to `whole`."""
    first = Layout()
    for path in paths:
        asked = replace(request, earlier=corpus.settled_layout(request.earlier, first)) if first else request
        try:
            for part in [read_whole(path, asked)] if path in whole else read_large(path, asked):
                first = first or part.layout
                skips_lists = request.empty_lists == "skip"
                yield without_unlabelled(part, nan_words=request.skips_nan_labels, empty_lists=skips_lists)
        except CannotSplit:
            whole.add(path)
            raise


class _Writer:
    """Turns the parts of a corpus into columns, and keeps only counts and first examples of the rest."""

    def __init__(self, columns: Columns) -> None:
        self._columns, self._rows, self._digest = columns, 0, hashlib.sha256()
        # The number of each label as the file spells it, and the rows with each number.
        self._numbers: dict[str, int] = {}
        self._counts: Counter[int] = Counter()
        self._origins: list[dict[str, object]] = []
        self._skipped: list[Skipped] = []
        self._skip_counts: Counter[str] = Counter()
        self._first_skip_places: dict[str, str] = {}
        # The messages of every part, by file and code.
        self._messages: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._seen: dict[str, dict[str, None]] = {"format": {}, "encoding": {}, "choice": {}}
        self._multi_label = self._shown_multi_label = False

    def write(self, parts: Iterator[Corpus]) -> dict[str, Any]:
        first = next(parts)
        for part in chain([first], parts):
            if (part.labels is None) != (first.labels is None):
                raise InputError(f"{part.source}: only some of the files have labels. Read this one on its own.")
            self._add_rows(part)
            self._add_details(part)
        warnings = [
            Finding(code, f"{message} Likewise in {counted(len(more), 'more part')} of the file." if more else message)
            for (_, code), (message, *more) in self._messages.items()
        ]
        warnings += skip_warnings(self._skip_counts, self._first_skip_places)
        return {
            "rows": self._rows,
            "content": self._digest.hexdigest(),
            "paired": "pair_column" in first.layout,
            "labels": None if first.labels is None else [[name, self._counts[n]] for name, n in self._numbers.items()],
            "listed": self._multi_label,
            "shown_multi_label": self._shown_multi_label,
            "layout": first.layout,
            "seen": {name: [value for value in values if value] for name, values in self._seen.items()},
            "origins": self._origins,
            "skipped": [skip.to_dict() for skip in self._skipped],
            "skip_count": self._skip_counts.total(),
            "warnings": [item.to_dict() for item in warnings],
        }

    def _add_rows(self, part: Corpus) -> None:
        columns, facts = self._columns, row_facts(part.texts, None)
        pieces = (piece for text in part.texts for piece in ((text,) if isinstance(text, str) else text))
        encoded = [piece.encode("utf-8", "surrogatepass") for piece in pieces]
        columns.add("text", np.frombuffer(b"".join(encoded), np.uint8), np.uint8)
        columns.add_sizes("text_starts", list(map(len, encoded)))
        columns.add("keys", facts.keys, np.uint64)
        columns.add("empty", facts.empty, bool)
        columns.add("characters", facts.characters, np.int32)
        sources = map(get_args(corpus.Source).index, part.sources) if part.sources else [0] * len(part)
        columns.add("sources", list(sources), np.uint8)
        if part.groups is not None:
            digests = (hashlib.blake2b(ascii(group).encode(), digest_size=8).digest() for group in part.groups)
            columns.add("groups", np.frombuffer(b"".join(digests), np.uint64), np.uint64)
        if part.times is not None:
            for order, dates in zip(ORDERS, date_readings(part.times, part.place), strict=True):
                columns.add(time_column(order), dates.astype(np.int64), np.int64)
                self._digest.update(dates.tobytes())
        if part.labels is not None:
            rows: list[Any] = list(map(dict.fromkeys, part.labels)) if part.multi_label else part.labels
            labels = chain.from_iterable(rows) if part.multi_label else rows
            numbers = [self._numbers.setdefault(label, len(self._numbers)) for label in labels]
            require_few_labels(part.source, len(self._numbers))
            self._counts.update(numbers)
            self._multi_label |= part.multi_label and any(len(row) != 1 for row in rows)
            self._shown_multi_label |= part.multi_label and shows_multi_label(part.labels)
            columns.add("labels", numbers, np.int32)
            columns.add_sizes("label_starts", list(map(len, rows)) if part.multi_label else np.ones(len(rows), int))
        self._digest.update(json.dumps([part.texts, part.labels, part.groups]).encode())

    def _add_details(self, part: Corpus) -> None:
        for start, origin in part.origins:
            named = {"name": origin.name, "unit": origin.unit, "files": origin.files and list(origin.files)}
            if not self._origins or self._origins[-1]["origin"] != named:
                self._origins.append({"start": self._rows + start, "origin": named})
            self._columns.add("lines", origin.lines, np.int64)
        self._rows += len(part)
        self._skipped += part.skipped[: _SKIPS_KEPT - len(self._skipped)]
        for skip in part.skipped:
            self._skip_counts[skip.reason] += 1
            self._first_skip_places.setdefault(skip.reason, skip.place)
        for finding in part.warnings:
            if finding.code != "skipped_rows":
                self._messages[part.source, finding.code].append(finding.message)
        for name, values in self._seen.items():
            values[getattr(part, name)] = None
