"""Gives names to numbered labels, from a file that lists them."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from textclf.errors import InputError, option
from textclf.findings import Finding
from textclf.readers.corpus import Cell
from textclf.readers.decoding import decode
from textclf.readers.files import Chunk, Source, read_bytes
from textclf.readers.labels.keys import Label, label_key, visible
from textclf.readers.options import Request
from textclf.readers.table import Table, counted, listed

LabelNames = str | os.PathLike[str] | Sequence[str] | Mapping[int, str] | Mapping[str, str]

_USUAL_FILES = ("class.txt", "classes.txt", "labels.txt", "label.txt", "label_names.txt")
# As Hugging Face's ClassLabel marks the rows of a hidden test split.
_NO_LABEL = -1
_NUMBER = re.compile(r"-?[0-9]{1,9}")
_NUMBER_FIRST = re.compile(r"(?P<number>-?[0-9]{1,9})[ \t,:=]+(?P<name>.+)")
_NUMBER_LAST = re.compile(r"(?P<name>.+?) *[\t,:=] *(?P<number>-?[0-9]{1,9})")


def are_numbers(labels: Sequence[Label]) -> bool:
    return bool(labels) and all(_NUMBER.fullmatch(label_key(label)) for label in labels)


def number_of(label: Label) -> str:
    return str(int(label_key(label)))


def name_numbered_labels(table: Table, column: int, request: Request) -> dict[str, str]:
    """Put the file's own names, if it has any, in place of the column's numbers. Return the name of each number."""
    names = dict(enumerate(table.class_names.get(table.names[column], ()))) if table.names else {}
    if not names:
        return {}
    missing = [row for row, cell in enumerate(table.columns[column]) if cell == _NO_LABEL]
    if len(missing) < len(table) or request.labels == "required":
        table.drop(dict.fromkeys(missing, f"the label is {_NO_LABEL}, which stands for a missing one"))

    def named(cell: Cell) -> Cell:
        if isinstance(cell, list):
            return [named(item) for item in cell]
        return names.get(cell, None if cell == _NO_LABEL else cell) if isinstance(cell, int) else cell

    table.columns[column] = list(map(named, table.columns[column]))
    return {str(number): name for number, name in names.items()}


def names_by_number(given: LabelNames, labels: Sequence[Label], request: Request) -> dict[str, str]:
    """The name of each number, checked against the labels that occur."""
    source = str(given) if isinstance(given, str | os.PathLike) else "label_names"
    names = _load(Path(given)) if isinstance(given, str | os.PathLike) else given
    if not names:
        raise InputError(f"{source}: it lists no names. Put one name per line, in the order of the numbers.")
    if not are_numbers(labels):
        # A file that textclf wrote has the names, and the files beside it the numbers.
        known = set(names.values() if isinstance(names, Mapping) else names)
        if not (labels := [label for label in labels if label not in known]):
            return {}
    if words := [label for label in labels if not are_numbers([label])]:
        raise InputError(
            f"{source}: {option('label_names')} is for numbered labels, but the data has {listed(words)}. "
            f"Leave it out, or add {option('label_separator')} if a cell holds several numbers."
        )
    numbers = {int(number_of(label)) for label in labels}
    if isinstance(names, Mapping):
        named = {label_key(number): str(name) for number, name in names.items()}
    else:
        first = int(min(numbers) > 0 and max(numbers) == len(names))
        named = {str(number): str(name) for number, name in enumerate(names, first)}
        if min(numbers) > 0 and max(numbers) < len(names) and not request.as_released:
            named = request.earlier.get("label_names", {})
            if list(named.values()) != list(map(str, names)):
                raise InputError(
                    f"{source}: the labels include neither 0 nor {len(names)}, so it is unclear whether the first name "
                    "is that of 0 or of 1. Start each line with its number, or in Python give a dict by number."
                )
    if unnamed := sorted(number for number in numbers if str(number) not in named):
        raise InputError(
            f"{source}: it has {counted(len(named), 'name')}, and none for {listed(unnamed)}. "
            "Put one name per line in the order of the numbers, or start each line with its number."
        )
    return named


def listed_names(given: LabelNames) -> list[str]:
    """The names in the order of their lines, or of their numbers."""
    names = _load(Path(given)) if isinstance(given, str | os.PathLike) else given
    if not isinstance(names, Mapping):
        return list(map(str, names))
    numbered = [(int(number) if are_numbers([number]) else 0, str(name)) for number, name in names.items()]
    return [name for _, name in sorted(numbered, key=lambda item: item[0])]


def suggest_label_names(path: Path, labels: Sequence[Label]) -> list[Finding]:
    """Point at a list of names beside the data. It may belong to another file, so it is never applied unasked."""
    if are_numbers(labels):
        for candidate in (path.parent / name for name in _USUAL_FILES):
            if candidate != path and candidate.is_file():
                message = f"The labels are numbers, and {candidate.name} lies beside the data."
                remedy = option("label_names", candidate.as_posix())
                return [Finding("label_names_available", f"{message} To use its names, add {remedy}")]
    return []


def _load(path: Path) -> list[str] | dict[str, str]:
    source = Source.of(path, Chunk(read_bytes(path)))
    decode([source], encoding=None)
    text = source.data.decode().strip()
    if path.suffix.lower() == ".json":
        return _from_json(text, path)
    lines = [visible(line) for line in re.split(r"\r*\n|\r", text)] if text else []
    for pattern in (_NUMBER_FIRST, _NUMBER_LAST):
        matches = [pattern.fullmatch(line) for line in lines if line]
        numbered = {str(int(match["number"])): match["name"] for match in matches if match}
        # "1 star", "2 stars" are names, although they begin with numbers.
        if len(numbered) == len(matches) == len({name.rstrip("s") for name in numbered.values()}):
            return numbered
    if "" in lines:
        raise InputError(f"{path}, line {lines.index('') + 1}: the name is empty. Fill it in or remove the line.")
    return lines


def _from_json(text: str, path: Path) -> list[str] | dict[str, str]:
    try:
        names = json.loads(text)
    except (ValueError, RecursionError):
        names = None
    if isinstance(names, list):
        return [str(name) for name in names]
    if not isinstance(names, dict):
        raise InputError(f'{path}: not a JSON list or object of names. Write it as ["first", "second"].')
    if all(isinstance(number, int) for number in names.values()):
        return {str(number): name for name, number in names.items()}
    return {number: str(name) for number, name in names.items()}
