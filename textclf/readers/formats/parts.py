"""Understands a folder that holds one table in parts, as Spark, Dask and Arrow write it."""

import re
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from textclf.readers.packing import README, SYSTEM_FILES

_PART = re.compile(r"part[-._]?\d.*\.(parquet|csv|tsv|jsonl?)(\.(gz|bz2))?")
# What tells one part from the next: a counter or a random id.
_COUNTER = re.compile(r"[0-9a-f]{8}[-0-9a-f]*|\d+")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def part_files(folder: Path) -> list[Path]:
    """The parts in sorted order, or none if the folder holds anything else."""
    files = _files(folder)
    if all(file.suffix == ".parquet" for file in files):
        # Splits such as train-0 and test-0 are tables of their own.
        are_parts = len({_COUNTER.sub("", file.name) for file in files}) == 1
    else:
        are_parts = all(file.parent == folder and _PART.fullmatch(file.name) for file in files)
    return files if are_parts else []


def partition_values(path: Path) -> dict[str, str | None]:
    """The columns that folders such as "label=spam" hold in place of the file."""
    folders = takewhile(lambda name: "=" in name, reversed(path.parent.parts))
    pairs = [map(unquote, name.split("=", 1)) for name in folders]
    return {name: None if value == _NO_VALUE else value for name, value in reversed(pairs)}


def _files(folder: Path) -> list[Path]:
    files = []
    for entry in sorted(folder.iterdir()):
        if "=" in entry.name and entry.is_dir() and not entry.is_symlink():
            files += _files(entry)
        elif not (entry.name.startswith("_") or SYSTEM_FILES.fullmatch(entry.name) or README.fullmatch(entry.name)):
            files.append(entry)
    return files
