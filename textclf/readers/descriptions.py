"""Reads what labels mean: a list of their names, each with any number of descriptions."""

import os
import re
import sqlite3
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from textclf.errors import InputError
from textclf.findings import Finding
from textclf.readers.columns.names import name_key
from textclf.readers.formats.project import project_labels
from textclf.readers.label_list import read_label_list
from textclf.readers.labels.keys import Label
from textclf.readers.labels.normalize import require_few_labels

#: A file, a list of labels, or a dict from a label to one description, to several, or to None.
GivenDescriptions: TypeAlias = "str | os.PathLike[str] | Iterable[Label] | Mapping[Label, str | Iterable[str] | None]"
#: For each label, the texts that stand for it.
Descriptions = dict[Label, list[str]]

_CODE = re.compile(r"(label|class|cat|category|topic|c|l)? ?\d*")


def read_descriptions(given: GivenDescriptions) -> tuple[Descriptions, list[Finding]]:
    """A label's name is among its texts if it is words."""
    findings: list[Finding] = []
    lines: Iterable[tuple[Label, str]]
    if isinstance(given, str | os.PathLike):
        source, (lines, findings) = os.fspath(given), read_label_list(Path(given))
    elif isinstance(given, Iterable):
        source, lines = "label_descriptions", _listed(given)
    else:
        raise InputError(f"label_descriptions must be a file, a list of labels or a dict (got {given!r:.60}).")
    found: Descriptions = {}
    for label, description in lines:
        texts = found.setdefault(label, [name] if (name := as_words(label)) else [])
        if description.strip() not in ("", *texts):
            texts.append(description.strip())
    if not found:
        raise InputError(f"{source} names no label. Give one label a line, and after a tab any description.")
    require_few_labels(source, len(found))
    return found, findings


def project_descriptions(database: sqlite3.Connection) -> dict[str, list[str]] | None:
    """Those of a labelling project that a model can learn from: not a bare code, and none for pairs of texts."""
    if any(has_pair for (has_pair,) in database.execute("SELECT pair NOT NULL FROM texts LIMIT 1")):
        return None
    found: dict[str, list[str]] = {}
    for label, description in project_labels(database):
        if description or as_words(label):
            found.setdefault(label, []).append(description)
    return found or None


def as_words(label: Label) -> str:
    """Gives "card arrival" for `card_arrival`, `CardArrival` or `CARD-ARRIVAL`. Empty for a number or a code."""
    words = name_key(label) if isinstance(label, str) else ""
    # Marks such as Hindi's vowel signs are no word characters to `name_key`.
    words = words if words.isascii() else str(label).casefold()
    words = " ".join(words.replace("_", " ").split())
    return "" if _CODE.fullmatch(words) or not re.search(r"[^\W\d_]{2}|[^\x00-\u052f]", words) else words


def _listed(given: Iterable[Label] | Mapping[Label, str | Iterable[str] | None]) -> list[tuple[Label, str]]:
    lines: list[tuple[Label, str]] = []
    for label, value in (given if isinstance(given, Mapping) else dict.fromkeys(given)).items():
        if isinstance(value, str | None):
            texts = [value or ""]
        else:
            texts = [*value, ""] if isinstance(value, Iterable) else [value]
        label = label.item() if hasattr(label, "item") else label
        if not (isinstance(label, str | int) and all(isinstance(text, str) for text in texts)):
            raise InputError(f"label_descriptions has {value!r:.60} for {label!r:.60}. Give strings for each label.")
        lines += [(label, text) for text in texts]
    return lines
