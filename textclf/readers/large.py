"""Reads a large file of labelled texts in parts."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from textclf.errors import InputError
from textclf.findings import Finding
from textclf.readers.corpus import Corpus
from textclf.readers.files import blocks_of, open_payload, plain_suffix
from textclf.readers.formats.detect import read_payload
from textclf.readers.options import Request
from textclf.readers.parts import HEAD_BYTES, PART_BYTES, NotInParts, Parse, Parts, end_of_records, following, parser
from textclf.readers.read import to_corpus

_SURVEY_BYTES = 2**21
# A file up to this size is read whole without a word.
_SMALL_BYTES = 8 * PART_BYTES
# Once the parts are told how to read, they no longer say that it was a guess.
_GUESSES = ("encoding_guessed", "format_guessed", "unused_pair_column", "unused_text_column", "columns_differ")


def read_large(path: Path, request: Request) -> Iterator[Corpus]:
    """One corpus after another, with labels as the file spells them.

    Raises:
        NotInParts: Perhaps after some parts, which must then be thrown away for `read_whole`.
    """
    parse, start = parser(str(path), plain_suffix(path)), next(blocks_of(path, _SMALL_BYTES), b"")
    if len(start) <= PART_BYTES:
        yield read_whole(path, request)
        return
    # The first rows of a sorted file have one label, so they cannot tell which column holds the labels.
    unlabelled = replace(request, labels="ignore", label_column=None, group_column=None)
    if (outline := Parts.begin(start, parse, unlabelled)) is None:
        yield read_whole(path, request)
        return
    if (survey := _survey(path, outline, parse, request)) and survey.format != outline.first.format:
        outline = Parts.begin(start, parse, replace(unlabelled, format=survey.format)) or outline
        survey = _survey(path, outline, parse, request)
    try:
        parts = Parts(outline.head, outline.size, parse, following(survey, request) if survey else request)
    except InputError as error:
        raise (NotInParts(str(error), path) if survey else error) from None
    first = parts.first
    if survey and (_rows(survey)[: len(first)] != _rows(first) or (survey.labels is None) != (first.labels is None)):
        raise NotInParts(f"{path}: its first rows are not like the rest.", path)
    guesses = [item for item in survey.warnings if item.code in _GUESSES] if survey else []
    yield replace(first, warnings=list(dict.fromkeys([*guesses, *first.warnings])))
    try:
        yield from map(parts.next, _records(path, outline))
    except NotInParts as error:
        raise NotInParts(str(error), path) from None


def read_whole(path: Path, request: Request) -> Corpus:
    large = len(next(blocks_of(path, _SMALL_BYTES), b"")) >= _SMALL_BYTES
    if large:
        logging.getLogger("textclf").info("Reading all of %s into memory.", path)
    table = read_payload(open_payload(path), request)
    corpus = to_corpus([table], table.name, request)
    message = (
        f"{path} could not be read in parts, so all of it was in memory for a moment. That is not needed for JSON "
        "Lines or CSV whose rows are alike throughout."
    )
    return replace(corpus, warnings=[*corpus.warnings, Finding("read_whole", message)]) if large else corpus


def _rows(corpus: Corpus) -> list[tuple[object, object]]:
    labels = corpus.labels or [None] * len(corpus)
    return list(zip(corpus.texts, labels if corpus.multi_label else [[label] for label in labels], strict=True))


def _records(path: Path, outline: Parts) -> Iterator[bytes]:
    """Runs of whole records after the head."""
    pending, skipped, enough = b"", outline.size, PART_BYTES
    for block in blocks_of(path, PART_BYTES):
        pending, skipped = pending + block[skipped:], max(0, skipped - len(block))
        if len(pending) > 16 * _SMALL_BYTES:
            raise NotInParts(f"{path}: a record does not end.", path)
        # What could not be split is tried again at twice the size, and not after every block.
        if len(pending) >= enough:
            if end := end_of_records(pending, outline.quoted):
                yield pending[:end]
            pending, enough = pending[end:], max(PART_BYTES, 2 * (len(pending) - end))
    if pending:
        yield pending


def _survey(path: Path, outline: Parts, parse: Parse, request: Request) -> Corpus | None:
    """The head, with records from all over the file and from its end."""
    taken: list[bytes] = []
    stride, size, records = 1, HEAD_BYTES // 4, b""
    for number, records in enumerate(_records(path, outline)):
        if number % stride == 0:
            taken.append(records[: end_of_records(records[:size], outline.quoted)])
            if sum(map(len, taken)) > _SURVEY_BYTES:
                taken, stride = taken[::2], 2 * stride
    last = records[end_of_records(records[:-size], outline.quoted) :] if len(records) > 2 * size else b""
    try:
        return parse(b"".join([outline.head[: outline.size], *taken, last]), request)
    except InputError:
        # It would name the wrong line. It comes up again in its own part.
        return None
