"""Works out whether text is a delimited table, and with which separator and quoting."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice

from textclf.readers.columns.header import filled_cells, naming
from textclf.readers.columns.names import is_known, text_rank
from textclf.readers.columns.profile import profile
from textclf.readers.formats.quoting import Dialect, split_tolerantly, tsv_is_quoted
from textclf.readers.options import Request

# Prose is full of commas, so on equal evidence any other separator is the likelier.
_SEPARATORS = ("\t", ";", "|", "\x1f", "\x01", ",")
_HEAD_BYTES = 2**18
_ROWS = 300
_LINE_END_CHARACTERS = 2**12


@dataclass(frozen=True)
class Evidence:
    """How well one dialect explains the first rows."""

    dialect: Dialect
    rows: int
    #: As `header.naming`, for the best of the first rows.
    named: int
    #: The number of rows above the header or the first row with a separator.
    titles: int
    #: The shares of rows that have several cells, and that have the usual number of them.
    split: float
    regular: float
    #: Whether the first or the last cell of the rows looks like a label.
    labelled: bool
    #: Whether some column holds labels, ids or numbers.
    structured: bool
    #: Whether the separators are mostly followed by a space, as punctuation is.
    punctuation: bool
    strays: int

    @property
    def tabbed(self) -> bool:
        return self.dialect.separator == "\t" and self.split >= 0.7

    @property
    def strength(self) -> tuple[float, ...]:
        clean = self.strays <= 0.2 * self.rows
        named = self.named if self.named == 2 or self.regular >= 0.5 else 0
        labelled = self.labelled and self.split >= 0.8
        earliest = -self.titles if named == 2 else 0
        return (named, earliest, clean, self.tabbed, labelled, round(self.regular, 1), -self.strays)


def head_text(data: bytes) -> str:
    """The first lines, to judge the format by."""
    if len(data) <= _HEAD_BYTES:
        return data.decode()
    if data.count(b"\n", 0, _HEAD_BYTES) >= 5:
        return data[: data.rfind(b"\n", 0, _HEAD_BYTES)].decode()
    end = re.compile(rb"[\r\n]|\Z").search(data, _HEAD_BYTES)
    lines = data[: end.start() if end else None].decode().split("\n")
    return "\n".join(map(_clipped, lines))


def _clipped(line: str) -> str:
    """The two ends of a huge line, which show its other cells at a fraction of the cost."""
    if len(line) <= _HEAD_BYTES // 2 or "\r" in line[:-1]:
        return line
    # The cut must not fall inside a doubled or escaped quote.
    return line[:_LINE_END_CHARACTERS].rstrip('"\\') + line[-_LINE_END_CHARACTERS:].lstrip('"')


def uses_returns(head: str) -> bool:
    """Whether lines end in a carriage return alone."""
    unquoted = re.sub(r'"[^"]*"', "", head) if "\r" in head and "\n" in head else head
    return len(re.findall(r"\r(?!\r*\n)", unquoted)) >= max(1, unquoted.count("\n"))


def weigh_dialects(data: bytes, head: str, request: Request, separator: str | None = None) -> Evidence | None:
    """The dialect that fits best, or None if no row has a separator."""
    returns = uses_returns(head)
    found = []
    for candidate in [separator] if separator else [other for other in _SEPARATORS if other in head]:
        quoted = candidate != "\t" or tsv_is_quoted(data)
        dialect = Dialect(candidate, '"' if quoted else None, returns=returns)
        best = _weigh(head, dialect, request)
        if candidate != "\t" and _is_spaced(head, dialect):
            best = replace(_weigh(head, replace(dialect, spaced=True), request), punctuation=True)
        if re.search(rf"(?:^|[\r\n{re.escape(candidate)}]) ?'", head):
            # Apostrophes are quotes only if they make a ragged table regular, or wrap every cell of the first row.
            other = _weigh(head, replace(best.dialect, quote="'"), request)
            wrapped = re.match(rf"('[^'\r\n]+'{re.escape(candidate)} ?)+'[^'\r\n]+'[\r\n]", head)
            if not other.strays and other.rows == best.rows and other.regular == 1 and (wrapped or best.regular < 1):
                best = other
        found.append(best)
    return max((one for one in found if one.split or separator), key=lambda one: one.strength, default=None)


def is_table(evidence: Evidence, head: str, *, announced: bool, request: Request) -> bool:
    """Whether to split at the separator. `announced` means that a suffix or a flag says this is a table."""
    if request.predicting and not announced:
        # Lines of text are the default here. Only a header, tabs throughout, or the model's layout outweigh that.
        if evidence.dialect.separator == "\t":
            throughout = evidence.rows > 1 and evidence.split == 1 and evidence.regular >= 0.9
            expected = evidence.structured or evidence.named == 1 or request.like.get("format") == "tsv"
            return evidence.named == 2 or (throughout and expected)
        as_trained = request.like.get("format") == "csv" and not request.like.get("header")
        if as_trained and evidence.labelled and evidence.regular == 1 < evidence.rows and not evidence.punctuation:
            return True
        heads_all = evidence.regular == 1 < evidence.rows and not evidence.titles
        named = evidence.named == 2 or (evidence.named == 1 and heads_all)
        return named and (not evidence.punctuation or (evidence.named == 2 and evidence.regular == 1 < evidence.rows))
    if evidence.named == 2 or evidence.tabbed:
        return True
    first = re.match(r"\s*([^\r\n]*)", head)
    title = first[1] if first else ""
    if evidence.dialect.separator not in title and text_rank(title) == 0:
        return False
    if evidence.named and (evidence.regular >= 0.5 or not evidence.punctuation):
        return True
    if evidence.labelled and evidence.split >= 0.8 and not (request.predicting and evidence.punctuation):
        return True
    return evidence.regular >= (0.7 if announced else 0.95) and not evidence.punctuation


def _rows(head: str, dialect: Dialect, strays: list[int]) -> list[list[str]]:
    return list(islice((row for _, row in split_tolerantly(head, dialect, strays) if filled_cells(row)), _ROWS))


def _is_spaced(head: str, dialect: Dialect) -> bool:
    seconds = [row[1] for row in _rows(head, dialect, []) if len(row) > 1]
    spaced = [cell.startswith(" ") for cell in seconds]
    # A header has no reason to begin with a space, so it settles the matter. Quoted cells often go without one.
    return len(seconds) > 1 and spaced[0] and (sum(spaced) >= 0.8 * len(spaced) or is_known(seconds[0]))


def _weigh(head: str, dialect: Dialect, request: Request) -> Evidence:
    strays: list[int] = []
    rows = _rows(head, dialect, strays)
    expected = request.expected_names
    names = [naming(row, expected) if len(row) > 1 else 0 for row in rows[:30]]
    first = next((index for index, row in enumerate(rows[:30]) if len(row) > 1), 0)
    named = 2 if 2 in names else names[first] if names else 0
    # Title rows and the header are no evidence for or against the body.
    start = names.index(2) if named == 2 else first if first <= len(rows) // 3 or named else 0
    body = rows[start:]
    split = [row for row in body if len(row) > 1]
    usual = Counter(map(len, split)).most_common(1)
    cells = [[cell for cell in row if cell.strip()] for row in split[bool(named) :]]
    edges = [profile([row[edge] for row in cells]) for edge in (0, -1)]
    columns = [profile(column) for column in islice(zip(*split[bool(named) :], strict=False), 10)]
    later = [cell for row in split for cell in row[1:] if cell]
    return Evidence(
        dialect,
        rows=len(body),
        named=named,
        titles=start,
        split=len(split) / max(len(body), 1),
        regular=usual[0][1] / len(body) if usual else 0.0,
        labelled=any(edge.label_like and not edge.prose for edge in edges),
        structured=any(column.label_like or column.id_like for column in columns),
        punctuation=sum(cell.startswith(" ") for cell in later) > 0.7 * len(later),
        strays=len(strays),
    )
