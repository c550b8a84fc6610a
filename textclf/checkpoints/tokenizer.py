"""Reads a checkpoint's tokenizer, and builds a prompt into it."""

import json
from pathlib import Path

from textclf.checkpoints.files import optional_json
from textclf.errors import SettingsError
from textclf.text.tokenizer_json import (
    Json,
    compiled,
    definition_of,
    framing_templates,
    id_count,
    portable,
    set_templates,
    templates_of,
    word_piece_model,
)

# The classes of transformers that vocab.txt describes in full.
_WORD_LISTS = ("BertTokenizer", "DistilBertTokenizer", "ElectraTokenizer", "ErnieTokenizer")
# These first find words with a dictionary such as MeCab or jieba, which no tokenizer.json holds.
_NEED_OTHER_SOFTWARE = ("BertJapaneseTokenizer", "RoFormerTokenizer")


def read_definition(name: str, folder: Path, vocabulary_size: int) -> str:
    config = optional_json(folder / "config.json") | optional_json(folder / "tokenizer_config.json")
    kind = str(config.get("tokenizer_class") or "BertTokenizer").removesuffix("Fast")
    if kind in _NEED_OTHER_SOFTWARE or (kind not in _WORD_LISTS and not (folder / "tokenizer.json").exists()):
        raise SettingsError(
            f"{name} splits texts with a {kind}, which textclf cannot reproduce. Choose another checkpoint."
        )
    try:
        if (folder / "tokenizer.json").exists():
            stored = json.loads(portable((folder / "tokenizer.json").read_text(encoding="utf-8")))
        elif (folder / "vocab.txt").exists():
            stored = _from_word_list(folder, config)
        else:
            raise FileNotFoundError("there is neither tokenizer.json nor vocab.txt")
        stored["model"].setdefault("type", _model_type(stored["model"]))
        definition = definition_of(stored | {"padding": None, "truncation": None})
        size = id_count(compiled(definition))
    except Exception as error:
        # `tokenizers` raises plain Exceptions.
        raise SettingsError(
            f"The tokenizer of {name} cannot be read: {error}. Save it with AutoTokenizer.save_pretrained."
        ) from None
    if size > vocabulary_size:
        raise SettingsError(
            f"The tokenizer of {name} has {size:,} tokens, but its model has {vocabulary_size:,}. Download both again."
        )
    return definition


def _model_type(model: Json) -> str:
    """The oldest files do not state it."""
    if "merges" in model or isinstance(model["vocab"], list):
        return "BPE" if "merges" in model else "Unigram"
    return "WordPiece" if "max_input_chars_per_word" in model else "WordLevel"


def _from_word_list(folder: Path, config: Json) -> Json:
    """BERT's tokenizer from vocab.txt, which is all that converted ERNIE checkpoints have."""
    words = (folder / "vocab.txt").read_text(encoding="utf-8").removesuffix("\n").split("\n")
    ids = {word: index for index, word in enumerate(words)}
    special = [token for token in ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]") if token in ids]
    as_written = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    stored = {
        "added_tokens": [{"id": ids[token], "content": token, "special": True, **as_written} for token in special],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": config.get("tokenize_chinese_chars", True),
            "strip_accents": config.get("strip_accents"),
            "lowercase": config.get("do_lower_case", True),
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": word_piece_model(ids, longest_word=100),
    }
    set_templates(stored, framing_templates(ids["[CLS]"], ids["[SEP]"]))
    return stored


def lowercased(definition: str) -> str:
    stored = json.loads(definition)
    steps = [{"type": "Lowercase"}, *filter(None, [stored.get("normalizer")])]
    if steps[-1].get("lowercase"):
        return definition
    return definition_of(stored | {"normalizer": {"type": "Sequence", "normalizers": steps}})


def with_prompt(name: str, definition: str, prompt: str) -> tuple[str, int]:
    """The tokenizer with the prompt's tokens in its template, and the number of tokens that come before a text.

    So every window of a long text gets the prompt, and so does every export.
    """
    stored, sample = json.loads(definition), "Some text, 1 line"
    splitter = stored.get("pre_tokenizer") or {}
    if splitter.get("type") == "ByteLevel" and prompt.endswith(" "):
        # There the prompt's last space belongs to the text's first token.
        splitter["add_prefix_space"] = True
    unprompted, templates = compiled(definition), templates_of(stored)
    ids = unprompted.encode(prompt.rstrip(), add_special_tokens=False).ids
    for parts in (templates["single"], templates["pair"]):
        parts.insert(next(place for place, part in enumerate(parts) if "seq" in part), {"ids": ids})
    set_templates(stored, templates)
    prompted = compiled(definition_of(stored))
    if (whole := prompted.encode(sample).ids) != unprompted.encode(prompt + sample).ids:
        raise SettingsError(
            f"The tokenizer of {name} joins the prompt {prompt!r} to a text's first word. End the prompt with a space."
        )
    return definition_of(stored), whole.index(prompted.encode(sample, add_special_tokens=False).ids[0], len(ids))
