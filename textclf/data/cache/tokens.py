"""The vocabulary and the token ids of a cached corpus, each made once."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import tokenizers

from textclf.data.cache.corpus import CachedCorpus
from textclf.data.cache.entries import Columns, Entry, cached
from textclf.readers import Text, text_part
from textclf.text.token_store import TokenStore
from textclf.text.tokenizer import Tokenizer

logger = logging.getLogger("textclf")


def cached_definition(corpus: CachedCorpus, key: object, fit: Callable[[Iterator[Text]], str]) -> str:
    """The tokenizer's JSON that `fit` makes of all texts. `key` holds whatever else it depends on."""

    def make(_: Columns) -> dict[str, object]:
        logger.info("Counting the words of %s rows.", f"{len(corpus):,}")
        return {"definition": fit(text for _, part in corpus.parts() for text in part.texts)}

    return cached("vocabulary", [corpus.content_digest, key], make).facts["definition"]


@dataclass(frozen=True)
class CachedTokens:
    entry: Entry
    tokenizer: Tokenizer

    @classmethod
    def of(cls, corpus: CachedCorpus, tokenizer: Tokenizer) -> "CachedTokens":
        def make(columns: Columns) -> dict[str, object]:
            logger.info("Tokenizing %s rows.", f"{len(corpus):,}")
            truncated_rows, present = 0, np.zeros(tokenizer.vocabulary_size, bool)
            for _, part in corpus.parts():
                store = tokenizer.encode(part.texts if tokenizer.paired else list(map(text_part, part.texts)))
                columns.add("ids", store.ids, np.uint16 if len(present) <= 2**16 else np.int32)
                columns.add_sizes("offsets", np.diff(store.offsets))
                if store.row_starts is not None:
                    columns.add_sizes("row_starts", np.diff(store.row_starts))
                if store.pair_starts is not None:
                    columns.add("pair_starts", store.pair_starts, np.int32)
                truncated_rows, present[store.ids] = truncated_rows + store.truncated_rows, True
            columns.add("present", np.flatnonzero(present), np.int32)
            return {"truncated_rows": int(truncated_rows)}

        rule = [tokenizer.definition, asdict(tokenizer.truncation), tokenizer.paired, tokenizer.pad_id]
        return cls(cached("tokens", [corpus.content_digest, rule, tokenizers.__version__], make), tokenizer)

    def store(self) -> TokenStore:
        entry = self.entry
        extra: dict[str, Any] = {name: entry[name] for name in ("row_starts", "pair_starts") if name in entry.columns}
        extra["pooling"] = self.tokenizer.pooling
        return TokenStore(entry["ids"], entry["offsets"], self.tokenizer.pad_id, entry.facts["truncated_rows"], **extra)
