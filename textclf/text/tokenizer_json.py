"""Reads and edits a tokenizer.json, in the format that `tokenizers` 0.2x, 1.0 and JavaScript all read.

That format has the version "1.0". `tokenizers` 1.0 writes "2.0", which only it reads, so its output is never kept.
"""

import json
import os
import re
from typing import Any, NotRequired, TypedDict

import tokenizers

from textclf.errors import ModelFolderError
from textclf.text.vocabulary import CONTINUATION, UNKNOWN

Json = dict[str, Any]

VERSION = "1.0"
_IS_PORTABLE = re.compile(r'\s*\{\s*"version":\s*"1\.0"')
_BYTE_LEVEL_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


class Part(TypedDict):
    """A part of a template: the `ids` of fixed tokens, or `seq`, which is "A" for the text and "B" for its pair."""

    ids: NotRequired[list[int]]
    seq: NotRequired[str]
    type_id: NotRequired[int]


class Templates(TypedDict):
    single: list[Part]
    pair: list[Part]


def compiled(definition: str) -> Any:
    """The library's object that encodes texts."""
    if hasattr(tokenizers.Tokenizer, "compile"):
        return tokenizers.Tokenizer.from_str(definition).compile()
    if not _IS_PORTABLE.match(definition):
        raise ModelFolderError('This tokenizer has a step that only tokenizers 1.0 has. Install "tokenizers>=1".')
    return tokenizers.Tokenizer.from_str(definition)


def id_count(tokenizer: Any) -> int:
    """The library's own count is too high for ModernBERT, some of whose added tokens are in its vocabulary too."""
    count = tokenizer.get_vocab_size()
    while count and tokenizer.id_to_token(count - 1) is None:
        count -= 1
    return count


def limit_threads(count: int) -> None:
    if hasattr(tokenizers, "set_max_threads"):
        tokenizers.set_max_threads(count)
    else:
        os.environ["RAYON_NUM_THREADS"] = str(count)


def definition_of(steps: Json) -> str:
    """The JSON of a tokenizer with these steps, such as `model` and `normalizer`, and no others."""
    absent = dict.fromkeys(("truncation", "padding", "normalizer", "pre_tokenizer", "post_processor", "decoder"))
    whole = {"version": VERSION, "added_tokens": [], **absent, **steps}
    return json.dumps(whole, ensure_ascii=False, separators=(",", ":"))


def word_piece_model(ids: dict[str, int], longest_word: int) -> Json:
    marks = {"unk_token": UNKNOWN, "continuing_subword_prefix": CONTINUATION}
    return {"type": "WordPiece", **marks, "max_input_chars_per_word": longest_word, "vocab": ids}


def portable(definition: str) -> str:
    """The same tokenizer in version "1.0". One with a step that this version lacks is returned as it is."""
    if _IS_PORTABLE.match(definition):
        return definition
    stored = json.loads(definition)
    if stored.pop("version", VERSION) == VERSION:
        return definition_of(stored)
    stored.pop("role_to_token", None)
    for step in ("normalizer", "pre_tokenizer", "decoder"):
        stored[step] = _with_plain_patterns(stored.get(step))
    splitters = _splitters(stored.pop("piece_normalizer", None), stored["pre_tokenizer"], stored["model"])
    if splitters is None:
        return definition
    sequence = {"type": "Sequence", "pretokenizers": splitters}
    stored["pre_tokenizer"] = sequence if len(splitters) > 1 else next(iter(splitters), None)
    for token in stored.get("added_tokens", ()):
        token.pop("control", None)
    if newer := stored.get("post_processor"):
        set_templates(stored, newer)
    return definition_of(stored)


def tokens_by_id(stored: Json) -> dict[int, str]:
    vocabulary = stored["model"]["vocab"]
    ids = vocabulary if isinstance(vocabulary, dict) else {token: at for at, (token, _) in enumerate(vocabulary)}
    added = {item["id"]: item["content"] for item in stored.get("added_tokens") or ()}
    return {index: token for token, index in ids.items()} | added


def templates_of(stored: Json) -> Templates:
    """What the tokenizer puts around a text and around a pair, whichever kind of post-processor says so."""
    outer = stored.get("post_processor") or {}
    for step in outer.get("processors", [outer]):
        if step.get("type") == "TemplateProcessing":
            single, pair = ([_part(item, step["special_tokens"]) for item in step[name]] for name in ("single", "pair"))
            return {"single": single, "pair": pair}
        if step.get("type") in ("BertProcessing", "RobertaProcessing"):
            return framing_templates(step["cls"][1], step["sep"][1], roberta=step["type"] == "RobertaProcessing")
    return {"single": [{"seq": "A"}], "pair": [{"seq": "A"}, {"seq": "B", "type_id": 1}]}


def framing_templates(start: int, end: int, *, roberta: bool = False) -> Templates:
    """BERT's templates, or RoBERTa's, which end the first text twice and have only one segment."""
    single: list[Part] = [{"ids": [start]}, {"seq": "A"}, {"ids": [end]}]
    if roberta:
        return {"single": single, "pair": [*single, {"ids": [end]}, {"seq": "B"}, {"ids": [end]}]}
    return {"single": single, "pair": [*single, {"seq": "B", "type_id": 1}, {"ids": [end], "type_id": 1}]}


def set_templates(stored: Json, templates: Templates) -> None:
    tokens, special = tokens_by_id(stored), {}

    def items(part: Part) -> list[Json]:
        type_id = part.get("type_id", 0)
        if "seq" in part:
            return [{"Sequence": {"id": part["seq"], "type_id": type_id}}]
        # JavaScript looks each name up in the vocabulary, so a name must be one token's text.
        special.update({tokens[at]: {"id": tokens[at], "ids": [at], "tokens": [tokens[at]]} for at in part["ids"]})
        return [{"SpecialToken": {"id": tokens[at], "type_id": type_id}} for at in part["ids"]]

    single = [item for part in templates["single"] for item in items(part)]
    pair = [item for part in templates["pair"] for item in items(part)]
    stored["post_processor"] = {"type": "TemplateProcessing", "single": single, "pair": pair, "special_tokens": special}


def _part(item: Json, special: Json) -> Part:
    if sequence := item.get("Sequence"):
        return {"seq": sequence["id"], "type_id": sequence["type_id"]}
    return {"ids": special[item["SpecialToken"]["id"]]["ids"], "type_id": item["SpecialToken"]["type_id"]}


def _with_plain_patterns(step: Any) -> Any:
    """Version "2.0" gives each regular expression a syntax, and leaves out the defaults of a Split."""
    if isinstance(step, list):
        return list(map(_with_plain_patterns, step))
    if not isinstance(step, dict):
        return step
    if isinstance(step.get("Regex"), dict):
        return {"Regex": step["Regex"]["pattern"]}
    defaults = {"behavior": "Isolated", "invert": False} if step.get("type") == "Split" else {}
    return defaults | {key: _with_plain_patterns(value) for key, value in step.items()}


def _splitters(spaces: Json | None, splitter: Json | None, model: Json) -> list[Json] | None:
    """The pre-tokenizers that version "2.0" spreads over a piece normalizer, a Split and a flag of the model."""
    kind, pattern = (spaces or {}).get("type"), (splitter or {}).get("pattern")
    if model.pop("byte_level", False) and kind in (None, "PrefixSpace"):
        finds_words = pattern == {"Regex": _BYTE_LEVEL_WORDS}
        to_bytes = {"type": "ByteLevel", "add_prefix_space": bool(kind), "trim_offsets": True, "use_regex": finds_words}
        if finds_words or splitter is None:
            return [to_bytes]
        return None if kind else [*splitter.get("pretokenizers", [splitter]), to_bytes]
    if spaces is None:
        return [splitter] if splitter else []
    if kind != "Metaspace" or (splitter and pattern != {"String": spaces["replacement"]}):
        return None
    mark = {"replacement": spaces["replacement"], "prepend_scheme": spaces["prepend"], "split": bool(splitter)}
    before = [{"type": "WhitespaceSplit"}] if spaces["whitespace_match"] == "any_unicode" else []
    return [*before, {"type": "Metaspace", **mark}]
