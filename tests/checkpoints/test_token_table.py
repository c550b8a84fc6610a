import numpy as np
import pytest
from safetensors.numpy import save_file

from textclf import SettingsError, TextClassifier
from textclf.checkpoints.token_table import TokenTable

import tiny_checkpoints as checkpoints

SIZE = len(checkpoints.VOCABULARY)
TABLE = np.random.default_rng(0).normal(size=(SIZE, 8)).astype("float32")


def with_tensors(folder, tensors, family):
    save_file(tensors, checkpoints.write_checkpoint(folder, model_type=family) / "model.safetensors")
    return str(folder)


@pytest.mark.parametrize(
    ("family", "name"), [("model2vec", "embeddings"), ("gpt2", "wte.weight"), ("llama", "model.embed_tokens.weight")]
)
def test_the_table_is_found_in_a_checkpoint_that_is_no_encoder(family, name, tmp_path):
    table = TokenTable.open(with_tensors(tmp_path, {name: TABLE, "other.weight": TABLE[::-1].copy()}, family))
    np.testing.assert_array_equal(table.token_vectors(), TABLE)


def test_model2vecs_shared_rows_and_factors_are_applied(tmp_path):
    mapping, factors = np.arange(SIZE) % 3, np.linspace(0, 1, SIZE, dtype="float32")
    folder = with_tensors(tmp_path, {"embeddings": TABLE[:3], "mapping": mapping, "weights": factors}, "model2vec")
    np.testing.assert_allclose(TokenTable.open(folder).token_vectors(), TABLE[mapping] * factors[:, None])


def test_a_checkpoint_without_a_table_is_refused(tmp_path):
    with pytest.raises(SettingsError, match="no table of token vectors"):
        TokenTable.open(with_tensors(tmp_path, {"conv.weight": TABLE}, "resnet"))


@pytest.mark.slow
def test_a_cnn_starts_from_a_static_model(rows, tmp_path):
    folder = with_tensors(tmp_path, {"embeddings": TABLE}, "model2vec")
    classifier = TextClassifier("cnn", pretrained=folder, epochs=1, learning_rate=1e-9, options={"embedding_dim": 8})
    found = classifier.fit(*rows(60)).keras_model_.get_layer("embedding").embeddings.numpy()
    # The vectors are centred, turned and scaled, which keeps the ratios of their distances.
    ours, theirs = (np.linalg.norm(table[5:] - table[4], axis=1) for table in (found, TABLE))
    assert np.corrcoef(ours, theirs)[0, 1] > 0.95
