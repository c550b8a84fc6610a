"""Reads the intents of Rasa's NLU training data, which is YAML."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from textclf.errors import InputError
from textclf.readers.corpus import Origin
from textclf.readers.files import Source
from textclf.readers.options import Request
from textclf.readers.table import Table

if TYPE_CHECKING:
    import yaml

_SECTION = re.compile(rb"""(?m)^["']?nlu["']?: *(#.*)?\r?$""")
# An entity is marked as [Berlin](city), as [Berlin]{"entity": "city"}, or with a list of such objects.
_ENTITY = re.compile(r"\[([^\[\]]+)\](\([^()]+\)|\{[^{}]+\}|\[\s*\{[^\[\]]+\}\s*\])")
# How much more text than the file holds its aliases may stand for.
_ALIASED_CHARACTERS = 2**20


def is_rasa(source: Source, request: Request) -> bool:
    return _SECTION.search(source.data, 0, 2**20) is not None and b"intent:" in source.data


def read_rasa(source: Source, request: Request) -> Table:
    lines: list[int] = []
    texts: list[str] = []
    intents: list[str] = []
    table = Table("rasa", Origin(source.name, lines), [texts, intents], ["text", "label"])
    table.fixed, room = "examples of Rasa intents", len(source.data)
    for item in _items(source):
        fields = _fields(item)
        if "intent" not in fields or "examples" not in fields:
            table.skip(item.start_mark.line + 1, "not an intent with examples")
            continue
        for line, text in _examples(fields["examples"]):
            if (room := room - len(text or "") - 1) < -_ALIASED_CHARACTERS:
                raise InputError(f"{table.origin.at(line)}: YAML aliases repeat these examples. Write each one once.")
            if text is None:
                table.skip(line, "not an example, which starts with '- '")
                continue
            lines.append(line)
            texts.append(_ENTITY.sub(r"\1", text).strip())
            intents.append(_text(fields["intent"]) or "")
    return table


def _items(source: Source) -> "list[yaml.Node]":
    import yaml

    try:
        # Nodes keep their line numbers, and no value becomes a number or a boolean: `yes` and `no` are common intents.
        documents = list(yaml.compose_all(source.data.decode(), yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{source.name}, line {mark.line + 1}" if mark else source.name
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise InputError(f"{place}: not valid YAML ({cause}). Repair it; `rasa data validate` helps.") from None
    sections = [section for document in documents if (section := _fields(document).get("nlu"))]
    if not sections or not all(section.id == "sequence" for section in sections):
        raise InputError(f"{source.name}: it has no list of intents under 'nlu:'. Give Rasa's nlu.yml.")
    return [item for section in sections for item in section.value]


def _examples(node: "yaml.Node") -> Iterator[tuple[int, str | None]]:
    """Each example's line and text. They are the lines of one block, or a list in which each has its `text`."""
    if node.id == "sequence":
        for item in node.value:
            yield item.start_mark.line + 1, _text(_fields(item).get("text", item))
        return
    first_line = node.start_mark.line + 1 + (getattr(node, "style", None) == "|")
    for line, content in enumerate((_text(node) or "?").split("\n"), first_line):
        if content := content.strip():
            yield line, content[1:] if content.startswith("-") else None


def _fields(node: "yaml.Node") -> "dict[str | None, yaml.Node]":
    return {_text(key): value for key, value in node.value} if node.id == "mapping" else {}


def _text(node: "yaml.Node") -> str | None:
    return node.value if node.id == "scalar" else None
