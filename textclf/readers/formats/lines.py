"""Reads the formats with one record per line and no columns: plain lines, fastText, and a label before the text."""

import re
from array import array
from collections import Counter
from collections.abc import Sequence

from textclf.errors import option
from textclf.readers.columns.names import is_known
from textclf.readers.columns.profile import LABEL_WORD, Profile
from textclf.readers.corpus import Cell, Origin
from textclf.readers.files import Source
from textclf.readers.formats import csv
from textclf.readers.formats.sniff import head_text
from textclf.readers.labels.markup import is_markup
from textclf.readers.options import Request
from textclf.readers.table import EMPTY_ROW, Table, listed

_FASTTEXT_PREFIX = "__label__"
_FASTTEXT_LEADING = re.compile(r"\s*(?:__label__\S+(?:\s+(?=__label__)|\s|$))*")
_FASTTEXT_LABEL = re.compile(r"(?:^|\s)__label__(\S+)")
_FIRST_WORD = re.compile(r"\s*(\S*)\s?(.*)", re.DOTALL)
_INTEGER = re.compile(r"[-+]?[0-9]{1,4}")
_COMPOUND = re.compile(LABEL_WORD.pattern + r"|\w+[:_]\w+")
_OPENING_WORDS = re.compile(
    r"(?i)i|we|you|he|she|it|they|an?|the|this|that|my|wh(at|en|ere|ich|o|y)|how|is|are|do|does|can|please|not|very"
)


def split_lines(text: str, cr_ends_lines: bool) -> list[str]:
    # Not `splitlines`, which also breaks at form feeds and Unicode separators that texts may contain.
    lines = re.split(r"\r\n?|\n", text) if cr_ends_lines else text.split("\n")
    if not lines[-1]:
        lines.pop()
    return [line.rstrip("\r") for line in lines] if "\r" in text else lines


def read_lines(source: Source, request: Request) -> Table:
    cr_ends_lines = csv.cr_ends_lines(head_text(source.data))
    numbers, lines = array("q"), []
    for chunk in source.chunks:
        own = split_lines(chunk.data.decode(), cr_ends_lines)
        numbers.extend(range(chunk.first_line, chunk.first_line + len(own)))
        lines += own
    table = Table("lines", Origin(source.name, numbers), [lines], names=["text"], fixed="one text per line")
    if request.header and lines:
        table.drop({0: "header"})
    if not request.predicting:
        lines = table.strings(0)
        table.drop({row: EMPTY_ROW for row, line in enumerate(lines) if not line or line.isspace()})
    return table


def add_labels(table: Table, labels: Sequence[Cell], *, format: str, description: str) -> None:
    """Turn a table of lines into one of texts and labels."""
    table.columns.append(labels)
    table.names, table.format, table.fixed = ["text", "label"], format, description


def is_fasttext(lines: list[str]) -> bool:
    filled = [line for line in lines if line.strip()]
    return sum(bool(_FASTTEXT_LABEL.search(line)) for line in filled) * 2 >= len(filled) > 0


def read_fasttext(source: Source, request: Request) -> Table:
    table = read_lines(source, request)
    texts, labels = [], []
    for line in table.strings(0):
        leading = _FASTTEXT_LEADING.match(line)
        text = line[leading.end() :] if leading and _FASTTEXT_PREFIX in leading[0] else line
        texts.append(_FASTTEXT_LABEL.sub("", text) if _FASTTEXT_PREFIX in text else text)
        labels.append(_FASTTEXT_LABEL.findall(line) or None)
    table.columns[0], table.typed = texts, True
    add_labels(table, labels, format="fasttext", description="labels from __label__")
    return table


def is_label_first(lines: list[str]) -> bool:
    """Whether the lines' first words are labels. Those of ordinary sentences, of code and of markup must not pass."""
    pairs = [_first_word(line) for line in lines if line.strip()]
    if (len(pairs) > 1 and _is_header(pairs[0])) or start_with_usual_labels(lines):
        return True
    counts = Counter(word for word, _ in pairs)
    if len(counts) < 2 or sum(bool(text) for _, text in pairs) < 0.9 * len(pairs):
        return False
    singletons = sum(count == 1 for count in counts.values())
    if sum(count for word, count in counts.items() if _COMPOUND.fullmatch(word)) >= 0.9 * len(pairs):
        return singletons < len(pairs) or len(counts) <= 3
    ordinary = any(_OPENING_WORDS.fullmatch(word) or re.search(r"[,;|.!?，。]", word) for word in counts)
    varied = len({text for _, text in pairs}) > 3 * len(counts)
    repeated = len(pairs) >= 10 and singletons <= 0.02 * len(pairs)
    indented = sum(line[0].isspace() for line in lines if line.strip())
    syntax = any(map(is_markup, counts)) or ("-" in counts and "+" not in counts) or 0.05 < indented / len(pairs) < 0.95
    return repeated and varied and not ordinary and not syntax and not _are_fields(pairs, len(counts))


def start_with_usual_labels(lines: list[str]) -> bool:
    """Whether the first words are numbers that repeat, or words such as "positive" and "spam"."""
    pairs = [_first_word(line) for line in lines if line.strip()]
    counts = Counter(word for word, _ in pairs)
    if len(counts) < 2 or sum(bool(text) for _, text in pairs) < 0.9 * len(pairs):
        return False
    singletons = sum(count == 1 for count in counts.values())
    if sum(count for word, count in counts.items() if LABEL_WORD.fullmatch(word.rstrip(":"))) >= 0.9 * len(pairs):
        return singletons < len(pairs) or len(counts) <= 3
    numbers = sum(count for word, count in counts.items() if _INTEGER.fullmatch(word)) >= 0.98 * len(pairs)
    # Numbered lines count up; labels repeat.
    return numbers and (singletons <= 0.5 * len(pairs) or len(counts) == 2)


def _are_fields(pairs: list[tuple[str, str]], period: int) -> bool:
    """Whether the first words name the fields of records: they come in a fixed order, and one heads no prose."""
    words = [word for word, _ in pairs]
    if words[period:] != words[:-period]:
        return False
    return not all(Profile([text for _, text in pairs[field::period]]).words > 1.5 for field in range(period))


def read_label_first(source: Source, request: Request) -> Table:
    table = read_lines(source, request)
    pairs = [_first_word(line) for line in table.strings(0)]
    table.columns[0] = [text for _, text in pairs]
    add_labels(table, [word for word, _ in pairs], format="label-first", description="label, space, text")
    if pairs and request.header is None and _is_header(pairs[0]):
        table.drop({0: "header"})
    words = list(dict.fromkeys(table.strings(1)))
    if request.format is None and not all(_INTEGER.fullmatch(word) or _COMPOUND.fullmatch(word) for word in words):
        message = f"{source.name}: the first word of each line was taken for its label ({listed(words)})."
        table.warn("format_guessed", f"{message} If it is part of the text, add {option('format', 'lines')}.")
    return table


def _first_word(line: str) -> tuple[str, str]:
    match = _FIRST_WORD.match(line)
    assert match is not None
    return match[1], match[2]


def _is_header(pair: tuple[str, str]) -> bool:
    return pair[0].lower() in ("label", "class", "category") and is_known(pair[1])
