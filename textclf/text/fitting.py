"""Fits the default tokenizer."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from textclf.readers import Text
from textclf.text import rules
from textclf.text.normalizer import PLAIN, Rules, normalizer, steps_of, to_json
from textclf.text.tokenizer_json import definition_of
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
