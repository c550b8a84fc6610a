"""Fits the default tokenizer, and turns texts into token ids."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np
import tokenizers
from tokenizers import models, normalizers, pre_tokenizers

from textclf.findings import Finding
from textclf.text import rules
from textclf.text.token_store import TokenStore
from textclf.text.vocabulary import CONTINUATION, PAD, UNKNOWN, choose_tokens

# Text is cut to this many characters for each allowed token before it is tokenized, so a huge text costs little.
_CHARACTERS_PER_TOKEN = 40
_TEXTS_PER_CALL = 2048
_SURROGATES = re.compile("[\ud800-\udfff]")


class Tokenizer:
    """A Hugging Face tokenizer with a limit on length. It is immutable, so threads may share it."""

    def __init__(self, definition: str, max_length: int) -> None:
        self.definition = definition
        self.max_length = max_length
        self._compiled = tokenizers.Tokenizer.from_str(definition).compile()
        self.vocabulary_size: int = self._compiled.get_vocab_size()
        self.pad_id = self._id_of(PAD)
        self.unknown_id = self._id_of(UNKNOWN)

    @classmethod
    def fit(
        cls, texts: Sequence[str], *, kind: str, vocabulary_size: int, max_length: int, min_count: int
    ) -> "Tokenizer":
        """Learn a vocabulary from the part of each text that a network would see."""
        pattern = rules.UNIT_PATTERNS[kind]
        find_units = re.compile(pattern).findall
        counts: Counter[str] = Counter()
        for text in texts:
            counts.update(find_units(rules.normalize(_shortened(text, max_length)))[:max_length])
        tokens = choose_tokens(counts, vocabulary_size, min_count)
        tokenizer = tokenizers.Tokenizer(
            models.WordPiece(
                {token: index for index, token in enumerate(tokens)},
                unk_token=UNKNOWN,
                continuing_subword_prefix=CONTINUATION,
                max_input_chars_per_word=4 * rules.LONGEST_WORD,
            )
        )
        tokenizer.normalizer = normalizers.Sequence(
            [
                normalizers.NFKC(),
                normalizers.Lowercase(),
                # Libraries disagree on when a capital sigma becomes a final one.
                normalizers.Replace("ς", "σ"),
                normalizers.Replace(tokenizers.Regex(rules.INVISIBLE), ""),
            ]
        )
        tokenizer.pre_tokenizer = pre_tokenizers.Split(tokenizers.Regex(pattern), "removed", invert=True)
        return cls(tokenizer.to_str(), max_length)

    def encode(self, texts: Sequence[str]) -> TokenStore:
        chunks, lengths, cut_rows = [np.zeros(0, np.int32)], [0], 0
        for start in range(0, len(texts), _TEXTS_PER_CALL):
            whole = texts[start : start + _TEXTS_PER_CALL]
            shortened = [_shortened(text, self.max_length) for text in whole]
            rows = []
            for text, short, encoding in zip(whole, shortened, self._compiled.encode_batch(shortened), strict=True):
                ids = encoding.ids
                cut_rows += len(ids) > self.max_length or len(short) < len(text.lstrip())
                # cuDNN rejects a row with no tokens, so an empty text becomes one unknown token.
                rows.append(ids[: self.max_length] or [self.unknown_id])
            lengths.extend(map(len, rows))
            chunks.append(np.fromiter(chain.from_iterable(rows), np.int32))
        return TokenStore(np.concatenate(chunks), np.cumsum(lengths, dtype=np.int64), self.pad_id, cut_rows)

    def tokenize(self, text: str) -> list[str]:
        """The tokens that the network sees for one text."""
        return [self._compiled.id_to_token(token_id) or UNKNOWN for token_id in self.encode([text]).ids.tolist()]

    def probe_texts(self) -> list[str]:
        """Made-up texts that exercise normalizing, splitting, and tokens from all over the vocabulary."""
        words = [self._compiled.id_to_token(index) or "" for index in range(self.vocabulary_size)]
        words = [word for word in words if word not in (PAD, UNKNOWN) and not word.startswith(CONTINUATION)]
        known = [" ".join(words[start::step][:8]) for start, step in ((0, 1), (1, 3), (2, 7), (3, 31), (4, 211))]
        return [*known, "The order arrived late!", "送餐太慢了，味道还不错。", "Ça coûte 12,50 €? สวัสดี Привет 👍"]

    def __reduce__(self) -> tuple[type, tuple[str, int]]:
        return type(self), (self.definition, self.max_length)

    def _id_of(self, token: str) -> int:
        token_id = self._compiled.token_to_id(token)
        if token_id is None:
            raise ValueError(f"the vocabulary has no {token} token")
        return token_id


def cut_findings(store: TokenStore, max_length: int) -> list[Finding]:
    if not store.cut_rows:
        return []
    message = (
        f"{store.cut_rows:,} of {len(store):,} texts ({store.cut_rows / len(store):.1%}) are longer than max_length, "
        f"so only their first {max_length:,} tokens are used. If their ends matter, train with a larger max_length."
    )
    return [Finding("texts_cut", message)]


def _shortened(text: str, max_length: int) -> str:
    text = text.lstrip()[: max_length * _CHARACTERS_PER_TOKEN]
    # Half of a surrogate pair, as left by text cut in the middle of an emoji, cannot be handed to Rust.
    return text if text.isascii() else _SURROGATES.sub("\ufffd", text)
