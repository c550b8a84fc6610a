from collections import Counter

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from textclf.model.engines.linear import KeyIndex, weigh
from textclf.text.ngrams import CHARACTERS, KIND_SHIFT, NgramHasher
from textclf.text.novelty import NoveltyDetector
from textclf.text.truncation import Truncation

HASHER = NgramHasher(2, (2, 3), Truncation(100))


def counts(store, row):
    cells = slice(*store.offsets[row : row + 2])
    return dict(zip(store.keys[cells].tolist(), store.counts[cells].tolist(), strict=True))


@given(st.lists(st.text("abc é", max_size=20), min_size=1, max_size=5))
def test_counts_are_those_of_scikit_learns_analyzers(texts):
    words = TfidfVectorizer(token_pattern=r"\w+", ngram_range=(1, 2)).build_analyzer()
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 3)).build_analyzer()
    store = HASHER.encode(texts)
    for row, text in enumerate(texts):
        expected = [*Counter(words(text)).values(), *Counter(characters(text)).values()]
        assert sorted(counts(store, row).values()) == sorted(expected)


@given(st.lists(st.text(max_size=12), min_size=1, max_size=4))
def test_a_text_has_the_same_keys_wherever_it_stands(texts):
    assert counts(HASHER.encode(texts), len(texts) - 1) == counts(HASHER.encode(texts[-1:]), 0)


@given(
    st.lists(
        st.text("ab9 ,\t\x01é好\u200b\u0e01\u0e31👍", max_size=9) | st.sampled_from(["a" * 32, "b" * 33]), min_size=9
    )
)
@example(["", "a,b", " 好a ", "\x01", "ab ab", "a" * 32, "é\t👍", "a\x01b", "…"])
def test_many_texts_get_the_keys_that_each_gets_alone(texts):
    together = HASHER.encode(texts)
    assert [counts(together, row) for row in range(len(texts))] == [counts(HASHER.encode([text]), 0) for text in texts]


@given(st.sets(st.integers(0, 2**32 - 1) | st.integers(0, 9), min_size=1), st.lists(st.integers(0, 2**32 - 1)))
def test_the_index_finds_every_key_and_no_other(known, others):
    keys = sorted(known)
    found = KeyIndex(np.uint32(keys)).columns(np.uint32([*keys, *others, 2**32 - 1]))
    assert found.tolist() == [keys.index(key) if key in known else len(keys) for key in [*keys, *others, 2**32 - 1]]


def test_weights_are_those_of_scikit_learns_tf_idf():
    texts = ["soup soup and noodles", "goal and match", "noodles"]
    store = NgramHasher(2, (), Truncation(100)).encode(texts)
    keys, texts_with = np.unique(store.keys, return_counts=True)
    values, _, offsets = weigh(store, KeyIndex(keys), np.float32(1 + np.log(4 / (1 + np.append(texts_with, 1)))))
    expected = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit_transform(texts)
    for row, own in enumerate(np.split(values, offsets[1:-1])):
        np.testing.assert_allclose(np.sort(own), np.sort(expected[row].data), rtol=1e-5)


def test_chinese_is_read_as_characters_and_a_long_text_is_reported():
    store = NgramHasher(1, (3,), Truncation(4)).encode(["酸菜鱼", "酸菜鱼真的好吃"])
    assert sum(key >> KIND_SHIFT != CHARACTERS for key in counts(store, 0)) == 3
    assert len(counts(store, 0).keys() & counts(store, 1).keys()) == 5
    assert store.truncated_rows == 1


def test_new_words_bring_doubt_only_beyond_what_the_training_texts_show(rows):
    novelty_detector = NoveltyDetector.fit([*rows(200)[0], "call me on 5550199"])
    texts = ["the soup was tasty", "酸菜鱼，好吃", "the soup was sourdough", "knead dough", "揉面发酵", ""]
    doubt = novelty_detector.doubt_at(novelty_detector.novelty(texts))
    assert doubt[0] == doubt[1] == 0 < doubt[2] < 0.9 < doubt[3:].min()
    assert novelty_detector.novelty(["5550199"]) == 1
    # Where every text has a word of its own, one new word is nothing unusual.
    varied = NoveltyDetector.fit([f"the soup was name{number} {number % 9}" for number in range(200)])
    assert varied.doubt_at(varied.novelty(["the soup was sourdough 3"]))[0] == 0
