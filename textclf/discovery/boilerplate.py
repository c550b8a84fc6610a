"""Takes greetings, signatures and disclaimers out of texts, which would otherwise be grouped by them."""

import re
from collections import Counter
from collections.abc import Sequence

from textclf.text.novelty import words_of

CHARACTERS_READ = 2000
_SENTENCE_END = re.compile(r"(?<=[.!?؟।])\s+|(?<=[。！？])|\s*\n\s*|\s+(?:--+|\|)\s+")
_NOT_LETTERS = re.compile(r"[\W\d_]+")
# A sentence is boilerplate if it stands beside others in this share of the different texts, and in this many.
_LEAST_SHARE, _LEAST_TEXTS = 0.01, 8
# So is a run of this many words in this share of them.
_RUN_WORDS, _LEAST_SHARE_OF_A_RUN = 6, 0.02
_TEXTS_TO_COUNT = 20_000


def without_boilerplate(texts: Sequence[str]) -> list[str]:
    """The texts must all differ. None is left empty."""
    texts = [text[:CHARACTERS_READ] for text in texts]
    sample = texts[:: 1 + len(texts) // _TEXTS_TO_COUNT]
    counts = Counter(key for own in map(_sentences, sample) if len(own) > 1 for key in own)
    least = max(_LEAST_TEXTS, _LEAST_SHARE * len(sample))

    def without_common_sentences(text: str) -> str:
        sentences = _sentences(text)
        # Where every sentence is common, the rarest says most.
        kept = [key for key in sentences if counts[key] < least] or sorted(sentences, key=counts.__getitem__)[:1]
        return text if len(kept) == len(sentences) else " ".join(sentences[key] for key in kept)

    return _without_common_runs(list(map(without_common_sentences, texts)))


def _sentences(text: str) -> dict[str, str]:
    """By their letters alone, so that a ticket's number makes no difference."""
    return {key: sentence for sentence in _SENTENCE_END.split(text) if (key := _letters(sentence))}


def _letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text.casefold())


def _without_common_runs(texts: list[str]) -> list[str]:
    """For a footer that no punctuation sets off. A text that has little else is about it, and stays."""
    sample = list(dict.fromkeys(texts[:: 1 + len(texts) // _TEXTS_TO_COUNT]))
    counts = Counter(run for text in sample for run in set(_runs(text.split())))
    common = {run for run, count in counts.items() if count >= max(_LEAST_TEXTS, _LEAST_SHARE_OF_A_RUN * len(sample))}

    def without_runs(text: str) -> str:
        words = text.split()
        starts = [start for start, run in enumerate(_runs(words)) if run in common]
        covered = {start + offset for start in starts for offset in range(_RUN_WORDS)}
        rest = " ".join(word for place, word in enumerate(words) if place not in covered)
        return rest if covered and len(words_of(rest)) > 2 else text

    return list(map(without_runs, texts)) if common else texts


def _runs(words: list[str]) -> list[tuple[str, ...]]:
    keys = list(map(_letters, words))
    return list(zip(*(keys[offset:] for offset in range(_RUN_WORDS)), strict=False))
