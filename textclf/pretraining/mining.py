"""Finds what an objective masks in a corpus, and lists it for the user to read."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from textclf.errors import SettingsError
from textclf.findings import Finding
from textclf.pretraining.phrases import find_entities, join_phrases
from textclf.pretraining.sentiment import Lexicon, mine_lexicon
from textclf.pretraining.word_lists import SEED_WORDS
from textclf.pretraining.words import Words, as_words, phrase, split_words
from textclf.recipe import suggestion
from textclf.text.normalizer import normalizer
from textclf.text.novelty import words_of
from textclf.text.private import LONG_NUMBER, private_parts
from textclf.text.token_store import TokenStore
from textclf.text.tokenizer import Tokenizer

logger = logging.getLogger("textclf")

Table = list[tuple[object, ...]]

_OBJECTIVES = ("knowledge", "sentiment", "tokens")


@dataclass(frozen=True)
class Objective:
    """`name` is knowledge, sentiment or tokens. The lists are the user's own."""

    name: str = "knowledge"
    phrases: Sequence[str] = ()
    seed_words: Mapping[str, int] | None = None

    def __post_init__(self) -> None:
        if self.name not in _OBJECTIVES:
            raise SettingsError(f"There is no objective {self.name!r}. {suggestion(self.name, _OBJECTIVES)}")
        if self.seed_words and self.name != "sentiment":
            raise SettingsError("Only --objective sentiment uses seed words. Add it, or leave --seed-words out.")
        if self.phrases and self.name == "tokens":
            raise SettingsError("--objective tokens masks no phrases. Choose another, or leave --phrases out.")


@dataclass(frozen=True)
class Mined:
    levels: list[Words | None]
    lexicon: Lexicon | None = None
    # By file name, with a header.
    tables: dict[str, Table] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    # The ids that occur in an aspect-sentiment pair.
    pair_ids: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))


def mine(objective: Objective, texts: Sequence[str], name: str, tokenizer: Tokenizer, store: TokenStore) -> Mined:
    if objective.name == "tokens":
        return Mined([None])
    given = (objective.seed_words or SEED_WORDS) if objective.name == "sentiment" else {}
    seeds = dict(zip(as_words(tokenizer, list(given)), given.values(), strict=True))
    listed, entities = as_words(tokenizer, objective.phrases), as_words(tokenizer, find_entities(texts))
    words = split_words(tokenizer, store)
    # A phrase would hide the sentiment word in it, so then only the words of Chinese and the like are mined.
    units = join_phrases(words, words.unspaced if given else words.has_letters, listed, seeds, entities)
    counts = np.bincount(units.numbers, minlength=len(units.spellings))

    sources = {
        phrase(entry): source
        for source, entries in (("entity", entities), ("seed", seeds), ("listed", listed))
        for entry in entries
    }
    joined = np.unique(units.numbers[np.diff(np.searchsorted(words.bounds, units.bounds)) > 1])
    found = [(units.spellings[n], sources.get(units.spellings[n], "mined"), counts[n]) for n in joined]
    tables: dict[str, Table] = {"phrases.tsv": [("phrase", "source", "count"), *sorted(found, key=lambda row: -row[2])]}
    logger.info("Found %s phrases and names.", f"{len(found):,}")
    used = {units.spellings[number] for number in np.flatnonzero(counts)} | set(words.spellings)
    absent = [text for text, entry in zip(objective.phrases, listed, strict=True) if phrase(entry) not in used - {""}]
    message = f"{len(absent):,} of the listed phrases were not found in {name}, such as {''.join(absent[:1])!r:.60}."
    findings = [Finding("phrases_not_found", f"{message} Check their spelling.")] if absent else []
    if not given:
        return Mined([None, words, units], None, _without_private_rows(tables, texts), findings)
    lexicon = mine_lexicon(units, {phrase(entry): side for entry, side in seeds.items() if entry}, name)
    tables |= _lexicon_tables(units, lexicon, counts)
    sizes = (f"{len(tables[file]) - 1:,}" for file in ("lexicon.tsv", "pairs.tsv"))
    logger.info("Found %s sentiment words and %s aspect-sentiment pairs.", *sizes)
    in_pair = lexicon.aspects >= 0
    in_pair[lexicon.aspects[in_pair]] = True
    pair_ids = np.unique(store.ids[np.repeat(in_pair, np.diff(units.bounds))])
    return Mined([words, units], lexicon, _without_private_rows(tables, texts), findings, pair_ids)


def _without_private_rows(tables: dict[str, Table], texts: Sequence[str]) -> dict[str, Table]:
    """Leaves out what has a long number, or a word that the texts have only in an address, a path or a number."""
    normalize, private = normalizer(("lowercase", "variants", "accents")), Counter[str]()
    for text in texts:
        private.update(words_of(normalize(" ".join(private_parts(text)))).keys())
    everywhere = Counter(word for text in (texts if private else ()) for word in words_of(normalize(text)))
    only_private = {word for word, count in private.items() if count >= everywhere[word]}

    def is_public(entry: str) -> bool:
        return not LONG_NUMBER.search(entry.replace(" ", "")) and only_private.isdisjoint(words_of(normalize(entry)))

    # Only the first two columns can hold the texts' words.
    return {
        name: [header, *(row for row in rows if is_public(f"{row[0]}, {row[1]}"))]
        for name, (header, *rows) in tables.items()
    }


def _lexicon_tables(units: Words, lexicon: Lexicon, counts: np.ndarray) -> dict[str, Table]:
    spellings, polarities = units.spellings, {1: "positive", -1: "negative"}
    entries = [
        (spellings[n], polarities[side], f"{lexicon.scores[n]:.2f}", counts[n], "seed" if lexicon.seeds[n] else "mined")
        for n in np.argsort(-lexicon.scores, kind="stable")
        if (side := lexicon.polarities[n]) and counts[n]
    ]
    paired = np.flatnonzero(lexicon.aspects >= 0)
    pairs = Counter(zip(units.numbers[lexicon.aspects[paired]].tolist(), units.numbers[paired].tolist(), strict=True))
    pair_entries = [
        (spellings[aspect], spellings[word], polarities[lexicon.polarities[word]], count)
        for (aspect, word), count in pairs.most_common()
    ]
    return {
        "lexicon.tsv": [("word", "polarity", "score", "count", "source"), *entries],
        "pairs.tsv": [("aspect", "word", "polarity", "count"), *pair_entries],
    }
