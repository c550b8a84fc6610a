"""What the user of a graph needs beside it: the names of its inputs, its labels, and its tokenizers' files."""

import json
import keyword
import re
from collections.abc import Sequence
from typing import Any, Literal, TypedDict

import numpy as np

from textclf.data.rows import Rows
from textclf.model.labels.hierarchy import Hierarchy
from textclf.model.model import Model
from textclf.readers import Text
from textclf.readers.corpus import column_name
from textclf.text.novelty import CHARACTERS_READ
from textclf.text.tokenizer import Tokenizer
from textclf.text.tokenizer_json import Json, compiled, definition_of, set_templates, templates_of
from textclf.text.truncation import Truncation

LABELS = "labels.json"
# For a tokenizer that must not cut a text, since the graph reads its end too.
_NO_LIMIT = 2**31 - 1
_USABLE_NAME = re.compile("[a-z][a-z0-9_]*")
_TAKEN_NAME = re.compile(
    "(input_ids|attention_mask|token_type_ids|feature)(_[0-9]+)?|(text|pair)(s|_bytes)|token_ids|segment_ids|"
    "padding_mask|probabilities|label|withheld|choice|levels|expected|self"
)


class ColumnInput(TypedDict):
    name: str
    kind: Literal["number", "category", "boolean"]
    input: str


def column_inputs(model: Model) -> list[ColumnInput]:
    """An input has its column's name, if every kind of graph allows that."""
    inputs = []
    for number, item in enumerate(model.layout.get("feature_columns", ()), 1):
        name = column_name(item["column"])
        is_usable = _USABLE_NAME.fullmatch(name) and not (_TAKEN_NAME.fullmatch(name) or keyword.iskeyword(name))
        inputs.append(ColumnInput(name=name, kind=item["kind"], input=name if is_usable else f"feature_{number}"))
    return inputs


def column_values(column: ColumnInput, rows: Rows) -> np.ndarray | list[str]:
    """What a graph takes of the column: strings for categories, and else numbers."""
    values = rows.columns[column["name"]]
    if column["kind"] == "category":
        return [str(value or "") for value in values]
    return np.array([{"true": 1, "false": 0}.get(str(value), value) for value in values], float)


def output_prefixes(model: Model) -> list[str]:
    """For each target, what the names of its outputs start with: its own name, if every kind of graph allows that."""
    if not (names := model.target_names):
        return [""]
    is_usable = all(_USABLE_NAME.fullmatch(name) for name in names)
    inputs = [column["input"] for column in column_inputs(model)]
    is_usable = is_usable and not any(column.startswith(f"{name}_") for name in names for column in inputs)
    return [f"{name}_" if is_usable else f"target_{number}_" for number, name in enumerate(names, 1)]


def labels_file(model: Model, **more: object) -> str:
    records = []
    for head, prefix in zip(model.heads, output_prefixes(model), strict=True):
        space = head.space
        record: dict[str, object] = {"name": head.target, "prefix": prefix} if prefix else {}
        record |= {"labels": space.classes, "thresholds": head.decision.label_thresholds}
        records.append(
            record | ({"paths": list(map(space.path, space.classes))} if isinstance(space, Hierarchy) else {})
        )
    whole = {"targets": records} if model.target_names else records[0]
    return json.dumps({**whole, **more, "columns": column_inputs(model)}, indent=1)


def targets_in(record: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """What a file of labels says of each target, by the prefix of its outputs."""
    return {own["prefix"]: own for own in record["targets"]} if "targets" in record else {"": record}


def texts_and_pairs(texts: Sequence[Text]) -> list[Sequence]:
    return [texts] if isinstance(texts[0], str) else list(zip(*texts, strict=True))


def tokenizer_files(tokenizers: Sequence[Tokenizer], suffix: str = "", *, graph_cuts: bool) -> dict[str, str]:
    """For tokenizers of one definition. With `graph_cuts`, they keep all that the graph may read of a text."""
    first, definition = tokenizers[0], json.loads(tokenizers[0].definition)
    length = max(map(_longest_input, tokenizers)) if graph_cuts else first.truncation.max_length
    if graph_cuts and first.paired and not first.has_segments:
        _mark_the_pair(definition)
    fixed = None if graph_cuts or first.padded_length == 1 else first.padded_length
    return _files(definition, suffix, length, first.pad_id, first.token(first.pad_id), fixed)


def byte_tokenizer_files(truncations: Sequence[Truncation], paired: bool) -> dict[str, str]:
    """A tokenizer whose ids are a text's bytes in UTF-8."""
    # ByteLevel spells a printable byte as itself, and the others as the characters from U+0100 on.
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(256) if byte not in printable]
    ids = {chr(byte): byte for byte in printable} | {chr(256 + place): byte for place, byte in enumerate(others)}
    splitter = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    definition = json.loads(
        definition_of({"pre_tokenizer": splitter, "model": {"type": "BPE", "vocab": ids, "merges": []}})
    )
    set_templates(definition, templates_of(definition))
    reads_ends = paired or any(item.long_text == "head_tail" for item in truncations)
    length = (
        _NO_LIMIT if reads_ends else 4 * (max(CHARACTERS_READ, *(item.character_limit for item in truncations)) + 1)
    )
    return _files(definition, "", length, 0, chr(256), None)


class StockTokenizer:
    """Makes a graph's inputs as its user would, with `tokenizers` alone."""

    def __init__(self, definition: str) -> None:
        self._tokenizer = compiled(definition)

    def __call__(self, texts: Sequence[Text]) -> list[np.ndarray]:
        """The ids, the mask and the segments."""
        encodings = self._tokenizer.encode_batch(list(texts))
        fields = "ids", "attention_mask", "type_ids"
        return [np.array([getattr(encoding, name) for encoding in encodings], np.int64) for name in fields]


def _longest_input(tokenizer: Tokenizer) -> int:
    """The tokens that a model reads of a text, with the special ones."""
    truncation = tokenizer.truncation
    if tokenizer.paired or truncation.long_text == "head_tail":
        return _NO_LIMIT
    more_windows = truncation.max_windows - 1 if truncation.long_text == "windows" else 0
    return truncation.max_length + more_windows * truncation.stride(tokenizer.room)


def _mark_the_pair(definition: Json) -> None:
    """The graph finds the pair by its segment, which RoBERTa's template leaves at 0."""
    templates = templates_of(definition)
    parts = templates["pair"]
    for part in parts[[part.get("seq") for part in parts].index("B") :]:
        part["type_id"] = 1
    set_templates(definition, templates)


def _files(
    definition: Json, suffix: str, length: int, pad_id: int, pad_token: str, fixed: int | None
) -> dict[str, str]:
    """The tokenizer truncates and pads by itself. JavaScript and transformers take that from a second file."""
    truncation = {"direction": "Right", "max_length": length, "strategy": "LongestFirst", "stride": 0}
    padding: dict[str, Any] = {"strategy": {"Fixed": fixed} if fixed else "BatchLongest", "direction": "Right"}
    padding |= {"pad_to_multiple_of": None, "pad_type_id": 0, "pad_id": pad_id, "pad_token": pad_token}
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": length, "pad_token": pad_token}
    return {
        f"tokenizer{suffix}.json": definition_of(definition | {"truncation": truncation, "padding": padding}),
        f"tokenizer{suffix}_config.json": json.dumps(config, indent=1),
    }
