import json

import pytest

import textclf
from textclf.text.novelty import NoveltyDetector
from textclf.text.private import lookup_hash, redacted


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("/home/ann/train.csv, line 3 repeats /srv/b/test.csv, line 9.", "train.csv, line 3 repeats test.csv, line 9."),
        ("Read '/Users/Ann O'Neil/My Data (old)/a.csv'.", "Read 'a.csv'."),
        (r"C:\Users\Ann Lee\data: 2 files. \\host\share\b.csv too.", "data: 2 files. b.csv too."),
        ("first: clients/acme/new rows.csv, line 3 and ../x/y", "first: new rows.csv, line 3 and y"),
        ("such as 'ann.lee+x@exam' and 'card 4111 1111 1111 1111'", "such as '<address>' and 'card <number>'"),
        ("请写信给ann@example.cn，订单１２３４５６７", "请写信给<address>，订单<number>"),
        ("1,200,000 rows of 2024-01-05 have 0/1 labels. Chose intfloat/e5-small-v2.", None),
        ("See https://example.com/a/b.html, </p> and a / b.", None),
    ],
)
def test_a_stored_message_loses_addresses_long_numbers_and_folders_and_nothing_else(message, expected):
    assert redacted(message) == (expected or message)


def test_the_hash_is_the_one_that_the_format_specifies():
    for word in ("a", "refund", "退款", "x" * 300):
        expected = 0
        for byte in [*word.encode(), *[0] * 8]:
            expected = (expected * 256 + byte) % 3141592661
        assert lookup_hash(word) == expected


def test_a_vocabulary_has_no_word_that_only_addresses_paths_and_numbers_have(rows):
    private = "zelda.quux@soup.example /srv/nightjar/x 5500-0055-5555-4444 ref４１１１２２２２３３"
    tokenizer = textclf.Tokenizer.fit([*rows(30)[0], *(f"{private} {number}" for number in range(9))])
    vocabulary = json.loads(tokenizer._inner.definition)["model"]["vocab"]
    assert not [token for token in vocabulary for part in ("zeld", "quux", "nightj", "5500", "4111") if part in token]
    assert "soup" in vocabulary and sorted(vocabulary.values()) == list(range(len(vocabulary)))
    assert "[UNK]" not in tokenizer.tokenize(private)


def test_hashed_words_and_repeated_numbers_are_as_familiar_as_readable_words(rows):
    detector = NoveltyDetector.fit([*rows(60)[0], "sourdough 揉面 70012345", "sourdough 揉面 70012345 again"])
    assert "today" in detector.weights and not {"sourdough", "揉面", "70012345"} & set(detector.weights)
    texts = ["sourdough", "揉面", "70012345", "pumpernickel", "98712345"]
    assert detector.novelty(texts).tolist() == [0, 0, 0, 1, 1]
    assert str(lookup_hash("70012345")) not in detector.hashed
