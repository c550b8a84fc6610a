"""The one way in: turns any source into a Corpus."""

import csv
import io
import json
import sys
from pathlib import Path
from typing import Any

from textclf.errors import InputError
from textclf.readers.corpus import Corpus, Origin


def read(
    source: Any,
    *,
    text_column: Any = None,
    label_column: Any = None,
    group_column: Any = None,
    label_separator: Any = None,
    label_names: Any = None,
    merge_label_case: bool = False,
    sheet: Any = None,
    encoding: Any = None,
    format: Any = None,
    labels: str = "required",
    like: Any = None,
) -> Corpus:
    """Read texts and labels."""
    texts: list[str] = []
    found: list[Any] = []
    groups: list[str] = []
    origins = []
    paths = source if isinstance(source, list) else [source]
    for path in paths:
        try:
            content = sys.stdin.read() if str(path) == "-" else Path(path).read_text("utf-8-sig")
        except OSError as error:
            raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
        if content.startswith("{"):
            kind, rows = "jsonl", [json.loads(line) for line in content.split("\n") if line]
        elif "text" in content.partition("\n")[0].replace("\t", ",").split(","):
            kind = "tsv" if "\t" in content.partition("\n")[0] else "csv"
            rows = list(csv.DictReader(io.StringIO(content), delimiter="\t" if kind == "tsv" else ","))
        else:
            kind, rows = "lines", [{"text": line} for line in content.splitlines()]
        if not rows:
            raise InputError(f"{path}: the file is empty. Give a file with one text and its label per row.")
        origin = Origin(str(path), range(1 + kind.endswith("sv"), len(rows) + 2))
        origins.append((len(texts), origin))
        for line, row in zip(origin.lines, rows, strict=False):
            label = row.get(label_column or "label")
            if labels == "required" and label in (None, ""):
                raise InputError(f"{origin.at(line)}: the label is empty. Fill it in or remove the row.")
            texts.append(row["text"])
            found.append(label if isinstance(label, list) else str(label))
            groups.append(str(row.get(group_column)))
    return Corpus(
        texts,
        None if labels == "ignore" else found,
        ", ".join(map(str, paths)),
        kind,
        "utf-8",
        isinstance(found[0], list),
        groups if group_column else None,
        origins=origins,
    )
