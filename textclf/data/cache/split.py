"""The training rows of a cached corpus: all but those held out, with their copies, groups and period."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from textclf.data.cache.corpus import CachedCorpus
from textclf.data.cache.entries import Columns, Entry, cached
from textclf.data.row_facts import chunks, text_keys
from textclf.readers import text_part
from textclf.support.progress import tracked
from textclf.text.near_duplicates import families

_BYTES_AT_ONCE = 2**22


@dataclass(frozen=True)
class Split:
    entry: Entry

    @classmethod
    def of(
        cls,
        corpus: CachedCorpus,
        held_out: np.ndarray,
        expand: tuple[str, Callable[[np.ndarray], np.ndarray]] | None = None,
        *,
        set_aside: np.ndarray | None = None,
        before: np.datetime64 | None = None,
    ) -> "Split":
        """A row does not train if it has the text or the group of one in `held_out`.

        Nor does one that is `set_aside` or has the group of one, or whose time is not `before` that.
        `expand` is a name and a function, which gives the numbers to list in place of some rows' own.
        """
        entry, (name, numbers) = corpus.entry, expand or ("rows", lambda rows: rows)
        aside = held_out[:0] if set_aside is None else set_aside

        def links(rows: np.ndarray) -> list[np.ndarray]:
            # One sentence with several aspects would otherwise be on both sides.
            keys = text_keys(map(text_part, corpus.texts(rows))) if entry.facts["paired"] else entry["keys"][rows]
            return [keys, entry["groups"][rows]] if "groups" in entry.columns else [keys]

        def make(columns: Columns) -> dict[str, object]:
            taken = links(held_out)
            taken[1:] = [np.append(own, more) for own, more in zip(taken[1:], links(aside)[1:], strict=True)]
            for rows in (rows for rows, _ in corpus.parts()) if entry.facts["paired"] else chunks(len(corpus)):
                linked = np.any([np.isin(*pair) for pair in zip(links(rows), taken, strict=True)], axis=0)
                linked |= np.isin(rows, aside)
                if before is not None and (times := corpus.times(rows)) is not None:
                    linked |= times >= before
                columns.add("training", numbers(rows[~linked]), np.int64)
            return {}

        chosen = [hashlib.sha256(rows.tobytes()).hexdigest() for rows in (held_out, aside)]
        return cls(cached("split", [corpus.content_digest, *chosen, str(before), name], make))

    def repeats(self, corpus: CachedCorpus, texts: list[str]) -> np.ndarray:
        """Flags each of `texts` that has a near-duplicate among these rows of the corpus."""

        def make(columns: Columns) -> dict[str, object]:
            found, rows = np.zeros(len(texts), bool), self.rows()
            step = max(1, int(_BYTES_AT_ONCE * len(corpus) / max(1, corpus.entry.columns["text"][1])))
            for start in tracked("Finding near-duplicates", range(0, len(rows), step)):
                family_of = families([*texts, *map(text_part, corpus.texts(np.array(rows[start : start + step])))])
                found |= np.isin(family_of[: len(texts)], family_of[len(texts) :])
            columns.add("repeats", found, bool)
            return {}

        key = [self.entry.folder.name, hashlib.sha256(text_keys(texts).tobytes()).hexdigest()]
        return np.array(cached("repeats", key, make)["repeats"])

    def __len__(self) -> int:
        return self.entry.columns["training"][1]

    def rows(self) -> np.ndarray:
        return self.entry["training"]
