"""Fits the default tokenizer."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile

from textclf.readers import Text
from textclf.text import rules
from textclf.text.normalizer import PLAIN, Rules, normalizer, steps_of, to_json
from textclf.text.tokenizer_json import Json, definition_of
from textclf.text.truncation import Truncation
from textclf.text.vocabulary import CONTINUATION, UNKNOWN, choose_tokens

# Beyond this many different words, the rarer half so far is forgotten.
_WORDS_COUNTED = 500_000


def fit_definition(
    texts: Iterable[Text],
    truncation: Truncation,
    *,
    kind: str,
    vocabulary_size: int,
    min_count: int,
    text_rules: Rules = PLAIN,
    reserved: Sequence[str] = (),
    more_words: Sequence[str] = (),
) -> str:
    """A tokenizer's JSON, with a vocabulary learned from the part of each text that a network would see.

    `more_words` fill the room that is left, and `reserved` tokens come last.
    """
    pattern = rules.UNIT_PATTERNS[kind]
    find_units, normalize = re.compile(pattern).findall, normalizer(text_rules)
    counts: Counter[str] = Counter()
    most_words = max(_WORDS_COUNTED, 4 * vocabulary_size)
    for text in texts:
        for part in (text,) if isinstance(text, str) else text:
            units = find_units(normalize(truncation.characters(part)[0]))
            for window in truncation.tokens(units, truncation.max_length)[0]:
                counts.update(window)
        if len(counts) > most_words:
            counts = Counter(dict(counts.most_common(most_words // 2)))
    size = vocabulary_size - len(reserved)
    tokens = [*list(dict.fromkeys([*choose_tokens(counts, size, min_count), *more_words]))[:size], *reserved]
    model = {
        "type": "WordPiece",
        "unk_token": UNKNOWN,
        "continuing_subword_prefix": CONTINUATION,
        "max_input_chars_per_word": 4 * rules.LONGEST_WORD,
        "vocab": {token: index for index, token in enumerate(tokens)},
    }
    splitter = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Removed", "invert": True}
    spelling = to_json(steps_of(text_rules), set(tokens))
    return definition_of({"normalizer": spelling, "pre_tokenizer": splitter, "model": model})


def is_fitted(definition: str) -> bool:
    """Whether `fit_definition` made it. A checkpoint's tokenizer splits words in another way."""
    stored = json.loads(definition)
    return stored["model"].get("type") == "WordPiece" and (stored["pre_tokenizer"] or {}).get("type") == "Split"


def grown_definition(definition: str, fitted: str, vocabulary_size: int) -> str:
    """A fitted tokenizer, with the tokens that only a later one has after its own, as far as there is room.

    There is always room for a tenth more, so that a full vocabulary still learns the words of a new label.
    """
    stored, later = json.loads(definition), json.loads(fitted)
    vocabulary = stored["model"]["vocab"]
    room = max(vocabulary_size - len(vocabulary), len(vocabulary) // 10)
    for token in [token for token in later["model"]["vocab"] if token not in vocabulary][:room]:
        vocabulary[token] = len(vocabulary)
    # The table of Han characters has only those that the vocabulary has a use for.
    steps = stored["normalizer"]["normalizers"]
    steps[:0] = [
        step for step in takewhile(_replaces_a_string, later["normalizer"]["normalizers"]) if step not in steps
    ]
    return definition_of(stored)


def _replaces_a_string(step: Json) -> bool:
    return "String" in step.get("pattern", {})
