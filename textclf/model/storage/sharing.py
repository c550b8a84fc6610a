"""Takes out of a model whatever is private, before it is saved, pickled or exported."""

import json
import re
from dataclasses import replace
from typing import Any, TypeVar

from textclf.model.head import Head
from textclf.model.member import Member
from textclf.model.model import Model, Probes
from textclf.model.stages.columns import Columns
from textclf.settings import Settings
from textclf.support.path_aliases import with_aliases
from textclf.text.fitting import without_long_numbers
from textclf.text.private import LONG_NUMBER, redacted
from textclf.text.tokenizer import Tokenizer

Stored = TypeVar("Stored")

# The keys of the records under which there is free text. Labels and the names of columns are needed as they are.
_PROSE_KEYS = ("message", "stop_message", "reason", "name", "fallbacks", "files")


def shareable(model: Model) -> Model:
    """Only a model of an earlier release can answer otherwise than before, and only for rows with a long number."""
    return replace(
        model,
        settings=_settings(model.settings),
        members=list(map(_member, model.members)),
        heads=[_head(head, len(model.seen.training_keys)) for head in model.heads],
        data=shareable_record(model.data),
        training=shareable_record(model.training),
        probes=_probes(model.probes),
    )


def shareable_record(record: Stored, key: str | None = None) -> Stored:
    """The record of a run, with aliases among its settings, and nothing private in its messages."""
    value: Any = record
    if key == "settings":
        value = with_aliases(value)
    elif key == "recipe":
        value = _recipe(value)
    elif isinstance(value, dict) and key != "layout":
        value = {name: shareable_record(item, name) for name, item in value.items()}
    elif isinstance(value, list):
        value = [shareable_record(item, key) for item in value]
    elif isinstance(value, str) and key in _PROSE_KEYS:
        value = redacted(value)
    return value


def _recipe(toml: str) -> str:
    def aliased(line: re.Match[str]) -> str:
        return f"{line[1]} = {json.dumps(with_aliases(json.loads(line[2]), line[1]), ensure_ascii=False)}"

    return re.sub(r'(?m)^(\w+) = (".*")$', aliased, toml)


def _settings(settings: Settings) -> Settings:
    return settings.model_copy(update=with_aliases({"pretrained": settings.pretrained, "network": settings.network}))


def _member(member: Member) -> Member:
    tokenizer = member.tokenizer
    if isinstance(tokenizer, Tokenizer):
        definition = without_long_numbers(tokenizer.definition)
        if definition != tokenizer.definition:
            options = tokenizer.truncation, tokenizer.paired, tokenizer.pad_id, tokenizer.padded_length
            tokenizer = Tokenizer(definition, *options)
    return replace(member, settings=_settings(member.settings), tokenizer=tokenizer)


def _head(head: Head, text_count: int) -> Head:
    if detector := head.novelty_detector:
        head = head.with_novelty(detector.with_rare_words_hashed(text_count))
    if stage := head.stage(Columns):
        head = head.with_stage(replace(stage, columns=[column.without_private_points() for column in stage.columns]))
    if report := head.validation:
        head = replace(head, validation={**report, "warnings": shareable_record(report["warnings"])})
    return head


def _probes(probes: Probes) -> Probes:
    kept = [row for row, text in enumerate(probes.texts) if not LONG_NUMBER.search(str(text))]
    probabilities = [probes.probabilities[row] for row in kept] if probes.probabilities else []
    return replace(probes, texts=[probes.texts[row] for row in kept], probabilities=probabilities)
