"""Reads a folder: one subfolder per class, one file per class, or loose documents."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from textclf.errors import InputError, option
from textclf.readers.columns.names import label_rank
from textclf.readers.columns.profile import Profile
from textclf.readers.corpus import Origin, Skipped
from textclf.readers.decoding import decode, is_binary
from textclf.readers.files import Chunk, Source, read_bytes
from textclf.readers.formats.lines import add_labels, read_lines
from textclf.readers.formats.structured import syntax_of_lines, syntax_of_suffix
from textclf.readers.options import Request
from textclf.readers.packing import README, SYSTEM_FILES
from textclf.readers.table import Table, listed

FOLDER_FORMATS = ("folder-per-class", "file-per-class", "documents")
ABOUT_THE_DATA = "describes the data"
_SPLITS = re.compile(r"(?i)train(ing)?|test(ing)?|dev|val|valid(ation)?|eval|holdout")
_NOT_CLASSES = re.compile(rf"{_SPLITS.pattern}|class(es)?|labels?|vocab|(part|chunk|batch|shard|data|file)[-_ ]?\d+")
_LABELS_FROM_FILES = "one text per line, labels from file names"
_LINES_OF_A_SURE_CLASS = 10
TABLE_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".xls", ".ods", ".parquet", ".gz"}
_DOCUMENT_SUFFIXES = {".pdf", ".doc", ".docx", ".png", ".jpg", ".jpeg", ".zip", ".xlsx", ".xls", ".gz", ".parquet"}


def read_folder(folder: Path, request: Request) -> list[Table]:
    if request.format not in (None, "lines", *FOLDER_FORMATS):
        raise InputError(
            f"{folder}: this is a folder, but {option('format', request.format)} is for a file. Name the file."
        )
    entries = _entries(folder)
    classes = [entry for entry in entries if entry.is_dir()]
    loose = [entry for entry in entries if not entry.is_dir()]
    table_files = [file.name for file in loose if file.suffix.lower() in TABLE_SUFFIXES]
    if table_files and len(classes) < 2 and request.format is None:
        raise InputError(f"{folder}: this folder holds data files ({listed(table_files)}). Name one of them.")
    by_line = request.format in ("file-per-class", "lines")
    if classes and not by_line:
        if request.format is None and (splits := _splits([entry.name for entry in classes])):
            raise InputError(f"{folder}: its folders are splits, not classes. Name one, such as {folder / splits[-1]}.")
        if len(classes) == 1 and not loose and any(entry.is_dir() for entry in _entries(classes[0])):
            # Unpacking an archive often adds a level.
            return read_folder(classes[0], request)
        files = [(file, entry.name) for entry in classes for file in _files_below(entry, {folder.resolve()})]
        nested = [file for file, _ in files if file.suffix.lower() in TABLE_SUFFIXES]
        if request.format is None and len(nested) * 2 > len(files):
            raise InputError(
                f"{folder}: its folders hold data files, such as {nested[0]}. Name those to read, or add "
                f"{option('format', 'folder-per-class')} if each file is one text."
            )
        return [_documents(folder, [*files, *((file, None) for file in loose)], request, labelled=True)]
    guessing = request.format is None and (not request.predicting or request.earlier.get("format") == "file-per-class")
    tables = _file_per_class(folder, loose, request) if guessing or by_line else []
    return tables or [_documents(folder, [(file, None) for file in loose], request, labelled=False)]


def label_by_file(tables: list[Table], paths: Sequence[Path], *, asked: bool = False) -> bool:
    """Label each table of lines by its file's name, unless the names are plainly not classes."""
    if not asked:
        _refuse_parallel_files(tables, paths)
    stems = [Path(path.name.removesuffix(".gz").removesuffix(".txt") + ".txt").stem for path in paths]
    # "reviews.pos" and "reviews.neg" differ in their suffixes.
    same_stem = len({Path(stem).stem for stem in stems}) == 1
    names = [Path(stem).suffix[1:] or stem if same_stem else Path(stem).stem for stem in stems]
    if len(set(names)) < 2 or (not asked and (_splits(names) or any(map(_NOT_CLASSES.fullmatch, names)))):
        return False
    for table, name in zip(tables, names, strict=True):
        add_labels(table, [name] * len(table), format="file-per-class", description=_LABELS_FROM_FILES)
    return True


def data_files(folder: Path) -> list[Path]:
    """The files directly in the folder, without those that describe it."""
    return [entry for entry in _entries(folder) if entry.is_file() and not README.fullmatch(entry.name)]


def _refuse_parallel_files(tables: list[Table], paths: Sequence[Path]) -> None:
    """A file of labels beside a file of texts would make two classes that any model tells apart."""
    profiles = [Profile(table.strings(0)[:3000]) for table in tables]
    texts = [index for index, found in enumerate(profiles) if found.prose and not found.label_like]
    for table, path, found in zip(tables, paths, profiles, strict=True):
        named = any(label_rank(word) == 0 or word == "y" for word in re.split(r"[\W_]+", path.name.lower()))
        alike = [index for index in texts if len(tables[index]) == len(table)]
        few_values = found.label_like and found.distinct > 1 and not found.prose
        if texts and (found.numeric or few_values or (named and not found.prose)) and (alike or named or found.numeric):
            raise InputError(
                f"{path} holds labels, and {paths[(alike or texts)[0]]} holds texts. To pair them line by line, give "
                f"the file of texts with {option('labels_from', path.as_posix())}. If each file is a class, add "
                f"{option('format', 'file-per-class')}."
            )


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
        return sorted((e for e in folder.iterdir() if not SYSTEM_FILES.fullmatch(e.name)), key=lambda e: e.name)
    except OSError as error:
        raise InputError(f"{folder}: cannot be read ({error.strerror}). Check its permissions.") from error


def _files_below(folder: Path, ancestors: set[Path]) -> list[Path]:
    # A link back to an ancestor would never end.
    if folder.resolve() in ancestors:
        return []
    inside = {*ancestors, folder.resolve()}
    return [file for entry in _entries(folder) for file in (_files_below(entry, inside) if entry.is_dir() else [entry])]


def _load(files: Sequence[Path], reasons: dict[int, str]) -> list[Source]:
    """A file that has a reason to be skipped comes back empty. One that is not text is added to `reasons`."""
    sources = []
    for row, file in enumerate(files):
        readable = file.is_file() and file.suffix.lower() not in _DOCUMENT_SUFFIXES
        data = read_bytes(file) if readable and row not in reasons else b""
        if not readable or is_binary(data):
            reasons[row] = "not a plain text file"
        sources.append(Source.of(file, Chunk(b"" if row in reasons else data)))
    return sources


def _documents(folder: Path, files: list[tuple[Path, str | None]], request: Request, *, labelled: bool) -> Table:
    paths, reasons = [file for file, _ in files], {}
    for row, (file, label) in enumerate(files):
        if label is None and README.fullmatch(file.name):
            reasons[row] = ABOUT_THE_DATA
        elif label is None and labelled and not request.predicting:
            reasons[row] = "outside the class folders"
    sources = _load(paths, reasons)
    encoding, warnings = decode(sources, request.encoding)
    texts = [re.sub(r"\r+\n|\r", "\n", source.data.decode()).rstrip("\n") for source in sources]
    columns: dict[str, list[str]] = {"text": texts}
    if labelled:
        columns["label"] = [label or "" for _, label in files]
    columns["file"] = [file.relative_to(folder).as_posix() for file in paths]
    origin = Origin(str(folder), range(1, len(files) + 1), "file", [str(file) for file in paths])
    table = Table("folder-per-class" if labelled else "documents", origin, list(columns.values()), list(columns))
    table.fixed = "one text per file" + (", labels from folder names" if labelled else "")
    table.encoding, table.warnings = encoding, warnings
    table.drop(reasons)
    return table


def _file_per_class(folder: Path, files: list[Path], request: Request) -> list[Table]:
    """A table of lines for each file, or no tables if each file looks like one text."""
    asked = request.format is not None
    reasons = {row: ABOUT_THE_DATA for row, file in enumerate(files) if README.fullmatch(file.name)}
    sources = _load(files, reasons)
    encoding, warnings = decode(sources, request.encoding)
    tables = [read_lines(source, request) for row, source in enumerate(sources) if row not in reasons]
    if not asked and not request.predicting and any(map(_is_structured, tables)):
        return []
    kept = [file for row, file in enumerate(files) if row not in reasons]
    # Classes are few and have many texts each; documents are many, and often numbered.
    numbered = sum(bool(re.search(r"\d", file.stem)) for file in kept) * 2 > len(kept)
    if not tables or (not asked and median(map(len, tables)) < (max(20, 2 * len(tables)) if numbered else 2)):
        return []
    if request.format != "lines" and not label_by_file(tables, kept, asked=asked):
        names = listed([file.name for file in kept])
        raise InputError(f"{folder}: its files ({names}) are not one per class. Name the file to read.")
    if not asked and median(map(len, tables)) < _LINES_OF_A_SURE_CLASS:
        message = f"{folder}: each file was taken for a class, and each of its few lines for a text."
        tables[0].warn("format_guessed", f"{message} If each file is one text, add {option('format', 'documents')}.")
    tables[0].encoding = encoding
    tables[0].warnings += warnings
    tables[0].skipped += [Skipped(row + 1, reason, str(files[row])) for row, reason in reasons.items()]
    return tables


def _is_structured(table: Table) -> bool:
    return bool(syntax_of_suffix(Path(table.name).suffix.lower()) or syntax_of_lines(table.strings(0)))
