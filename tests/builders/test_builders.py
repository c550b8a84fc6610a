import keras
import numpy as np
import pytest
from keras.ops import convert_to_numpy as array

import textclf
from textclf.builders import build_cnn, build_ernie, build_rnn, pretrained_ernie

from tiny_checkpoints import numpy_states, write_checkpoint, write_modules

VARIANTS = {
    "cnn": lambda: build_cnn(20, 2, embedding_dim=8, filters=4),
    "cnn-tokens": lambda: build_cnn(20, 2, embedding_dim=8, filters=4, batch_norm="tokens", ngram_buckets=0),
    "cnn-pooled": lambda: build_cnn(20, 2, embedding_dim=8, filters=4, batch_norm="pooled", conv_algorithm="native"),
    "ernie": lambda: build_ernie(20, 2, hidden_dim=8, layers=1, heads=2, pooling="pooler", task_count=3),
    "lstm": lambda: build_rnn(20, 2, embedding_dim=8, hidden_dim=4, cell="lstm", layers=2, pooling="attention"),
}


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "cnn")) for name in VARIANTS])
def test_a_builder_works_in_a_plain_keras_program(name, tmp_path):
    keras.utils.set_random_seed(0)
    random, labels = np.random.default_rng(0), np.arange(64) % 2
    ids, mask = random.integers(4, 20, (64, 6)), np.arange(6) < random.integers(1, 7, (64, 1))
    ids[:, 0] = 2 + labels
    inputs = {"token_ids": ids, "padding_mask": mask}
    model = VARIANTS[name]()
    model.compile(keras.optimizers.Adam(0.05), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(inputs, labels, epochs=10, batch_size=16, verbose=0)
    logits = model.predict_on_batch(inputs)
    assert (logits.argmax(axis=1) == labels).mean() > 0.9
    model.save(tmp_path / "model.keras")
    padded = {"token_ids": np.where(mask, ids, 7), "padding_mask": mask}
    padded = {name: np.pad(part, ((0, 0), (0, 9))) for name, part in padded.items()}
    reloaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(reloaded.predict_on_batch(padded), logits, atol=1e-5)


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_the_recurrent_layers_are_eligible_for_cudnn(cell):
    both = build_rnn(20, 2, cell=cell).get_layer("recurrent_0")
    for config in (both.forward_layer.get_config(), both.backward_layer.get_config()):
        assert (config["activation"], config["recurrent_activation"]) == ("tanh", "sigmoid")
        assert config["use_bias"] and config.get("reset_after", True)
        assert not config["unroll"] and not config["recurrent_dropout"]


def test_a_pretrained_encoder_has_the_checkpoints_states_and_a_head_over_its_plain_mean(tmp_path):
    checkpoint = write_modules(write_checkpoint(tmp_path), {"pooling_mode_mean_tokens": True}, ["Normalize"])
    model, inputs = pretrained_ernie(checkpoint, 3), textclf.Tokenizer.from_pretrained(checkpoint)(["tasty soups 好吃"])
    expected = numpy_states(inputs["token_ids"][0], np.zeros(7, int))
    states = model.get_layer("encoder")(inputs["token_ids"], mask=inputs["padding_mask"])
    np.testing.assert_allclose(array(states)[0], expected, atol=1e-4)
    vectors = keras.Model(model.input, model.get_layer("dropout").input)(inputs)
    np.testing.assert_allclose(array(vectors)[0], expected.mean(axis=0), atol=1e-4)
    assert model.output.shape == (None, 3)
