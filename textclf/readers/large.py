"""Reads a large file of labelled texts in parts."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from textclf.errors import InputError
from textclf.findings import Finding
from textclf.readers.corpus import Corpus
from textclf.readers.formats import read_payload
from textclf.readers.parts import HEAD_BYTES, PART_BYTES, Parts, end_of_records, parser
from textclf.readers.payload import blocks_of, open_payload, plain_suffix
from textclf.readers.request import Request
from textclf.readers.sources import to_corpus

_SURVEY_BYTES = 2**21
# A file up to this size is read whole without a word.
_SMALL_BYTES = 8 * PART_BYTES


def read_large(path: Path, request: Request) -> Iterator[Corpus]:
    """One corpus after another, with labels as the file spells them. What cannot be split by line comes whole."""
    parse, start = parser(str(path), plain_suffix(path)), next(blocks_of(path, _SMALL_BYTES), b"")
    # The first rows of a sorted file have one label, so they cannot tell which column holds the labels.
    unlabelled = replace(request, labels="ignore", label_column=None, group_column=None)
    if len(start) <= PART_BYTES or (outline := Parts.begin(start, parse, unlabelled)) is None:
        yield _whole(path, request, large=len(start) >= _SMALL_BYTES)
        return
    head = start[: outline.size]
    guessed = []
    # An error here would name the wrong line. It comes up again in its own part.
    with suppress(InputError):
        survey = parse(head + _survey(_records(path, outline)), request)
        encoding = survey.encoding if not (survey.encoding or "utf-8").startswith(("utf-8", "ascii")) else None
        guessed = [item for item in survey.warnings if item.code == "encoding_guessed" and encoding]
        like = {**request.like, **survey.layout}
        request = replace(request, format=survey.format, encoding=request.encoding or encoding, like=like)
    parts = Parts(outline.head, outline.size, parse, request)
    yield replace(parts.first, warnings=[*guessed, *parts.first.warnings])
    yield from map(parts.next, (data for data, _ in _records(path, outline)))


def _whole(path: Path, request: Request, large: bool) -> Corpus:
    table = read_payload(open_payload(path), request)
    corpus = to_corpus([table], table.name, request)
    message = f"{path} cannot be read in parts, so all of it was in memory for a moment. CSV and JSON Lines can."
    return replace(corpus, warnings=[*corpus.warnings, Finding("read_whole", message)]) if large else corpus


def _records(path: Path, outline: Parts) -> Iterator[tuple[bytes, bytes]]:
    """Runs of whole records after the head, each with the first few of them."""
    pending, skipped, enough = b"", outline.size, PART_BYTES
    for block in blocks_of(path, PART_BYTES):
        pending, skipped = pending + block[skipped:], max(0, skipped - len(block))
        # What could not be split is tried again at twice the size, and not after every block.
        if len(pending) >= enough:
            if end := end_of_records(pending, outline.quoted):
                yield pending[:end], pending[: end_of_records(pending[: min(end, HEAD_BYTES // 4)], outline.quoted)]
            pending, enough = pending[end:], max(PART_BYTES, 2 * (len(pending) - end))
    if pending:
        yield pending, pending[: end_of_records(pending[: HEAD_BYTES // 4], outline.quoted)]


def _survey(records: Iterator[tuple[bytes, bytes]]) -> bytes:
    """Records from all over the file."""
    taken: list[bytes] = []
    stride = 1
    for number, (_, first) in enumerate(records):
        if number % stride == 0:
            taken.append(first)
            if sum(map(len, taken)) > _SURVEY_BYTES:
                taken, stride = taken[::2], 2 * stride
    return b"".join(taken)
