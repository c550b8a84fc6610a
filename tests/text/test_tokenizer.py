import json

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from textclf.text import rules
from textclf.text.fitting import fit_definition
from textclf.text.tokenizer import Tokenizer
from textclf.text.truncation import Truncation

MIXED = [
    "如何下载和安装google app",
    "Ｆｕｌｌ－width ﬁne ² … İstanbul STRASSE straße ΟΔΟΣ οδός",
    "สวัสดีครับ ที่นี่ 👍🏽❤️ 👨‍👩‍👧",
    "नमस्ते दुनिया। مرحبا، بالعالم؟ 안녕하세요 こんにちは",
    "soft\u00adhyphen ab\x01cd zero\u200bwidth\u2028line [UNK] [PAD] ##ing \ufffd " + "ж" * 70,
]


def fit(texts, max_length=512, long_text="head", vocabulary_size=50_000, min_count=1):
    truncation = Truncation(max_length, long_text, max_windows=3)
    definition = fit_definition(texts, truncation, kind="auto", vocabulary_size=vocabulary_size, min_count=min_count)
    return Tokenizer(definition, truncation, paired=isinstance(texts[0], tuple))


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("如何下载和安装google app", [*"如何下载和安装", "google", "app"]),
        ("Don't STOP!", ["don", "'", "t", "stop", "!"]),
        ("ที่นี่ดี", ["ที่", "นี่", "ดี"]),
        ("good👍🏽👍", ["good", "👍🏽", "👍"]),
        ("नमस्ते दुनिया।", ["नमस्ते", "दुनिया", "।"]),
        ("Ｃａｆｅ\u0301 so\u00adft", ["café", "soft"]),
    ],
)
def test_scripts_are_split_without_being_told_the_language(text, tokens):
    assert fit([text]).tokenize(text) == tokens


def test_an_unseen_word_is_spelled_from_known_pieces():
    assert fit(["refund it", "refunds"]).tokenize("refundt") == ["refund", "##t"]


@pytest.mark.parametrize("text", ["", "   ", "\u200b", "\ud83d"])
def test_a_text_without_words_becomes_one_unknown_token(text):
    assert fit(["a"]).tokenize(text) == ["[UNK]"]


def test_the_vocabulary_keeps_the_commonest_tokens_whatever_the_order_of_rows():
    texts = ["a a a b", "b c", "d"]
    tokenizer = fit(texts, vocabulary_size=4)
    assert tokenizer.tokenize("a b c") == ["a", "b", "[UNK]"]
    assert tokenizer.definition == fit(texts[::-1], vocabulary_size=4).definition


def test_cut_texts_are_counted_and_do_not_set_the_padding_of_others():
    store = fit(["a"], max_length=4).encode(["a a a a", "a " * 5, "a " * 2_500_000, "a"])
    assert store.lengths(np.arange(4)).tolist() == [4, 4, 4, 1]
    assert store.padded(np.array([3]))["token_ids"].shape == (1, 1)
    assert (
        "2 of 4 texts (50.0%)"
        in fit(["a"], max_length=4).truncation_findings(store.truncated_rows, len(store))[0].message
    )


@pytest.mark.parametrize(
    ("long_text", "text", "kept", "cut"),
    [
        ("head", "a b c d e f", ["a b c d"], 1),
        ("head_tail", "a b c d e f", ["a b e f"], 1),
        ("head_tail", "a b " + "c " * 10_000 + "e f", ["a b e f"], 1),
        ("windows", "a b c d e f", ["a b c d", "c d e f"], 0),
        ("windows", "a b c d " * 3 + "e", ["a b c d"] * 3, 1),
    ],
)
def test_each_rule_for_long_texts_keeps_what_it_says(long_text, text, kept, cut):
    tokenizer = fit(["a b c d", "e f"], max_length=4, long_text=long_text)
    store = tokenizer.encode(["f", text])
    expected = tokenizer.encode([*kept, "f"]).padded(np.arange(len(kept) + 1))["token_ids"]
    np.testing.assert_array_equal(store.padded(np.array([1, 0]))["token_ids"], expected)
    assert store.owners(np.array([1, 0])).tolist() == [0] * len(kept) + [1]
    assert store.truncated_rows == cut


def test_a_pair_survives_the_cutting_of_its_text():
    tokenizer = fit([("a b c d", "e")], max_length=4)
    assert tokenizer.tokenize(("a b c d", "e")) == ["a", "b", "c", "e"]
    inputs = tokenizer.encode([("a b c d", "e"), ("a", "e e")]).padded(np.arange(2))
    assert inputs["segment_ids"].tolist() == [[0, 0, 0, 1], [0, 1, 1, 0]]


MIXED_TOKENIZER = fit(MIXED, max_length=16)


@given(st.lists(st.text(), max_size=5))
def test_any_text_gives_between_one_and_max_length_real_ids(texts):
    store = MIXED_TOKENIZER.encode(texts)
    assert len(store) == len(texts)
    assert all(1 <= length <= 16 for length in store.lengths(np.arange(len(texts))))
    assert ((store.ids > 0) & (store.ids < MIXED_TOKENIZER.vocabulary_size)).all()


def tensorflow_text_ids(tokenizer, texts):
    text = pytest.importorskip("tensorflow_text", reason="tensorflow-text has no wheel for this platform")
    vocabulary = json.loads(tokenizer.definition)["model"]["vocab"]
    initializer = tf.lookup.KeyValueTensorInitializer(
        list(vocabulary), tf.constant(list(vocabulary.values()), tf.int64)
    )
    pieces = text.WordpieceTokenizer(tf.lookup.StaticVocabularyTable(initializer, 1), max_bytes_per_word=1000)
    lowered = tf.strings.lower(text.normalize_utf8(texts, "NFKC"), encoding="utf-8")
    cleaned = tf.strings.regex_replace(tf.strings.regex_replace(lowered, "ς", "σ"), rules.INVISIBLE, "")
    pattern = rules.UNIT_PATTERNS["auto"]
    units = text.regex_split(cleaned, f"{pattern}|(?s:.)", pattern)
    rows = pieces.tokenize(units).merge_dims(1, 2).to_list()
    return [row[: tokenizer.truncation.max_length] or [tokenizer.unknown_id] for row in rows]


def assert_reproduced(tokenizer, texts):
    store = tokenizer.encode(texts)
    assert [row.tolist() for row in np.split(store.ids, store.offsets[1:-1])] == tensorflow_text_ids(tokenizer, texts)


def test_tensorflow_text_reproduces_the_ids_of_awkward_texts():
    assert_reproduced(fit(MIXED), [*MIXED, "", "unseen ☃ words"])


@pytest.mark.stress
@pytest.mark.parametrize("name", ["sst2", "trec", "banking77", "bbc", "chnsenticorp", "waimai_10k", "thucnews_titles"])
def test_tensorflow_text_reproduces_the_ids_on_the_suite(name, shared):
    train, dev, test = (
        [json.loads(line)["text"] for line in (shared / "datasets" / name / f"{split}.jsonl").read_bytes().splitlines()]
        for split in ("train", "dev", "test")
    )
    assert_reproduced(fit(train, min_count=2), train + dev + test)
