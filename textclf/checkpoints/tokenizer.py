"""Reads a checkpoint's tokenizer, and builds a prompt into it."""

import json
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import models, normalizers, pre_tokenizers, processors

from textclf.checkpoints.files import optional_json
from textclf.errors import SettingsError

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
            tokenizer = tokenizers.Tokenizer.from_file(folder / "tokenizer.json")
        elif (folder / "vocab.txt").exists():
            tokenizer = _from_word_list(folder, config)
        else:
            raise FileNotFoundError("there is neither tokenizer.json nor vocab.txt")
        tokenizer.padding = tokenizer.truncation = None
        size = tokenizer.compile().get_vocab_size()
    except Exception as error:
        # `tokenizers` raises plain Exceptions.
        raise SettingsError(
            f"The tokenizer of {name} cannot be read: {error}. Save it with AutoTokenizer.save_pretrained."
        ) from None
    if size > vocabulary_size:
        raise SettingsError(
            f"The tokenizer of {name} has {size:,} tokens, but its model has {vocabulary_size:,}. Download both again."
        )
    return tokenizer.to_str()


def _from_word_list(folder: Path, config: dict[str, Any]) -> tokenizers.Tokenizer:
    """BERT's tokenizer from vocab.txt, which is all that converted ERNIE checkpoints have."""
    words = (folder / "vocab.txt").read_text(encoding="utf-8").removesuffix("\n").split("\n")
    ids = {word: index for index, word in enumerate(words)}
    tokenizer = tokenizers.Tokenizer(models.WordPiece(ids, unk_token="[UNK]", max_input_chars_per_word=100))
    tokenizer.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=config.get("tokenize_chinese_chars", True),
        strip_accents=config.get("strip_accents"),
        lowercase=config.get("do_lower_case", True),
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.add_special_tokens([token for token in ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]") if token in ids])
    single: list[dict[str, Any]] = [{"ids": [ids["[CLS]"]]}, {"seq": "A"}, {"ids": [ids["[SEP]"]]}]
    second = [{"seq": "B", "type_id": 1}, {"ids": [ids["[SEP]"]], "type_id": 1}]
    tokenizer.post_processor = processors.TemplateProcessing(single, [*single, *second])
    return tokenizer


def lowercased(definition: str) -> str:
    stored = json.loads(definition)
    steps = [{"type": "Lowercase"}, *filter(None, [stored.get("normalizer")])]
    if steps[-1].get("lowercase"):
        return definition
    return tokenizers.Tokenizer.from_str(
        json.dumps(stored | {"normalizer": {"type": "Sequence", "normalizers": steps}})
    ).to_str()


def with_prompt(name: str, definition: str, prompt: str) -> tuple[str, int]:
    """The tokenizer with the prompt's tokens in its template, and the number of tokens that come before a text.

    So every window of a long text gets the prompt, and so does every export.
    """
    stored, sample = json.loads(definition), "Some text, 1 line"
    splitter = stored.get("pre_tokenizer") or {}
    if splitter.get("type") == "ByteLevel" and prompt.endswith(" "):
        # There the prompt's last space belongs to the text's first token.
        splitter["add_prefix_space"] = True
    plain = tokenizers.Tokenizer.from_str(definition).compile()
    ids, template = plain.encode(prompt.rstrip(), add_special_tokens=False).ids, stored.get("post_processor") or {}
    for parts in (template.get("single", []), template.get("pair", [])) if ids else ():
        parts.insert(next((place for place, part in enumerate(parts) if "seq" in part), 0), {"ids": ids, "type_id": 0})
    prompted = tokenizers.Tokenizer.from_str(json.dumps(stored))
    compiled = prompted.compile()
    if (whole := compiled.encode(sample).ids) != plain.encode(prompt + sample).ids:
        raise SettingsError(
            f"The tokenizer of {name} joins the prompt {prompt!r} to a text's first word. End the prompt with a space."
        )
    return prompted.to_str(), whole.index(compiled.encode(sample, add_special_tokens=False).ids[0], len(ids))
