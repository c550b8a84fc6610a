"""Turns texts and pairs into sequences of token ids."""

import copy
import json
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, chain
from typing import Any

import numpy as np

from textclf.errors import SettingsError
from textclf.findings import Finding
from textclf.readers import Text
from textclf.text.normalizer import without_han_table
from textclf.text.probes import as_probes, require_form
from textclf.text.token_store import TokenStore
from textclf.text.tokenizer_json import compiled, id_count, portable
from textclf.text.truncation import Truncation
from textclf.text.vocabulary import CONTINUATION, PAD, UNKNOWN
from textclf.text.windows import LOG_MEAN_EXP, WindowPooling

_TEXTS_PER_CALL = 2048


class Tokenizer:
    """A Hugging Face tokenizer with a rule for long texts. It is immutable, so threads may share it.

    `padded_length` is for a network whose result depends on padding: every batch is at least that long.
    """

    pooling = LOG_MEAN_EXP

    def __init__(
        self, definition: str, truncation: Truncation, paired: bool = False, pad_id: int = 0, padded_length: int = 1
    ) -> None:
        self.definition, self.truncation, self.paired, self.pad_id = portable(definition), truncation, paired, pad_id
        self.padded_length = padded_length
        quick_definition, self._han_table = without_han_table(self.definition)
        self._compiled = compiled(quick_definition)
        self.vocabulary_size: int = id_count(self._compiled)
        self.unknown_id = self.token_id(UNKNOWN) or self.token_id("<unk>") or pad_id
        self.ids_before, self.ids_between, self.ids_after = self._template_ids()
        # The ids that stand for no text.
        self.special_ids = frozenset([pad_id, self.unknown_id, *self.ids_before, *self.ids_between, *self.ids_after])
        # RoBERTa's kind of template leaves both texts in segment 0.
        self.has_segments = any(self._compiled.encode_batch([("a", "a")])[0].type_ids)
        self.room = truncation.max_length - len(self.ids_before + self.ids_between + self.ids_after)
        if self.room < 1 + paired:
            least = truncation.max_length - self.room + 1 + paired
            raise SettingsError(
                f"max_length must be at least {least} to leave room for text (got {truncation.max_length})."
            )

    def encode(self, texts: Sequence[Text]) -> TokenStore:
        require_form(texts, self.paired)
        chunks, lengths, window_counts, pair_starts, truncated_rows = [], [0], [0], list[int](), 0
        for start in range(0, max(1, len(texts)), _TEXTS_PER_CALL):
            sequences, counts, starts, truncated = self._sequences(texts[start : start + _TEXTS_PER_CALL])
            lengths += map(len, sequences)
            chunks.append(np.fromiter(chain.from_iterable(sequences), np.int32))
            window_counts += counts
            pair_starts += starts
            truncated_rows += truncated
        return TokenStore(
            np.concatenate(chunks),
            np.fromiter(accumulate(lengths), np.int64),
            self.pad_id,
            truncated_rows,
            np.cumsum(window_counts, dtype=np.int64) if self.truncation.long_text == "windows" else None,
            np.array(pair_starts, dtype=np.int64) if self.paired else None,
            self.padded_length,
            self.pooling,
        )

    def with_pooling(self, pooling: WindowPooling) -> "Tokenizer":
        changed = copy.copy(self)
        changed.pooling = pooling
        return changed

    def truncation_findings(self, truncated_rows: int, rows: int) -> list[Finding]:
        pairs = " Only a larger max_length reads more of a pair's second text." if self.paired else ""
        return self.truncation.findings(truncated_rows, rows, pairs)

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

    def __copy__(self) -> "Tokenizer":
        """Unlike a pickle, a copy shares the compiled tokenizer."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> tuple[type, tuple[object, ...], dict[str, object]]:
        arguments = self.definition, self.truncation, self.paired, self.pad_id, self.padded_length
        return type(self), arguments, {"pooling": self.pooling}

    def _sequences(self, texts: Sequence[Any]) -> tuple[list[list[int]], list[int], list[int], int]:
        """The sequences, how many each text has, where their second segments start, and how many texts were cut."""
        firsts, shortened = self._ids([text[0] for text in texts] if self.paired else texts)
        before, after, room = self.ids_before, self.ids_after, self.room
        # cuDNN rejects a row with no tokens, so an empty text becomes one unknown token.
        if not self.paired and self.truncation.long_text != "windows":
            for row in [row for row, ids in enumerate(firsts) if len(ids) > room]:
                [firsts[row]], shortened[row] = self.truncation.tokens(firsts[row], room)
            whole = [before + ids + after for ids in firsts] if before or after else firsts
            return [ids or [self.unknown_id] for ids in whole], [], [], sum(shortened)
        seconds, pair_shortened = (
            self._ids([text[1] for text in texts]) if self.paired else ([[]] * len(texts), shortened)
        )
        sequences, window_counts, pair_starts, truncated_rows = [], [], [], 0
        for ids, pair, *was_shortened in zip(firsts, seconds, shortened, pair_shortened, strict=True):
            # The pair may take half the room, or all that the text leaves.
            kept_pair = pair[: max(room // 2, room - len(ids))]
            windows, cut = self.truncation.tokens(ids, room - len(kept_pair))
            truncated_rows += cut or any(was_shortened) or len(kept_pair) < len(pair)
            window_counts.append(len(windows))
            for window in windows:
                first = before + window + self.ids_between
                pair_starts.append(len(first) if self.has_segments else self.truncation.max_length)
                sequences.append(first + kept_pair + after or [self.unknown_id])
        return sequences, window_counts, pair_starts, truncated_rows

    def _ids(self, texts: Sequence[str]) -> tuple[list[list[int]], list[bool]]:
        """Each text's ids, and whether characters of it were left out."""
        parts = list(map(self.truncation.characters, texts))
        kept = [text.translate(self._han_table) if self._han_table else text for text, _ in parts]
        # For one text, handing it to the library's threads takes longer than the work.
        if len(kept) == 1:
            return [self._compiled.encode(kept[0], add_special_tokens=False).ids], [parts[0][1]]
        encodings = self._compiled.encode_batch(kept, add_special_tokens=False)
        return [encoding.ids for encoding in encodings], [cut for _, cut in parts]

    def _template_ids(self) -> tuple[list[int], list[int], list[int]]:
        """What the tokenizer's template puts before the text, between it and its pair, and after both."""
        word = self._compiled.encode("a", add_special_tokens=False).ids
        ids = self._compiled.encode_batch([("a", "a") if self.paired else "a"])[0].ids
        # A prompt may have that word too, so the texts are where it comes last.
        starts = [start for start in range(len(ids)) if ids[start : start + len(word)] == word][-1 - self.paired :]
        return ids[: starts[0]], ids[starts[0] + len(word) : starts[-1]], ids[starts[-1] + len(word) :]
