"""Fits the default tokenizer."""

import json
import re
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import takewhile

from textclf.readers import Text
from textclf.text import rules
from textclf.text.normalizer import LOWERCASE_ONLY, Rules, normalizer, steps_of, to_json
from textclf.text.private import LONG_NUMBER, private_parts
from textclf.text.tokenizer_json import definition_of, word_piece_model
from textclf.text.truncation import Truncation
from textclf.text.vocabulary import BLANK, choose_tokens, private_tokens

# Beyond this many different words, the rarer half so far is forgotten.
_WORDS_COUNTED = 500_000


def fit_definition(
    texts: Iterable[Text],
    truncation: Truncation,
    *,
    kind: str,
    vocabulary_size: int,
    min_count: int,
    text_rules: Rules = LOWERCASE_ONLY,
    reserved: Sequence[str] = (),
    more_words: Sequence[str] = (),
) -> str:
    """A tokenizer's JSON, with a vocabulary learned from the part of each text that a network would see.

    `more_words` fill the room that is left, and `reserved` tokens come last. The words of addresses, paths and long
    numbers are left out, so the network reads them piece by piece.
    """
    pattern = rules.UNIT_PATTERNS[kind]
    find_units, normalize = re.compile(pattern).findall, normalizer(text_rules)
    counts, private_counts = Counter[str](), Counter[str]()
    most_words = max(_WORDS_COUNTED, 4 * vocabulary_size)
    for text in texts:
        for part in (text,) if isinstance(text, str) else text:
            normalized = normalize(truncation.characters(part)[0])
            for window in truncation.tokens(find_units(normalized), truncation.max_length)[0]:
                counts.update(window)
            if private := private_parts(normalized):
                private_counts.update(find_units(" ".join(private)))
        if len(counts) > most_words:
            counts = Counter(dict(counts.most_common(most_words // 2)))
            private_counts = Counter({word: count for word, count in private_counts.items() if word in counts})
    size = vocabulary_size - len(reserved)
    tokens = [*list(dict.fromkeys([*choose_tokens(counts, size, min_count), *more_words]))[:size], *reserved]
    ids = {token: index for index, token in enumerate(tokens)}
    model = word_piece_model(_blanked(ids, private_tokens(counts, private_counts, min_count)), 4 * rules.LONGEST_WORD)
    splitter = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Removed", "invert": True}
    spelling = to_json(steps_of(text_rules), set(tokens))
    return definition_of({"normalizer": spelling, "pre_tokenizer": splitter, "model": model})


def is_fitted(definition: str) -> bool:
    """Whether `fit_definition` made it. A checkpoint's tokenizer splits words in another way."""
    stored = json.loads(definition)
    return stored["model"].get("type") == "WordPiece" and (stored["pre_tokenizer"] or {}).get("type") == "Split"


def without_long_numbers(definition: str) -> str:
    """An earlier release fitted tokenizers that have them. Those of a checkpoint are not the user's, and stay."""
    if not (LONG_NUMBER.search(definition) and is_fitted(definition)):
        return definition
    stored = json.loads(definition)
    stored["model"]["vocab"] = _blanked(stored["model"]["vocab"])
    return definition_of(stored)


def grown_definition(definition: str, fitted: str, vocabulary_size: int) -> str:
    """A fitted tokenizer, with the tokens that only a later one has after its own, as far as there is room.

    There is always room for a tenth more, so that a full vocabulary still learns the words of a new label.
    """
    stored, later = json.loads(without_long_numbers(definition)), json.loads(fitted)
    vocabulary = stored["model"]["vocab"]
    room = max(vocabulary_size - len(vocabulary), len(vocabulary) // 10)
    new = [token for token in later["model"]["vocab"] if token not in vocabulary and not token.startswith(BLANK)]
    for token in new[:room]:
        vocabulary[token] = len(vocabulary)
    # The table of Han characters has only those that the vocabulary has a use for.
    steps = stored["normalizer"]["normalizers"]
    later_table = takewhile(lambda step: "String" in step.get("pattern", {}), later["normalizer"]["normalizers"])
    steps[:0] = [step for step in later_table if step not in steps]
    return definition_of(stored)


def _blanked(ids: Mapping[str, int], private: Container[str] = ()) -> dict[str, int]:
    """Every other token keeps its id, on which stored weights and the checkpoints of earlier releases depend."""
    return {
        f"{BLANK}{index:,}]" if token in private or LONG_NUMBER.search(token) else token: index
        for token, index in ids.items()
    }
