import gzip

import numpy as np
import pytest
from sklearn.decomposition import PCA

import textclf
from textclf.checkpoints.vectors import WordVectors, principal_components

from tiny_checkpoints import seeded_tensors, write_checkpoint

LINES = "Soup 1 0 0.5\nsoup 9 9 9\n. . . 7 7 7\ngoal 0 1 0.5 \nbroth 1 0.1 0.5\npenalty 0.1 1 0.5\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [("glove.txt", LINES.encode()), ("w2v.vec", f"6 3\n{LINES}".replace("\n", "\r\n").encode()), ("a.gz", None)],
)
def test_each_format_gives_the_corpus_words_first(tmp_path, name, content):
    (tmp_path / name).write_bytes(content or gzip.compress(LINES.encode()))
    vectors = WordVectors.read(tmp_path / name, ["GOAL, soup and more"], 1, str.lower)
    assert vectors.words == ["soup", "goal", "broth"]
    np.testing.assert_allclose(vectors.table, [[1, 0, 0.5], [0, 1, 0.5], [1, 0.1, 0.5]])
    assert "Only 40%" in vectors.findings()[0].message


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"soup 1 2 3\ngoal 1 2\n", "line 2: this is not a word and 3 numbers"),
        (b"soup 1 x\n", "line 1: what follows the word"),
        (b"soup 1 nan\n", "NaN"),
        (b"9 2\nsoup 1 2\n", "1 of the 9 words"),
        (b"1 2\nsoup " + np.float32([1, 2]).tobytes(), "in text form"),
        (b"suppe 1 2\n", "no word of the texts"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(tmp_path, content, message):
    (tmp_path / "vectors").write_bytes(content)
    with pytest.raises(textclf.SettingsError, match=message):
        WordVectors.read(tmp_path / "vectors", ["soup"], 10, str.lower)


def test_wide_vectors_are_cut_to_their_principal_components():
    table = np.random.default_rng(0).normal(3, np.arange(1, 9), (200, 8)).astype("float32")
    expected = PCA(3).fit_transform(table)
    np.testing.assert_allclose(np.abs(principal_components(table, 3)), np.abs(expected) / expected.std(), atol=1e-3)


def test_a_word_that_only_the_vectors_know_is_understood_after_they_are_gone(small, tmp_path):
    (tmp_path / "vectors.txt").write_text(LINES)
    texts = [f"{word} {number}" for number in range(30) for word in ("soup", "goal")]
    classifier = small("cnn", {"ngram_buckets": 0}, pretrained=tmp_path / "vectors.txt")
    classifier.fit(texts, ["food", "sport"] * 30).save(tmp_path / "model")
    (tmp_path / "vectors.txt").unlink()
    assert textclf.load(tmp_path / "model").predict(["broth 3", "penalty 3"]).tolist() == ["food", "sport"]


def test_a_checkpoint_gives_an_rnn_its_tokenizer_and_token_vectors(small, rows, tmp_path):
    options = {"embedding_dim": 32, "max_steps": 1}
    classifier = small("rnn", options, pretrained=write_checkpoint(tmp_path), learning_rate=1e-9).fit(*rows(30))
    assert classifier.encode(["soups"])["token_ids"].tolist() == [[1, 8, 6, 2]]
    table = seeded_tensors()["embeddings.word_embeddings.weight"]
    loaded = classifier.keras_model_.get_layer("embedding").embeddings.numpy()
    assert np.corrcoef(loaded.ravel(), (table - table.mean(axis=0)).ravel())[0, 1] > 0.9999
