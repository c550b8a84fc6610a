"""Reads what labels mean: a list of their names, each with any number of descriptions."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from textclf.errors import InputError
from textclf.findings import Finding
from textclf.readers.columns.names import label_rank, name_key
from textclf.readers.decoding import decode
from textclf.readers.files import open_source
from textclf.readers.labels.keys import Label, clean_label
from textclf.readers.labels.normalize import require_few_labels

#: A file, a list of labels, or a dict from a label to one description, to several, or to None.
GivenDescriptions: TypeAlias = "str | os.PathLike[str] | Iterable[Label] | Mapping[Label, str | Iterable[str] | None]"
#: For each label, the texts that stand for it.
Descriptions = dict[Label, list[str]]

_CODE = re.compile(r"(label|class|cat|category|topic|c|l)? ?\d*")


def read_descriptions(given: GivenDescriptions) -> tuple[Descriptions, list[Finding]]:
    """A label's name is among its texts if it is words."""
    findings: list[Finding] = []
    if isinstance(given, str | os.PathLike):
        source, (lines, findings) = os.fspath(given), _read_lines(Path(given))
    elif isinstance(given, Iterable):
        source, lines = "label_descriptions", _listed(given)
    else:
        raise InputError(f"label_descriptions must be a file, a list of labels or a dict (got {given!r:.60}).")
    found: Descriptions = {}
    for label, description in lines:
        texts = found.setdefault(label, [name] if (name := as_words(label)) else [])
        texts += [description.strip()] if description.strip() not in ("", *texts) else []
    if not found:
        raise InputError(f"{source} names no label. Give one label a line, and after a tab any description.")
    require_few_labels(source, len(found))
    return found, findings


def as_words(label: Label) -> str:
    """Gives "card arrival" for `card_arrival`, `CardArrival` or `CARD-ARRIVAL`. Empty for a number or a code."""
    words = name_key(label) if isinstance(label, str) else ""
    # Marks such as Hindi's vowel signs are no word characters to `name_key`.
    words = words if words.isascii() else str(label).casefold()
    words = " ".join(words.replace("_", " ").split())
    return "" if _CODE.fullmatch(words) or not re.search(r"[^\W\d_]{2}|[^\x00-\u052f]", words) else words


def _read_lines(path: Path) -> tuple[list[tuple[Label, str]], list[Finding]]:
    source = open_source(path)
    if source.data.startswith(b"PK\x03\x04"):
        raise InputError(f"{path} is a workbook. Save it as tab-separated text: a label, a tab, its description.")
    _, findings = decode([source], None)
    lines = [line for line in re.split(r"\r\n|\r|\n", source.data.decode()) if line.strip()]
    # A spreadsheet puts quotation marks around a cell that holds a comma or one of its own.
    cells = [
        [re.sub(r'^"(.*)"$', r"\1", cell.strip()).replace('""', '"') for cell in line.split("\t")] for line in lines
    ]
    if (
        cells
        and label_rank(cells[0][0]) in (0, 2)
        and [name_key(cell) for cell in cells[0][1:2]] in ([], ["description"])
    ):
        findings.append(Finding("possible_header", f"{path}: the first line, {lines[0]!r}, is taken for a header."))
        del lines[0], cells[0]
    if path.suffix.lower() == ".csv" and "\t" not in "".join(lines) and any(re.search("[,;]", line) for line in lines):
        raise InputError(
            f"{path}: a tab must stand between a label and its description. Save it as tab-separated text."
        )
    if nameless := [line for line, row in zip(lines, cells, strict=True) if not clean_label(row[0])]:
        raise InputError(f"{path}: the line {nameless[0]!r:.60} has no label before its tab. Add it.")
    return [(clean_label(label), " ".join(rest)) for label, *rest in cells], findings


def _listed(given: Iterable[Label] | Mapping[Label, str | Iterable[str] | None]) -> list[tuple[Label, str]]:
    lines: list[tuple[Label, str]] = []
    for label, value in (given if isinstance(given, Mapping) else dict.fromkeys(given)).items():
        texts = (
            [value or ""] if isinstance(value, str | None) else [*value, ""] if isinstance(value, Iterable) else [value]
        )
        label = label.item() if hasattr(label, "item") else label
        if not (isinstance(label, str | int) and all(isinstance(text, str) for text in texts)):
            raise InputError(f"label_descriptions has {value!r:.60} for {label!r:.60}. Give strings for each label.")
        lines += [(label, text) for text in texts]
    return lines
