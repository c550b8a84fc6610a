"""Turns texts and pairs into sequences of token ids."""

import json
from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import numpy as np
import tokenizers

from textclf.errors import SettingsError
from textclf.findings import Finding
from textclf.readers import Text, text_part
from textclf.text.normalizer import without_han_table
from textclf.text.probes import as_probes, require_form
from textclf.text.token_store import TokenStore
from textclf.text.truncation import Truncation
from textclf.text.vocabulary import CONTINUATION, PAD, UNKNOWN

_TEXTS_PER_CALL = 2048


class Tokenizer:
    """A Hugging Face tokenizer with a rule for long texts. It is immutable, so threads may share it."""

    def __init__(self, definition: str, truncation: Truncation, paired: bool = False, pad_id: int = 0) -> None:
        self.definition, self.truncation, self.paired, self.pad_id = definition, truncation, paired, pad_id
        quick_definition, self._han_table = without_han_table(definition)
        self._compiled = tokenizers.Tokenizer.from_str(quick_definition).compile()
        self.vocabulary_size: int = self._compiled.get_vocab_size()
        self.unknown_id = self.token_id(UNKNOWN) or self.token_id("<unk>") or pad_id
        self._before, self._between, self._after = self._special_ids()
        # RoBERTa's kind of template leaves both texts in segment 0.
        self._has_segments = any(self._compiled.encode(("a", "a")).type_ids)
        self._room = truncation.max_length - len(self._before + self._between + self._after)
        if self._room < 1 + paired:
            least = truncation.max_length - self._room + 1 + paired
            raise SettingsError(
                f"max_length must be at least {least} to leave room for text (got {truncation.max_length})."
            )

    def encode(self, texts: Sequence[Text]) -> TokenStore:
        require_form(texts, self.paired)
        chunks, lengths, window_counts, pair_starts, truncated_rows = [np.zeros(0, np.int32)], [0], [0], [], 0
        for start in range(0, len(texts), _TEXTS_PER_CALL):
            some = texts[start : start + _TEXTS_PER_CALL]
            firsts = self._ids([text_part(text) for text in some])
            seconds = self._ids([text[1] for text in some]) if self.paired else [([], False)] * len(some)
            sequences = []
            for (ids, shortened), (pair, pair_shortened) in zip(firsts, seconds, strict=True):
                # The pair may take half the room, or all that the text leaves.
                kept_pair = pair[: max(self._room // 2, self._room - len(ids))]
                windows, cut = self.truncation.tokens(ids, self._room - len(kept_pair))
                truncated_rows += cut or shortened or pair_shortened or len(kept_pair) < len(pair)
                window_counts.append(len(windows))
                for window in windows:
                    first = self._before + window + self._between
                    pair_starts.append(len(first) if self._has_segments else self.truncation.max_length)
                    # cuDNN rejects a row with no tokens, so an empty text becomes one unknown token.
                    sequences.append(first + kept_pair + self._after or [self.unknown_id])
            lengths.extend(map(len, sequences))
            chunks.append(np.fromiter(chain.from_iterable(sequences), np.int32))
        return TokenStore(
            np.concatenate(chunks),
            np.cumsum(lengths, dtype=np.int64),
            self.pad_id,
            truncated_rows,
            np.cumsum(window_counts, dtype=np.int64) if self.truncation.long_text == "windows" else None,
            np.array(pair_starts, dtype=np.int64) if self.paired else None,
        )

    def truncation_findings(self, truncated_rows: int, rows: int) -> list[Finding]:
        pairs = " Only a larger max_length reads more of a pair's second text." if self.paired else ""
        return self.truncation.findings(truncated_rows, rows, pairs)

    @property
    def special_ids(self) -> set[int]:
        """The ids that stand for no text."""
        return {self.pad_id, self.unknown_id, *self._before, *self._between, *self._after}

    @property
    def template(self) -> tuple[list[int], list[int]]:
        """The ids that go before and after the text."""
        return self._before, self._after

    @cached_property
    def marks_continuations(self) -> bool:
        """Whether the pieces after a word's first are marked, as in WordPiece."""
        return json.loads(self.definition)["model"].get("continuing_subword_prefix") == CONTINUATION

    def token(self, token_id: int) -> str:
        return self._compiled.id_to_token(token_id) or UNKNOWN

    def token_id(self, token: str) -> int | None:
        return self._compiled.token_to_id(token)

    def spell(self, ids: Sequence[int]) -> str:
        """The word that these tokens make."""
        if self.marks_continuations:
            return "".join(self.token(index).removeprefix(CONTINUATION) for index in ids)
        return self._compiled.decode(list(ids)).strip()

    def tokenize(self, text: Text) -> list[str]:
        """The tokens that the network sees for one text."""
        return [self.token(token_id) for token_id in self.encode([text]).ids.tolist()]

    def probe_texts(self) -> list[Text]:
        """Made-up texts that exercise normalizing, splitting, and tokens from all over the vocabulary."""
        words = [self._compiled.id_to_token(index) or "" for index in range(self.vocabulary_size)]
        words = [word for word in words if word not in (PAD, UNKNOWN) and not word.startswith(CONTINUATION)]
        texts = [" ".join(words[start::step][:8]) for start, step in ((0, 1), (1, 3), (2, 7), (3, 31), (4, 211))]
        return as_probes(texts, self.paired)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self.definition, self.truncation, self.paired, self.pad_id)

    def _ids(self, texts: list[str]) -> list[tuple[list[int], bool]]:
        parts = [self.truncation.characters(text) for text in texts]
        kept = [text.translate(self._han_table) if self._han_table else text for text, _ in parts]
        encodings = self._compiled.encode_batch(kept, add_special_tokens=False)
        return [(encoding.ids, cut) for encoding, (_, cut) in zip(encodings, parts, strict=True)]

    def _special_ids(self) -> tuple[list[int], list[int], list[int]]:
        """What the tokenizer's template puts before the text, between it and its pair, and after both."""
        word = self._compiled.encode("a", add_special_tokens=False).ids
        ids = self._compiled.encode(("a", "a") if self.paired else "a").ids
        # A prompt may have that word too, so the texts are where it comes last.
        starts = [start for start in range(len(ids)) if ids[start : start + len(word)] == word][-1 - self.paired :]
        return ids[: starts[0]], ids[starts[0] + len(word) : starts[-1]], ids[starts[-1] + len(word) :]
