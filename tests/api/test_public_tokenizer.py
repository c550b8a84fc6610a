import pickle

import keras
import numpy as np
import pytest

from textclf import InputError, Tokenizer

from tiny_checkpoints import VOCABULARY, write_checkpoint


def test_a_call_pads_to_the_longest_training_text_or_further():
    tokenizer = Tokenizer.fit(["tasty soup", "Tasty soup, tasty"], min_count=1)
    inputs = tokenizer(["SOUP tasty", ""])
    assert tokenizer.tokenize("SOUP tasty") == ["soup", "tasty"]
    assert inputs["padding_mask"].tolist() == [[True, True, False, False], [True, False, False, False]]
    np.testing.assert_array_equal(inputs["token_ids"] != tokenizer.pad_id, inputs["padding_mask"])
    assert inputs["token_ids"].max() < tokenizer.vocabulary_size
    assert tokenizer(["soup"])["token_ids"].shape == (1, 4)
    assert tokenizer(["soup " * 9])["token_ids"].shape == (1, 9)


def test_a_checkpoints_tokenizer_frames_pairs_and_says_what_it_cuts(tmp_path, caplog):
    tokenizer = Tokenizer.from_pretrained(write_checkpoint(tmp_path), paired=True, max_length=6)
    inputs = tokenizer([("tasty soup goal", "wifi")])
    assert [VOCABULARY[at] for at in inputs["token_ids"][0]] == ["[CLS]", "tasty", "soup", "[SEP]", "wifi", "[SEP]"]
    assert inputs["segment_ids"].tolist() == [[0, 0, 0, 0, 1, 1]]
    assert "1 of 1 texts" in caplog.text
    with pytest.raises(InputError, match="takes pairs, but these are single texts"):
        tokenizer(["soup"])
    with pytest.raises(InputError, match="reads at most 256 tokens"):
        Tokenizer.from_pretrained(tmp_path, max_length=300)


def test_it_is_the_same_from_a_file_a_folder_and_a_pickle(rows, tmp_path):
    tokenizer, texts = Tokenizer.fit(rows(30)[0], max_length=9, long_text="head_tail"), ["電腦 Soup", "goal a " * 9]
    tokenizer.save(tmp_path / "saved.json")
    tokenizer.save(tmp_path)
    for copy in (*map(Tokenizer.load, (tmp_path / "saved.json", tmp_path)), pickle.loads(pickle.dumps(tokenizer))):
        np.testing.assert_equal(copy(texts), tokenizer(texts))
    (tmp_path / "other.json").write_text('{"version": "1.0"}')
    with pytest.raises(InputError, match="use from_pretrained"):
        Tokenizer.load(tmp_path / "other.json")


def test_each_epoch_has_every_row_once_in_new_batches_of_like_length():
    lengths = np.random.default_rng(0).integers(1, 100, 200)
    texts = ["a " * length for length in lengths]
    batches, epochs = Tokenizer.fit(texts).dataset(texts, np.arange(200), batch_size=16, sample_weight=lengths), []
    for _ in range(2):
        inputs, rows, weights = zip(*(batches[at] for at in range(len(batches))), strict=True)
        assert sorted(np.concatenate(rows)) == list(range(200))
        found = np.concatenate([item["padding_mask"].sum(axis=1) for item in inputs])
        np.testing.assert_array_equal([found, np.concatenate(weights)], [lengths[np.concatenate(rows)]] * 2)
        assert sum(item["token_ids"].size for item in inputs) < 1.4 * lengths.sum()
        epochs.append(np.concatenate(rows).tolist())
        batches.on_epoch_end()
    assert epochs[0] != epochs[1]


@pytest.mark.parametrize("lengths", [[1, 1, 20, 3], [20, 20, 1, 3]])
def test_predict_keeps_the_order_even_if_the_first_batches_are_equally_long(lengths):
    texts, mask = ["a " * length for length in lengths], keras.Input((None,), dtype="bool", name="padding_mask")
    model = keras.Model({"padding_mask": mask}, keras.ops.sum(keras.ops.cast(mask, "float32"), axis=1))
    assert (
        model.predict(Tokenizer.fit(texts, max_length=20).dataset(texts, batch_size=1), verbose=0).tolist() == lengths
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tokenizer: tokenizer("soup"), "single string"),
        (lambda tokenizer: tokenizer.dataset(["soup"], ["food"]), "numpy.unique"),
        (lambda tokenizer: tokenizer.dataset(["soup"], [0, 1]), "1 texts, but y has shape"),
        (lambda tokenizer: tokenizer.fit([]), "no texts"),
        (lambda tokenizer: tokenizer.fit(["soup"], long_text="windows"), "one row for each text"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call(Tokenizer.fit(["soup"]))
