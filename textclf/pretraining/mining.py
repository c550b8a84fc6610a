"""Finds what an objective masks in a corpus, and lists it for the user to read."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from textclf.findings import Finding
from textclf.pretraining.phrases import find_entities, join_phrases
from textclf.pretraining.sentiment import Lexicon, mine_lexicon
from textclf.pretraining.word_lists import SEED_WORDS
from textclf.pretraining.words import Words, as_words, phrase, split_words
from textclf.text.token_store import TokenStore
from textclf.text.tokenizer import Tokenizer

logger = logging.getLogger("textclf")

Table = list[tuple[object, ...]]


@dataclass(frozen=True)
class Objective:
    """`name` is knowledge, sentiment or tokens. The lists are the user's own."""

    name: str = "knowledge"
    phrases: Sequence[str] = ()
    seed_words: Mapping[str, int] | None = None


@dataclass(frozen=True)
class Mined:
    levels: list[Words | None]
    lexicon: Lexicon | None = None
    # By file name, with a header.
    tables: dict[str, Table] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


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
        return Mined([None, words, units], None, tables, findings)
    lexicon = mine_lexicon(units, {phrase(entry): side for entry, side in seeds.items() if entry}, name)
    tables |= _lexicon_tables(units, lexicon, counts)
    sizes = (f"{len(tables[file]) - 1:,}" for file in ("lexicon.tsv", "pairs.tsv"))
    logger.info("Found %s sentiment words and %s aspect-sentiment pairs.", *sizes)
    return Mined([words, units], lexicon, tables, findings)


def _lexicon_tables(units: Words, lexicon: Lexicon, counts: np.ndarray) -> dict[str, Table]:
    spellings, polarities = units.spellings, {1: "positive", -1: "negative"}
    entries = [
        (spellings[n], polarities[side], f"{lexicon.scores[n]:.2f}", counts[n], "seed" if lexicon.seeds[n] else "mined")
        for n in np.argsort(-lexicon.scores, kind="stable")
        if (side := lexicon.polarities[n]) and counts[n]
    ]
    paired = np.flatnonzero(lexicon.aspects >= 0)
    pairs = Counter(zip(units.numbers[lexicon.aspects[paired]].tolist(), units.numbers[paired].tolist(), strict=True))
    return {
        "lexicon.tsv": [("word", "polarity", "score", "count", "source"), *entries],
        "pairs.tsv": [
            ("aspect", "word", "polarity", "count"),
            *(
                (spellings[aspect], spellings[word], polarities[lexicon.polarities[word]], count)
                for (aspect, word), count in pairs.most_common()
            ),
        ],
    }
