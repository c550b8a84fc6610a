"""Reads the formats with one record per line and no columns: plain lines, fastText, and a label before the text."""

import re
from collections import Counter

from textclf.readers.columns.names import is_known
from textclf.readers.columns.profile import LABEL_WORD
from textclf.readers.corpus import Origin
from textclf.readers.options import Request
from textclf.readers.table import EMPTY_ROW, Table, listed

_FASTTEXT_PREFIX = "__label__"
_FASTTEXT_LEADING = re.compile(r"\s*(?:__label__\S+(?:\s+(?=__label__)|\s|$))*")
_FASTTEXT_LABEL = re.compile(r"(?:^|\s)__label__(\S+)")
_FIRST_WORD = re.compile(r"\s*(\S*)\s?(.*)", re.DOTALL)
_INTEGER = re.compile(r"[-+]?[0-9]{1,4}")
_LABEL_WORDS = re.compile(LABEL_WORD.pattern + r"|\w+[:_]\w+")
_OPENING_WORDS = re.compile(
    r"(?i)i|we|you|he|she|it|they|an?|the|this|that|my|wh(at|en|ere|ich|o|y)|how|is|are|do|does|can|please|not|very"
)


def split_lines(text: str, returns: bool) -> list[str]:
    # Not `splitlines`, which also breaks at form feeds and Unicode separators that texts may contain.
    lines = re.split(r"\r\n?|\n", text) if returns else text.split("\n")
    if not lines[-1]:
        lines.pop()
    return [line.rstrip("\r") for line in lines] if "\r" in text else lines


def read_lines(lines: list[str], name: str, request: Request) -> Table:
    return _table("lines", name, [lines], lines, request, "one text per line")


def is_fasttext(lines: list[str]) -> bool:
    filled = [line for line in lines if line.strip()]
    return sum(bool(_FASTTEXT_LABEL.search(line)) for line in filled) * 2 >= len(filled) > 0


def read_fasttext(lines: list[str], name: str, request: Request) -> Table:
    texts, labels = [], []
    for line in lines:
        leading = _FASTTEXT_LEADING.match(line)
        text = line[leading.end() :] if leading and _FASTTEXT_PREFIX in leading[0] else line
        texts.append(_FASTTEXT_LABEL.sub("", text) if _FASTTEXT_PREFIX in text else text)
        labels.append(_FASTTEXT_LABEL.findall(line) or None)
    table = _table("fasttext", name, [texts, labels], lines, request, "labels from __label__")
    table.typed = True
    return table


def is_label_first(lines: list[str]) -> bool:
    """Whether the lines' first words are labels. The first words of ordinary sentences must not pass."""
    pairs = [_first_word(line) for line in lines if line.strip()]
    if pairs and _is_header(pairs[0]):
        return len(pairs) > 1
    counts = Counter(word for word, _ in pairs)
    if len(counts) < 2 or sum(bool(text) for _, text in pairs) < 0.9 * len(pairs):
        return False
    singletons = sum(count == 1 for count in counts.values())
    if sum(count for word, count in counts.items() if _LABEL_WORDS.fullmatch(word)) >= 0.9 * len(pairs):
        return singletons < len(pairs) or len(counts) <= 3
    if sum(count for word, count in counts.items() if _INTEGER.fullmatch(word)) >= 0.98 * len(pairs):
        # Numbered lines count up; labels repeat.
        return singletons <= 0.5 * len(pairs) or len(counts) == 2
    ordinary = any(_OPENING_WORDS.fullmatch(word) or re.search(r"[,;|.!?，。]", word) for word in counts)
    varied = len({text for _, text in pairs}) > 3 * len(counts)
    return len(pairs) >= 10 and singletons <= 0.02 * len(pairs) and varied and not ordinary


def read_label_first(lines: list[str], name: str, request: Request) -> Table:
    pairs = [_first_word(line) for line in lines]
    labels = [word for word, _ in pairs]
    table = _table("label-first", name, [[text for _, text in pairs], labels], lines, request, "label, space, text")
    if len(table) and _is_header((table.columns[1][0], table.columns[0][0])):
        table.drop({0: "header"})
    words = list(dict.fromkeys(table.columns[1]))
    if request.format is None and not all(_INTEGER.fullmatch(word) or _LABEL_WORDS.fullmatch(word) for word in words):
        message = f"{name}: the first word of each line was taken for its label ({listed(words)})."
        table.warn("format_guessed", f"{message} If it is part of the text, add --format lines.")
    return table


def _first_word(line: str) -> tuple[str, str]:
    match = _FIRST_WORD.match(line)
    assert match is not None
    return match[1], match[2]


def _is_header(pair: tuple[str, str]) -> bool:
    return pair[0].lower() in ("label", "class", "category") and is_known(pair[1])


def _table(format: str, name: str, columns: list[list], lines: list[str], request: Request, fixed: str) -> Table:
    table = Table(format, Origin(name, range(1, len(lines) + 1)), columns, ["text", "label"][: len(columns)])
    table.fixed = fixed
    if not request.predicting:
        table.drop({row: EMPTY_ROW for row, line in enumerate(lines) if not line or line.isspace()})
    return table
