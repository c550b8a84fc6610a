"""The vocabulary and the token ids of a cached corpus, each made once."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import tokenizers

from textclf.readers import Text, text_part
from textclf.streaming.cache import Columns, Entry, cached
from textclf.streaming.corpus import CachedCorpus
from textclf.text.token_store import TokenStore
from textclf.text.tokenizer import Tokenizer

logger = logging.getLogger("textclf")


def cached_definition(corpus: CachedCorpus, key: Any, fit: Callable[[Iterator[Text]], str]) -> str:
    """The tokenizer's JSON that `fit` makes of all texts. `key` holds whatever else it depends on."""

    def make(_: Columns) -> dict[str, Any]:
        logger.info("Counting the words of %s rows.", f"{len(corpus):,}")
        return {"definition": fit(text for rows in corpus.parts() for text in corpus.texts(rows))}

    return cached("vocabulary", [corpus.entry.facts["content"], key], make).facts["definition"]


@dataclass(frozen=True)
class CachedTokens:
    entry: Entry
    tokenizer: Tokenizer

    @classmethod
    def of(cls, corpus: CachedCorpus, tokenizer: Tokenizer) -> "CachedTokens":
        def make(columns: Columns) -> dict[str, Any]:
            logger.info("Tokenizing %s rows.", f"{len(corpus):,}")
            cut_rows, present = 0, np.zeros(tokenizer.vocabulary_size, bool)
            for rows in corpus.parts():
                texts = corpus.texts(rows)
                store = tokenizer.encode(texts if tokenizer.paired else [text_part(text) for text in texts])
                columns.add("ids", store.ids, np.uint16 if len(present) <= 2**16 else np.int32)
                columns.add_sizes("offsets", np.diff(store.offsets))
                if store.row_starts is not None:
                    columns.add_sizes("row_starts", np.diff(store.row_starts))
                if store.pair_starts is not None:
                    columns.add("pair_starts", store.pair_starts, np.int32)
                cut_rows, present[store.ids] = cut_rows + store.cut_rows, True
            columns.add("present", np.flatnonzero(present), np.int32)
            return {"cut_rows": int(cut_rows)}

        rule = [tokenizer.definition, asdict(tokenizer.cutting), tokenizer.paired, tokenizer.pad_id]
        return cls(cached("tokens", [corpus.entry.facts["content"], rule, tokenizers.__version__], make), tokenizer)

    def store(self) -> TokenStore:
        entry = self.entry
        extra = (entry[name] if name in entry.columns else None for name in ("row_starts", "pair_starts"))
        return TokenStore(entry["ids"], entry["offsets"], self.tokenizer.pad_id, entry.facts["cut_rows"], *extra)
