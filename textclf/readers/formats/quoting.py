"""Splits delimited text whose quoting cannot be trusted, and judges whether a TSV's quotes are quoting at all."""

import re
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Dialect:
    separator: str
    #: None where quotation marks are ordinary characters.
    quote: str | None = '"'
    #: Whether a space follows each separator.
    spaced: bool = False
    #: Whether a carriage return alone ends a line, as on old Macs.
    returns: bool = False


_TSV_FIELD = re.compile(rb'"((?:[^"]++|"")*+)"(?=[\t\r\n]|\Z)')
_TSV_FIELD_END = re.compile(rb"[\t\n]|\Z")
_VOTES = 2000


def split_tolerantly(text: str, dialect: Dialect, strays: list[int]) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with its line. A quote that never closes properly is text, and its line goes into `strays`."""
    separator, quote = dialect.separator, dialect.quote
    line_end = re.compile(r"\r\n?|\n|\Z" if dialect.returns else r"\n|\Z")
    ending = r"\r\n?|\n" if dialect.returns else r"\r*+\n|\r*+\Z"
    bare = re.compile(rf"(.*?)({re.escape(separator)}|{ending}|\Z)", re.DOTALL)
    patterns = _quoted_patterns(text, dialect, ending)
    position, line, width = 0, 1, 0
    while position < len(text):
        end = line_end.search(text, position)
        assert end is not None
        content = text[position : end.start()].rstrip("\r")
        if quote is None or quote not in content:
            for piece in _rows_within(content, separator, width):
                row = piece.split(separator) if piece else []
                yield line, [cell.lstrip(" ") for cell in row] if dialect.spaced else row
                width = len(row) or width
            position, line = end.end(), line + 1
            continue
        row, start, more = [], position, True
        while more:
            while dialect.spaced and text.startswith(" ", position):
                position += 1
            cell, match = _quoted_cell(text, position, quote, patterns)
            if text.startswith(quote, position) and (match is None or match.re is patterns[-1][0]):
                strays.append(line)
            if match is None:
                match = bare.match(text, position)
                assert match is not None
                cell = match[1]
            row.append(cell)
            position, more = match.end(), match[2] == separator
        yield line, row
        line += count_line_ends(text[start:position], dialect.returns)


def count_line_ends(text: str, returns: bool) -> int:
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if returns else 0)


def tsv_is_quoted(data: bytes) -> bool:
    """Many TSV files are written with no quoting, and then a text may begin with a quotation mark."""
    needed = bare = needless = commas = position = 0
    while (position := data.find(b'"', position)) >= 0 and needed + bare + needless < _VOTES:
        starts_field = position == 0 or data[position - 1] in b"\t\r\n"
        match = _TSV_FIELD.match(data, position) if starts_field else None
        if match is None or _swallows_rows(data, match):
            bare += 1
            match = _TSV_FIELD_END.search(data, position)
            assert match is not None
        elif re.search(rb'["\t\r\n]', match[1]):
            needed += 1
        else:
            needless += 1
            # Excel also quotes a cell that has a comma.
            commas += b"," in match[1] or not match[1]
        position = match.end()
    lines = data.count(b"\n", 0, position if position >= 0 else len(data))
    if needless > bare and needless + needed >= 0.8 * lines:
        return True
    return needed >= bare if needed else commas == needless and not bare


def _swallows_rows(data: bytes, field: re.Match[bytes]) -> bool:
    """Whether two stray quotes, on different rows, only look like one field: it then holds other rows' labels."""
    if b"\n" not in field[1] or b"\t" not in field[1] or not all(b"\t" in line for line in field[1].split(b"\n")[1:-1]):
        return False
    start = max(data.find(b"\n", 0, field.start()), field.start() - 5000, 0)
    nearby = data[start : field.start()] + b"\n" + data[field.end() : field.end() + 5000]
    cells = set(re.split(rb"[\t\r\n]", nearby)) - {b""}
    inner = re.split(rb"[\t\r\n]+", field[1])[1:-1]
    return any(cell in cells or cell.isdigit() for cell in inner)


def _rows_within(line: str, separator: str, width: int) -> list[str]:
    """A lone carriage return ends a row if whole rows stand on both sides of it. Otherwise it is part of a text."""
    if "\r" in line:
        pieces = line.split("\r")
        if width > 1 and all(piece.count(separator) == width - 1 for piece in pieces):
            return pieces
    return [line]


def _quoted_patterns(text: str, dialect: Dialect, ending: str) -> list[tuple[re.Pattern[str], str | None]]:
    """The ways in which programs quote a field, likeliest first, each with the escape to undo."""
    q = dialect.quote or '"'
    end = rf" *({re.escape(dialect.separator)}|{ending}|\Z)"
    doubled = (re.compile(rf"{q}((?:[^{q}]++|{q}{q})*+){q}{end}"), f"{q}({q})")
    escaped = (re.compile(rf"{q}((?:[^{q}\\]++|\\.)*+){q}{end}", re.DOTALL), rf"\\([{q}\\])")
    # Quotes were put around the field, but those inside it were left as they are.
    # The bound keeps a line of nothing but stray quotes from taking quadratic time.
    inside = rf"(?:[^{q}\r\n]*+{q}){{0,20}}?[^{q}\r\n]*+"
    careless = (re.compile(rf"{q}({inside}){q}{end}" if dialect.separator != "\t" else "(?!)"), None)
    backslashes = text.count("\\" + q) > text.count(q + q)
    return [escaped, doubled, careless] if backslashes else [doubled, escaped, careless]


def _quoted_cell(
    text: str, position: int, quote: str, patterns: list[tuple[re.Pattern[str], str | None]]
) -> tuple[str, re.Match[str] | None]:
    if text.startswith(quote, position):
        for pattern, escape in patterns:
            if match := pattern.match(text, position):
                return re.sub(escape, r"\1", match[1]) if escape and len(match[1]) > 1 else match[1], match
    return "", None
