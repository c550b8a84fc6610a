"""A model's tokenizer in TensorFlow operations, through tensorflow-text.

tensorflow-text's own BERT tokenizer folds and cleans text unlike Hugging Face's, so the steps are spelled out.
"""

import base64
import json
import re
import struct
from collections.abc import Iterable
from typing import Any

import tensorflow as tf
import tensorflow_text

from textclf.errors import InputError
from textclf.text import rules
from textclf.text.normalizer import Step, from_json
from textclf.text.tokenizer import Tokenizer
from textclf.text.truncation import Truncation
from textclf.text.variants import CharacterMap, Replace

# What Python's str.split and str.strip take for white space.
WHITE_SPACE = r"[\t-\r\x1c-\x20\x{85}\p{Z}]"
_HAN = (
    r"[\x{3400}-\x{4dbf}\x{4e00}-\x{9fff}\x{f900}-\x{faff}\x{20000}-\x{2a6df}\x{2a700}-\x{2b81f}\x{2b920}-\x{2ceaf}"
    r"\x{2f800}-\x{2fa1f}]"
)
_PUNCTUATION = r"\p{P}!-/:-@\[-`{-~"
_NORMAL, _UNKNOWN, _CONTROL = 1, 2, 3


def find_all(texts: tf.Tensor, pattern: str) -> tf.RaggedTensor:
    return tensorflow_text.regex_split(texts, f"{pattern}|(?s:.)", pattern)


def normalized(texts: tf.Tensor, steps: Iterable[Step]) -> tf.Tensor:
    for step in steps:
        if isinstance(step, Replace):
            texts = tf.strings.regex_replace(texts, step.pattern, step.text)
        elif isinstance(step, dict):
            texts = _translated(texts, step)
        elif step == "Lowercase":
            texts = tf.strings.lower(texts, encoding="utf-8")
        else:
            texts = tensorflow_text.normalize_utf8(texts, step)
    return texts


def _translated(texts: tf.Tensor, table: CharacterMap) -> tf.Tensor:
    old, new = (tf.constant(list(map(ord, side))) for side in zip(*sorted(table.items()), strict=True))
    points = tf.strings.unicode_decode(texts, "UTF-8")
    places = tf.minimum(tf.searchsorted(old, points.values), len(table) - 1)
    replaced = tf.where(tf.gather(old, places) == points.values, tf.gather(new, places), points.values)
    return tf.strings.unicode_encode(points.with_values(replaced), "UTF-8")


def shortened(texts: tf.Tensor, truncation: Truncation) -> tf.Tensor:
    """`Truncation.characters`."""
    limit = truncation.character_limit

    def excess(strings: tf.Tensor) -> tf.Tensor:
        return tf.maximum(tf.strings.length(strings, unit="UTF8_CHAR") - limit, 0)

    texts = tf.where(excess(texts) > 0, tf.strings.regex_replace(texts, f"^{WHITE_SPACE}+|{WHITE_SPACE}+$", ""), texts)
    if truncation.long_text != "head_tail":
        return tf.strings.substr(texts, 0, limit, unit="UTF8_CHAR")
    half, cut = limit // 2, excess(texts)
    tail = tf.strings.substr(texts, tf.where(cut > 0, cut + half, 0), tf.fill(tf.shape(cut), half), unit="UTF8_CHAR")
    return tf.where(cut > 0, tf.strings.substr(texts, 0, half, unit="UTF8_CHAR") + " " + tail, texts)


class GraphTokenizer(tf.Module):
    """Maps strings to their token ids, without those of the template."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__()
        definition = json.loads(tokenizer.definition)
        model, normalizer = definition["model"], definition.get("normalizer") or {}
        splitter = definition.get("pre_tokenizer") or {}
        # An encoder that was pre-trained from scratch has textclf's own tokenizer too.
        own_pattern = next((p for p in rules.UNIT_PATTERNS.values() if json.dumps(p) in json.dumps(splitter)), None)
        special = [item["content"] for item in definition.get("added_tokens", ())]
        added = {token: tokenizer.token_id(token) or 0 for token in special}
        self._added_pattern = "|".join(map(re.escape, sorted(added, key=len, reverse=True)))
        self._added = tf.lookup.StaticHashTable(_initializer(added), -1) if added else None
        if model["type"] == "Unigram" and splitter.get("pretokenizers", [splitter])[-1].get("type") == "Metaspace":
            self._pieces = tensorflow_text.SentencepieceTokenizer(_sentencepiece_model(model, normalizer, added))
            self._split = self._pieces.tokenize
        elif model["type"] == "WordPiece" and (own_pattern or splitter.get("type") == "BertPreTokenizer"):
            vocabulary = tf.lookup.StaticVocabularyTable(_initializer(model["vocab"]), 1)
            self._longest_word = model["max_input_chars_per_word"]
            self._pieces = tensorflow_text.WordpieceTokenizer(
                vocabulary, max_bytes_per_word=4 * self._longest_word, unknown_token=model["unk_token"]
            )
            self._split = lambda texts: self._word_pieces(_words(texts, normalizer, own_pattern), model["unk_token"])
        else:
            raise InputError(
                f"tensorflow-text has no equal of this model's {model['type']} tokenizer. Export it --to onnx instead."
            )

    def __call__(self, texts: tf.Tensor, truncation: Truncation) -> tf.RaggedTensor:
        # Some operators would end a text at a zero byte. Tokenizers treat all such control characters alike.
        texts = tf.strings.regex_replace(shortened(texts, truncation), r"\x00", "\x01")
        if self._added is None:
            return self._split(texts)
        # A special token that is written out in the text counts as that token.
        parts = tensorflow_text.regex_split(texts, self._added_pattern, self._added_pattern)
        special = self._added.lookup(parts.values)
        plain = self._split(tf.where(special < 0, parts.values, ""))
        own = tf.RaggedTensor.from_tensor(tf.cast(special, tf.int32)[:, None], tf.cast(special >= 0, tf.int64))
        return parts.with_values(tf.concat([own, plain], axis=1)).merge_dims(1, 2)

    def _word_pieces(self, words: tf.RaggedTensor, unknown: str) -> tf.RaggedTensor:
        fits = tf.strings.length(words.values, unit="UTF8_CHAR") <= self._longest_word
        pieces = self._pieces.tokenize(words.with_values(tf.where(fits, words.values, unknown)))
        return tf.cast(pieces.merge_dims(1, 2), tf.int32)


def _words(texts: tf.Tensor, normalizer: dict[str, Any], own_pattern: str | None) -> tf.RaggedTensor:
    if own_pattern:
        return find_all(normalized(texts, from_json(normalizer)), own_pattern)
    replace, lower = tf.strings.regex_replace, normalizer.get("lowercase", False)
    texts = replace(texts, r"[\t\n\r\p{Z}]", " ")
    if normalizer.get("clean_text"):
        texts = replace(texts, r"[\p{Cc}\p{Cf}\p{Co}\x{fffd}]", "")
    if normalizer.get("handle_chinese_chars"):
        texts = replace(texts, _HAN, r" \0 ")
    if lower if normalizer.get("strip_accents") is None else normalizer["strip_accents"]:
        texts = replace(tensorflow_text.normalize_utf8(texts, "NFD"), r"\p{Mn}", "")
    if lower:
        # Hugging Face lowers each letter by itself, so a capital sigma never becomes a final one.
        texts = tf.strings.lower(replace(texts, "Σ", "σ"), encoding="utf-8")
    return find_all(texts, f"[{_PUNCTUATION}]|[^ {_PUNCTUATION}]+")


def _initializer(ids: dict[str, int]) -> tf.lookup.KeyValueTensorInitializer:
    return tf.lookup.KeyValueTensorInitializer(list(ids), tf.constant(list(ids.values()), tf.int64))


def _sentencepiece_model(model: dict[str, Any], normalizer: dict[str, Any], added: dict[str, int]) -> bytes:
    """SentencePiece's ModelProto, with the pieces in Hugging Face's order, so that the ids are the same."""

    def field(number: int, content: bytes) -> bytes:
        size, length = len(content), b""
        while size > 0x7F:
            size, length = size >> 7, length + bytes([size & 0x7F | 0x80])
        return bytes([number << 3 | 2]) + length + bytes([size]) + content

    pieces = []
    for index, (piece, score) in enumerate(model["vocab"]):
        kind = _UNKNOWN if index == model["unk_id"] else _CONTROL if piece in added else _NORMAL
        pieces.append(field(1, field(1, piece.encode()) + struct.pack("<BfBB", 2 << 3 | 5, score, 3 << 3, kind)))
    steps = normalizer.get("normalizers", [normalizer])
    table = next((step["precompiled_charsmap"] for step in steps if step.get("type") == "Precompiled"), "")
    return b"".join([*pieces, field(3, field(2, base64.b64decode(table)))])
