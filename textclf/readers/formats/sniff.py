"""Works out whether text is a delimited table, and with which separator and quoting."""

import re
from collections import Counter
from dataclasses import replace
from itertools import dropwhile, islice

from textclf.readers.columns.header import FAMILIAR, SURE, filled_cells, header_score, is_comment
from textclf.readers.columns.names import is_known, text_rank
from textclf.readers.columns.profile import Profile
from textclf.readers.files import Chunk
from textclf.readers.formats.csv import Dialect, records
from textclf.readers.labels.markup import is_bare_words, is_markup
from textclf.readers.options import Request

# Prose is full of commas, so on equal evidence any other separator is the likelier.
_SEPARATORS = ("\t", ";", "|", "\x1f", "\x01", ",")
_HEAD_BYTES = 2**18
_JUDGED_ROWS = 300
_LINE_END_CHARACTERS = 2**12


class DialectFit:
    """How well one dialect explains the first rows."""

    def __init__(self, head: str, dialect: Dialect, request: Request) -> None:
        stray_quotes: list[int] = []
        rows = _rows(head, dialect, stray_quotes)
        rows = list(dropwhile(is_comment, rows)) or rows
        header, start = _header_and_start(rows, request.expected_names)
        # Title rows and the header are no evidence for or against the body.
        body = rows[start:]
        split = [row for row in body if len(row) > 1]
        cells = [[cell for cell in row if cell.strip()] for row in split[bool(header) :]]
        edges = [Profile(edge) for edge in _edges(cells)]
        columns = [Profile(column) for column in islice(zip(*split[bool(header) :], strict=False), 10)]
        later = [cell for row in split for cell in row[1:] if cell]
        nearly_all = 0.95 * len(body[bool(header) :])
        # A "label" that starts with another separator shows that the line was cut in its text.
        is_cut_in_text = bool(later) and all(cell.startswith(_SEPARATORS) for cell in later)

        self.dialect = dialect
        self.rows = len(body)
        self.stray_quotes = len(stray_quotes)
        #: The best `header_score` of the first rows.
        self.header = header
        #: The number of rows above the header or the first row with a separator.
        self.titles = start
        #: The shares of rows that have several cells, and that have the usual number of them.
        self.split = len(split) / max(len(body), 1)
        self.regular = max(Counter(map(len, split)).values(), default=0) / max(len(body), 1)
        #: Whether the first or the last cell of the rows looks like a label.
        self.labelled = any(edge.label_like and not edge.prose for edge in edges) and not is_cut_in_text
        #: Whether some column holds labels, ids or numbers.
        self.structured = any(column.label_like or column.id_like for column in columns)
        #: Whether the separators are mostly followed by a space, as punctuation is.
        self.punctuation = sum(cell.startswith(" ") for cell in later) > 0.7 * len(later)
        #: Whether the first row is surely a header, and is free of code's brackets and operators.
        self.header_without_code = header == SURE and not start and not any(map(_looks_like_code, rows[0]))
        #: Whether nearly every row begins, or else ends, with a label that is free of them.
        self.labels_without_code = any(
            found.label_like and found.distinct > 1 and sum(map(is_bare_words, edge)) >= nearly_all
            for found, edge in zip(edges, _edges([row for row in cells if len(row) > 1]), strict=True)
        )

    @property
    def tabbed(self) -> bool:
        return self.dialect.separator == "\t" and self.split >= 0.7

    @property
    def strength(self) -> tuple[float, ...]:
        clean = self.stray_quotes <= 0.2 * self.rows
        header = self.header if self.header == SURE or self.regular >= 0.5 else 0
        labelled = self.labelled and self.split >= 0.8
        earliest = -self.titles if header == SURE else 0
        return (header, earliest, clean, self.tabbed, labelled, round(self.regular, 1), -self.stray_quotes)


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


def best_dialect(data: bytes, head: str, request: Request, separator: str | None = None) -> DialectFit | None:
    """The dialect that fits best, or None if no row has a separator."""
    found = []
    remembered = request.earlier.get("separator")
    usual = [other for other in dict.fromkeys([remembered, *_SEPARATORS]) if other and other in head]
    for candidate in [separator] if separator else usual:
        dialect = Dialect.of(candidate, data, head=head)
        best = DialectFit(head, dialect, request)
        if candidate not in "\t " and _is_spaced(head, dialect):
            best = DialectFit(head, replace(dialect, spaced=True), request)
            best.punctuation = True
        if re.search(rf"(?:^|[\r\n{re.escape(candidate)}]) ?'", head):
            # Apostrophes are quotes only if they make a ragged table regular, or wrap every cell of the first row.
            other = DialectFit(head, replace(best.dialect, quote="'"), request)
            wrapped = re.match(rf"('[^'\r\n]+'{re.escape(candidate)} ?)+'[^'\r\n]+'[\r\n]", head)
            is_regular = not other.stray_quotes and other.rows == best.rows and other.regular == 1
            if is_regular and (wrapped or best.regular < 1):
                best = other
        found.append(best)
    return max((one for one in found if one.split or separator), key=lambda one: one.strength, default=None)


def is_table(fit: DialectFit, head: str, *, expected: bool, request: Request) -> bool:
    """Whether to split at the separator. `expected` means that a suffix or a flag says this is a table."""
    if fit.dialect.separator == request.earlier.get("separator") and fit.labelled and fit.split >= 0.95:
        return True
    if request.predicting and not expected:
        # Lines of text are the default here. Only a header, tabs throughout, or the model's layout outweigh that.
        if fit.dialect.separator == "\t":
            throughout = fit.rows > 1 and fit.split == 1 and fit.regular >= 0.9
            likely = fit.structured or fit.header == FAMILIAR or request.earlier.get("format") == "tsv"
            return fit.header == SURE or (throughout and likely)
        as_trained = request.earlier.get("format") == "csv" and not request.earlier.get("header")
        if as_trained and fit.labelled and fit.regular == 1 < fit.rows and not fit.punctuation:
            return True
        heads_all = fit.regular == 1 < fit.rows and not fit.titles
        header = fit.header == SURE or (fit.header == FAMILIAR and heads_all)
        return header and (not fit.punctuation or (fit.header == SURE and fit.regular == 1 < fit.rows))
    if fit.header == SURE or fit.tabbed:
        return True
    first = re.match(r"\s*([^\r\n]*)", head)
    title = first[1] if first else ""
    if fit.dialect.separator not in title and text_rank(title) == 0:
        return False
    if fit.header and (fit.regular >= 0.5 or not fit.punctuation):
        return True
    if fit.labelled and fit.split >= 0.8 and not (request.predicting and fit.punctuation):
        return True
    return fit.regular >= (0.7 if expected else 0.95) and not fit.punctuation


def _rows(head: str, dialect: Dialect, stray_quotes: list[int]) -> list[list[str]]:
    rows = (row for _, row in records([Chunk(head.encode())], dialect, stray_quotes))
    return list(islice(filter(filled_cells, rows), _JUDGED_ROWS))


def _is_spaced(head: str, dialect: Dialect) -> bool:
    seconds = [row[1] for row in _rows(head, dialect, []) if len(row) > 1]
    spaced = [cell.startswith(" ") for cell in seconds]
    # A header has no reason to begin with a space, so it settles the matter. Quoted cells often go without one.
    return len(seconds) > 1 and spaced[0] and (sum(spaced) >= 0.8 * len(spaced) or is_known(seconds[0]))


def _header_and_start(rows: list[list[str]], expected: list[str]) -> tuple[int, int]:
    """The best `header_score` of the first rows, and the number of title rows."""
    scores = [header_score(row, expected) if len(row) > 1 else 0 for row in rows[:30]]
    if SURE in scores:
        return SURE, scores.index(SURE)
    first = next((index for index, row in enumerate(rows[:30]) if len(row) > 1), 0)
    score = scores[first] if scores else 0
    return score, first if score or first <= len(rows) // 3 else 0


def _edges(rows: list[list[str]]) -> list[list[str]]:
    """The first cell of each row, and the last."""
    return [[row[edge] for row in rows] for edge in (0, -1)]


def _looks_like_code(cell: str) -> bool:
    return is_markup(cell) or "=" in cell or cell.endswith((":", ";"))
