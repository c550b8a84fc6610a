"""The training rows of a cached corpus: all but the validation rows and those with the same text or group."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from textclf.cache.corpus import CachedCorpus
from textclf.cache.entries import Columns, Entry, cached
from textclf.datasets.row_facts import chunks, text_keys
from textclf.readers import text_part


@dataclass(frozen=True)
class Split:
    entry: Entry

    @classmethod
    def of(
        cls,
        corpus: CachedCorpus,
        held_out: np.ndarray,
        expand: tuple[str, Callable[[np.ndarray], np.ndarray]] | None = None,
    ) -> "Split":
        """A row does not train if it has the text or the group of one in `held_out`.

        `expand` is a name and a function, which gives the numbers to list in place of some rows' own.
        """
        entry, (name, numbers) = corpus.entry, expand or ("rows", lambda rows: rows)

        def links(rows: np.ndarray) -> list[np.ndarray]:
            # One sentence with several aspects would otherwise be on both sides.
            keys = text_keys(map(text_part, corpus.texts(rows))) if entry.facts["paired"] else entry["keys"][rows]
            return [keys, entry["groups"][rows]] if "groups" in entry.columns else [keys]

        def make(columns: Columns) -> dict[str, object]:
            taken = links(held_out)
            for rows in (rows for rows, _ in corpus.parts()) if entry.facts["paired"] else chunks(len(corpus)):
                linked = np.any([np.isin(*pair) for pair in zip(links(rows), taken, strict=True)], axis=0)
                columns.add("training", numbers(rows[~linked]), np.int64)
            return {}

        chosen = hashlib.sha256(held_out.tobytes()).hexdigest()
        return cls(cached("split", [corpus.content_digest, chosen, name], make))

    def __len__(self) -> int:
        return self.entry.columns["training"][1]

    def rows(self) -> np.ndarray:
        return self.entry["training"]
