import numpy as np
import pytest

import textclf
from textclf.support.bundled import sample_path
from textclf.text import near_duplicates
from textclf.text.near_duplicates import families

TEXTS = textclf.read(sample_path("train.csv")).texts


@pytest.mark.parametrize(
    "form",
    [
        "{}!",
        "{} (ticket 48213)",
        "Dear support team, {}",
        "{}\nKind regards, Ada Byron",
        "Any news on this?\n\nOn 3 May, Kim wrote:\n> {}",
    ],
)
def test_a_text_and_its_twin_are_one_family_and_other_texts_are_not(form):
    own, twins = np.split(families([*TEXTS, *map(form.format, TEXTS)]), 2)
    assert (own == twins).mean() > 0.97
    assert len(set(own)) > 0.99 * len(TEXTS)


@pytest.mark.parametrize(
    ("first", "second", "are_one"),
    [
        ("TESCO STORES 3021", "Tesco Stores #0457", True),
        ("I don't know", "i dont know.", True),
        ("订单１２３还没到", "订单456还没到！", True),
        ("good", "not good", False),
        ("the parcel came late again", "the invoice came twice again", False),
        ("404", "500", False),
        ("👍", "👎", False),
        ("", " ", True),
    ],
)
def test_numbers_case_and_punctuation_make_no_new_text_but_words_do(first, second, are_one):
    assert (len(set(families([first, second]))) == 1) == are_one


def test_a_footer_that_every_text_has_links_none():
    footer = " This message is confidential and meant only for the person named above, so delete it if that is not you."
    assert len(set(families([text + footer for text in TEXTS]))) > 0.97 * len(TEXTS)


def test_the_pairs_that_are_compared_grow_with_the_texts_and_not_with_their_square(monkeypatch):
    compared, similar_pairs = [], near_duplicates._similar_pairs

    def counting(shingles, pairs):
        compared.append(pairs.shape[1])
        return similar_pairs(shingles, pairs)

    monkeypatch.setattr(near_duplicates, "_similar_pairs", counting)
    families([" ".join(words) for words in np.random.default_rng(0).choice(list("abcdefgh"), (5000, 12))])
    assert 0 < compared[0] <= 6 * 5000
