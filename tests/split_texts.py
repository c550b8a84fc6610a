"""Texts that a short-sighted n-gram model can label only in part, so that a cascade needs both of its stages."""

import random

import textclf

from conftest import TOPICS, tiny_checkpoint

# It reads two words, and so misses the topic of a hard text.
SHORT_SIGHTED = {"model": "ngram", "max_length": 2}


def split_rows(count, seed=0):
    """Texts, labels, and which texts are hard: three in ten."""
    rng, labels = random.Random(seed), [list(TOPICS)[index % 3] for index in range(count)]
    is_hard = [index % 10 < 3 for index in range(count)]
    words = [" ".join(rng.choices(TOPICS[label][:5], k=rng.randint(3, 6))) for label in labels]
    return [f"a a {text}" if hard else text for text, hard in zip(words, is_hard, strict=True)], labels, is_hard


def with_encoder(first=SHORT_SIGHTED, more=(), **options):
    """An unfitted `auto` of a quick candidate and a frozen encoder."""
    options = {"search": False, "candidates": [first, {"model": "frozen"}, *more], "tolerance": 1.0, **options}
    return textclf.TextClassifier("auto", pretrained=str(tiny_checkpoint()), options=options, verbose=False)
