"""The table of formats, and the detection that chooses among them: by content, with the suffix as a hint."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from textclf.errors import InputError, option
from textclf.readers.columns.header import SURE
from textclf.readers.decoding import decode
from textclf.readers.files import STANDARD_INPUT, Source
from textclf.readers.formats import csv, excel, frames, json, lines, project, rasa, structured
from textclf.readers.formats.folders import FOLDER_FORMATS
from textclf.readers.formats.sniff import DialectFit, best_dialect, head_text, is_table
from textclf.readers.options import Request
from textclf.readers.table import Table, show_lines

Reader = Callable[[Source, Request], Table]


@dataclass(frozen=True)
class Format:
    """A new file format is a module with a reader, and a row in `FORMATS`."""

    read: Reader
    #: Whether a source is in this format. Formats are tried in order, the binary ones first.
    matches: Callable[[Source, Request], bool] | None = None
    #: Other names for `--format`.
    aliases: tuple[str, ...] = ()
    #: Whether it takes the file's own bytes, and not UTF-8.
    binary: bool = False
    #: Whether each line is a record, so that a large file can be read in chunks.
    by_line: bool = False


FORMATS = {
    "json": Format(json.read_json, json.is_json, aliases=("label-studio", "doccano", "prodigy", "spacy")),
    "jsonl": Format(json.read_json, aliases=("ndjson",), by_line=True),
    "intents": Format(json.read_json),
    "rasa": Format(rasa.read_rasa, rasa.is_rasa),
    "excel": Format(excel.read_excel, excel.is_workbook, aliases=("xlsx", "xls", "ods"), binary=True),
    "parquet": Format(frames.read_parquet, frames.is_parquet, binary=True),
    "project": Format(project.read_project, project.is_project, binary=True),
    "fasttext": Format(lines.read_fasttext, by_line=True),
    "label-first": Format(lines.read_label_first, by_line=True),
    "lines": Format(lines.read_lines, aliases=("txt", "text"), by_line=True),
}
#: These have no row, because their reader depends on the dialect that is detected.
DELIMITED = ("csv", "tsv")
_EXPORT = "Export the texts and labels as CSV or JSON Lines"
_UNSUPPORTED = [
    (rb"%PDF-", "a PDF", _EXPORT),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a", "an image", _EXPORT),
    (rb"SQLite format 3\x00", "an SQLite database, and no labelling project", _EXPORT),
    (rb"\x80[\x02-\x05][\x95}\]c(]", "a Python pickle, which is unsafe to open", _EXPORT),
    (rb"ARROW1\x00", "an Arrow or Feather file", "Save it as Parquet or CSV"),
    (rb"\{\\rtf", "rich text", "Save it as plain text"),
    (rb"Rar!\x1a|7z\xbc\xaf|\x28\xb5\x2f\xfd|(?s:.{257})ustar(\x00|  \x00)", "an archive", "Unpack it first"),
    (rb"version https://git-lfs", "a Git LFS pointer, not the data", "Run `git lfs pull`"),
]
_MARKUP = re.compile(rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html[ >]|\?xml )")


def format_named(name: str) -> str:
    """The format that `--format NAME` means."""
    key, known = str(name).lower().lstrip(".").replace("_", "-"), [*DELIMITED, *FORMATS, *FOLDER_FORMATS]
    key = next((own for own, format in FORMATS.items() if key in format.aliases), key)
    if key not in known:
        raise InputError(f"{option('format', name)}: no such format. Choose from {', '.join(known)}, or leave it out.")
    return key


def read_table(source: Source, request: Request, reader: Reader | None = None) -> Table:
    """Give `reader` to skip detection, for a source that is already decoded."""
    reader = reader or detect_reader(source, request)
    table = reader(_unwrapped(source, request) if source.encoding else source, request)
    table.encoding = source.encoding
    table.warnings[:0] = source.warnings
    return table


def detect_reader(source: Source, request: Request) -> Reader:
    """Choose the reader for a source. Unless its format is binary, the source is decoded in place."""
    name, asked = source.name, request.format
    if asked in FOLDER_FORMATS:
        raise InputError(
            f"{name}: {option('format', asked)} is for a folder. Give the folder, or leave the option out."
        )
    if not source.data and request.predicting:
        return lines.read_lines
    if not source.data:
        raise empty_error(name)
    for own, format in FORMATS.items():
        if format.binary and (asked == own or (format.matches and format.matches(source, request))):
            return format.read
    if asked is None:
        refuse_unsupported(source)
    if source.encoding is None:
        source.encoding, source.warnings = decode([source], request.encoding)
    source = _unwrapped(source, request)
    if asked in FORMATS:
        return FORMATS[asked].read
    for format in FORMATS.values():
        if request.detects_format and not format.binary and format.matches and format.matches(source, request):
            return format.read
    return _delimited_or_lines(source, request)


def empty_error(name: str) -> InputError:
    return InputError(f"{name}: it is empty. Give data with one text per row.")


def refuse_unsupported(source: Source) -> None:
    """Name the common kinds of file that would otherwise be taken for lines of text."""
    for signature, kind, remedy in _UNSUPPORTED:
        if re.match(signature, source.data):
            raise InputError(f"{source.name}: this is {kind}. {remedy}.")
    if source.name != STANDARD_INPUT and _MARKUP.match(source.data):
        raise InputError(f"{source.name}: this is HTML or XML. If it is a download, fetch the raw file. {_EXPORT}.")
    if source.suffix == ".spacy":
        raise InputError(f"{source.name}: this is spaCy's binary format. Export JSON Lines with 'text' and 'cats'.")


def _unwrapped(source: Source, request: Request) -> Source:
    """The source without a DOS end-of-file mark or Markdown's code fences. Line numbers stay as they are."""
    chunks = [replace(chunk) for chunk in source.chunks]
    first, last = chunks[0], chunks[-1]
    if last.data[-2:] in (b"\n\x1a", b"\x1a"):
        last.data = last.data[:-1]
    if first.data.startswith(b"```") and not request.predicting:
        first.data = re.sub(rb"\A```\w*(?=\r?\n)", b"", first.data)
        last.data = re.sub(rb"(?m)^```(?=\s*\Z)", b"", last.data)
    return replace(source, chunks=chunks)


def _delimited_or_lines(source: Source, request: Request) -> Reader:
    """Choose among the formats that have no signature, by weighing one against another."""
    data, head = source.data, head_text(source.data)
    if sep_line := csv.SEPARATOR_LINE.match(data):
        separator = sep_line[1].decode()
        fit = best_dialect(data, head[sep_line.end() :], request, separator)
        return partial(csv.read_delimited, dialect=fit.dialect if fit else csv.Dialect(separator))
    declared, detecting = request.format or csv.SUFFIXES.get(source.suffix), request.detects_format
    first_lines = lines.split_lines(head, csv.cr_ends_lines(head))[:2000]
    fit = best_dialect(data, head, request, request.separator or ("\t" if request.format == "tsv" else None))
    if request.separator:
        if fit is not None and fit.split:
            return partial(csv.read_delimited, dialect=fit.dialect)
        raise InputError(
            f"{source.name}: {option('separator', request.separator)} does not occur in it. It begins:\n"
            f"{show_lines(first_lines)}\nGive what stands between its columns, or leave the option out."
        )
    sure_header = fit is not None and fit.header == SURE
    # A line with a fastText label is never a header.
    has_header = sure_header and not lines.is_fasttext(first_lines[:1])
    if detecting and not has_header and declared != "csv" and lines.is_fasttext(first_lines):
        return lines.read_fasttext
    if detecting and not request.predicting and not request.columns:
        _refuse_structured(source, fit, first_lines)
    expects_table = bool(declared or request.columns or (request.header and fit and fit.regular >= 0.9))
    if fit is not None and not is_table(fit, head, expected=expects_table, request=request):
        # Positions past the first can only mean a table, however little the content says so.
        fit = fit if fit.split >= 0.8 and any(str(column) != "1" for column in request.columns) else None
    sure_table = fit is not None and (expects_table or sure_header or fit.tabbed)
    expects_labels = not request.predicting or request.earlier.get("format") == "label-first"
    if detecting and not sure_table and expects_labels and lines.is_label_first(first_lines[bool(request.header) :]):
        return lines.read_label_first
    if fit is not None:
        return partial(csv.read_delimited, dialect=fit.dialect)
    if declared or (request.expected_names and request.columns):
        dialect = csv.Dialect.of("\t" if declared == "tsv" else ",", data, head=head)
        return partial(csv.read_delimited, dialect=dialect, one_column=True)
    return json.read_json if source.suffix in json.SUFFIXES and head.strip() else lines.read_lines


def _refuse_structured(source: Source, fit: DialectFit | None, first_lines: list[str]) -> None:
    """Texts may themselves be code or markup, so a header, or a plain label on every line, outweighs their syntax."""
    if fit is not None and fit.header_without_code:
        return
    syntax = structured.syntax_of_suffix(source.suffix)
    # Below an opening of its own, as in ARFF, a file may go on like a table.
    is_table_throughout = fit is not None and fit.labels_without_code and not fit.titles
    if syntax is None and not is_table_throughout and not lines.start_with_usual_labels(first_lines):
        syntax = structured.syntax_of_lines(first_lines)
    if syntax:
        download = " If it is a download, fetch the raw file." if syntax.startswith("HTML") else ""
        raise InputError(
            f"{source.name}: this is {syntax}, which textclf does not read. It begins:\n{show_lines(first_lines)}\n"
            f"{_EXPORT}.{download} If each line really is one text, give {option('format', 'lines')}, label-first, "
            "csv or tsv."
        )
