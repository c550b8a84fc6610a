import itertools
import json

import numpy as np
import pytest

from textclf.checkpoints.pruning import prune
from textclf.text.tokenizer_json import compiled

LATIN, CYRILLIC = "abcdefghijklmnop", "абвгдежзиклмнопр"


def unigram(tokens):
    vocabulary = [("<unk>", 0.0), *((token, -10.0) for token in ["▁", *LATIN, *CYRILLIC, *tokens])]
    published = {
        "version": "1.0",
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "add_prefix_space": True},
        "model": {"type": "Unigram", "unk_id": 0, "vocab": vocabulary},
    }
    return json.dumps(published)


def ids(definition, text):
    return np.array(compiled(definition).encode(text).ids)


@pytest.fixture(scope="module")
def multilingual():
    return unigram(
        "▁" + "".join(word) for letters in (LATIN, CYRILLIC) for word in itertools.product(letters, repeat=4)
    )


def test_the_corpus_keeps_its_tokens_and_another_script_is_spelled_out(multilingual):
    definition, kept = prune(multilingual, ["бред пока", "мода вода"], True, 50_000)
    assert len(kept) == 50_000
    for text in ("бред пока", "вода бреп"):
        np.testing.assert_array_equal(kept[ids(definition, text)], ids(multilingual, text))
    spelled = ids(definition, "face")
    assert len(spelled) == 5 and 0 not in spelled


def test_a_small_vocabulary_stays():
    assert prune(unigram(["▁face"]), ["face"], True, 50_000) is None
