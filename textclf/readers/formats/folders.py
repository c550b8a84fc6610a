"""Reads a folder: one subfolder per class, one file per class, or loose documents."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from textclf.errors import InputError
from textclf.readers.corpus import Origin
from textclf.readers.decoding import Decoded, decode, is_binary
from textclf.readers.files import read_bytes
from textclf.readers.formats.lines import read_lines, split_lines
from textclf.readers.formats.sniff import uses_returns
from textclf.readers.options import Request
from textclf.readers.table import Table, listed

FOLDER_FORMATS = ("folder-per-class", "file-per-class", "documents")
_SYSTEM_FILES = re.compile(r"(?i)\..*|__macosx|__pycache__|thumbs\.db|desktop\.ini|~\$.*")
_ABOUT_THE_DATA = re.compile(r"(?i)(.*[._-])?(readme|licen[cs]e|citation)([._-].*)?")
_SPLITS = re.compile(r"(?i)train(ing)?|test(ing)?|dev|val|valid(ation)?|eval|holdout")
_NOT_CLASSES = re.compile(rf"{_SPLITS.pattern}|class(es)?|labels?|vocab|(part|chunk|batch|shard|data|file)[-_ ]?\d+")
_FEW_LINES = 10
_TABLE_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".xls", ".ods", ".parquet", ".gz"}
_DOCUMENT_SUFFIXES = {".pdf", ".doc", ".docx", ".png", ".jpg", ".jpeg", ".zip", ".xlsx", ".xls", ".gz", ".parquet"}


def read_folder(folder: Path, request: Request) -> list[Table]:
    if request.format not in (None, "lines", *FOLDER_FORMATS):
        raise InputError(f"{folder}: this is a folder, but --format {request.format} is for a file. Name the file.")
    entries = _entries(folder)
    classes = [entry for entry in entries if entry.is_dir()]
    loose = [entry for entry in entries if not entry.is_dir()]
    data_files = [file.name for file in loose if file.suffix.lower() in _TABLE_SUFFIXES]
    if data_files and len(classes) < 2 and request.format is None:
        raise InputError(f"{folder}: this folder holds data files ({listed(data_files)}). Name one of them.")
    if classes and request.format not in ("file-per-class", "lines"):
        if request.format is None and (splits := _splits([entry.name for entry in classes])):
            raise InputError(f"{folder}: its folders are splits, not classes. Name one, such as {folder / splits[-1]}.")
        if len(classes) == 1 and not loose and any(entry.is_dir() for entry in _entries(classes[0])):
            # Unpacking an archive often adds a level.
            return read_folder(classes[0], request)
        files = [(file, entry.name) for entry in classes for file in _files_below(entry, {folder.resolve()})]
        tables = [file for file, _ in files if file.suffix.lower() in _TABLE_SUFFIXES]
        if request.format is None and len(tables) * 2 > len(files):
            raise InputError(
                f"{folder}: its folders hold data files, such as {tables[0]}. Name those to read, or add "
                "--format folder-per-class if each file is one text."
            )
        return [_documents(folder, [*files, *((file, None) for file in loose)], request, labelled=True)]
    return _flat_folder(folder, loose, request)


def label_by_file(tables: list[Table], paths: Sequence[Path], *, asked: bool = False) -> bool:
    """Label each table of lines by its file's name, unless the names are plainly not classes."""
    stems = [Path(path.name.removesuffix(".gz").removesuffix(".txt") + ".txt").stem for path in paths]
    # "reviews.pos" and "reviews.neg" differ in their suffixes.
    same_stem = len({Path(stem).stem for stem in stems}) == 1
    names = [Path(stem).suffix[1:] or stem if same_stem else Path(stem).stem for stem in stems]
    if len(set(names)) < 2 or (not asked and (_splits(names) or any(map(_NOT_CLASSES.fullmatch, names)))):
        return False
    for table, name in zip(tables, names, strict=True):
        table.columns.append([name] * len(table))
        table.names, table.format = ["text", "label"], "file-per-class"
        table.fixed = "one text per line, labels from file names"
    return True


def _splits(names: list[str]) -> list[str]:
    """The names, if most of them say train, test or the like. Classes such as "test_results" come with no "train"."""
    whole = [name for name in names if _SPLITS.fullmatch(name)]
    words = {name: re.split(r"[\W_]+", name.lower()) for name in names}
    inside = [name for name in names if any(map(_SPLITS.fullmatch, words[name]))]
    paired = 0 < sum("train" in words[name] for name in inside) < len(inside)
    found = inside if paired else whole
    return found if len(found) * 2 > len(names) else []


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted((e for e in folder.iterdir() if not _SYSTEM_FILES.fullmatch(e.name)), key=lambda e: e.name)
    except OSError as error:
        raise InputError(f"{folder}: cannot be read ({error.strerror}). Check its permissions.") from error


def _files_below(folder: Path, parents: set[Path]) -> list[Path]:
    # A link back to a parent would never end.
    if folder.resolve() in parents:
        return []
    inside = {*parents, folder.resolve()}
    return [file for entry in _entries(folder) for file in (_files_below(entry, inside) if entry.is_dir() else [entry])]


def _load(folder: Path, files: Sequence[Path], reasons: dict[int, str], request: Request) -> Decoded:
    """Decode the files. One that is no text comes back empty, with its reason added to `reasons`."""
    pieces = []
    for row, file in enumerate(files):
        readable = file.is_file() and file.suffix.lower() not in _DOCUMENT_SUFFIXES
        data = read_bytes(file) if readable and row not in reasons else b""
        if not readable or is_binary(data):
            reasons[row] = "not a plain text file"
        pieces.append(b"" if row in reasons else data)
    return decode(pieces, [str(file) for file in files], str(folder), request.encoding)


def _documents(folder: Path, files: list[tuple[Path, str | None]], request: Request, *, labelled: bool) -> Table:
    paths, reasons = [file for file, _ in files], {}
    for row, (file, label) in enumerate(files):
        if label is None and _ABOUT_THE_DATA.fullmatch(file.name):
            reasons[row] = "describes the data"
        elif label is None and labelled and not request.predicting:
            reasons[row] = "outside the class folders"
    decoded = _load(folder, paths, reasons, request)
    texts = [re.sub(r"\r+\n|\r", "\n", piece.decode()).rstrip("\n") for piece in decoded.pieces]
    columns: dict[str, list] = {"text": texts}
    if labelled:
        columns["label"] = [label or "" for _, label in files]
    columns["file"] = [file.relative_to(folder).as_posix() for file in paths]
    origin = Origin(str(folder), range(1, len(files) + 1), "file", [str(file) for file in paths])
    table = Table("folder-per-class" if labelled else "documents", origin, list(columns.values()), list(columns))
    table.fixed = "one text per file" + (", labels from folder names" if labelled else "")
    table.encoding, table.warnings = decoded.encoding, decoded.warnings
    table.drop(reasons)
    return table


def _flat_folder(folder: Path, files: list[Path], request: Request) -> list[Table]:
    by_line = request.format in ("file-per-class", "lines")
    guessing = request.format is None and (not request.predicting or request.like.get("format") == "file-per-class")
    if by_line or guessing:
        reasons = {row: "describes the data" for row, file in enumerate(files) if _ABOUT_THE_DATA.fullmatch(file.name)}
        decoded = _load(folder, files, reasons, request)
        kept = [row for row in range(len(files)) if row not in reasons]
        texts = [decoded.pieces[row].decode() for row in kept]
        tables = [
            read_lines(split_lines(text, uses_returns(text[: 2**16])), str(files[row]), request)
            for row, text in zip(kept, texts, strict=True)
        ]
        # Classes are few and have many texts each; documents are many, and often numbered.
        numbered = sum(bool(re.search(r"\d", files[row].stem)) for row in kept) * 2 > len(kept)
        if tables and (by_line or median(map(len, tables)) >= (max(20, 2 * len(tables)) if numbered else 2)):
            if request.format != "lines" and not label_by_file(tables, [files[row] for row in kept], asked=by_line):
                names = listed([files[row].name for row in kept])
                raise InputError(f"{folder}: its files ({names}) are not one per class. Name the file to read.")
            if not by_line and median(map(len, tables)) < _FEW_LINES:
                message = f"{folder}: each file was taken for a class, and each of its few lines for a text."
                remedy = "If each file is one text, add --format documents."
                tables[0].warn("format_guessed", f"{message} {remedy}")
            tables[0].warnings += decoded.warnings
            for table in tables:
                table.encoding = decoded.encoding
            everything = Origin(str(folder), (), "file", [str(file) for file in files])
            tables[0].skipped += [everything.skipped(row + 1, reason) for row, reason in reasons.items()]
            return tables
    return [_documents(folder, [(file, None) for file in files], request, labelled=False)]
