import keras
import numpy as np
import pytest
import tensorflow as tf

from textclf.layers import MaskedBidirectional

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(4, 5, 3)).astype("float32")
MASK = np.array([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0], [0, 1, 0, 1, 1], [0, 0, 0, 0, 0]], bool)


def run(layer):
    inputs = tf.constant(X)
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        output = layer(inputs, mask=tf.constant(MASK))
        loss = tf.reduce_sum(tf.sin(output))
    return [output, *tape.gradient(loss, [inputs, *layer.trainable_weights])]


@pytest.mark.parametrize(("cell", "kind"), [("gru", keras.layers.GRU), ("lstm", keras.layers.LSTM)])
def test_outputs_and_gradients_are_those_of_keras(cell, kind):
    ours, stock = MaskedBidirectional(cell, 4), keras.layers.Bidirectional(kind(4, return_sequences=True))
    stock.supports_masking = stock.forward_layer.supports_masking = stock.backward_layer.supports_masking = True
    for layer in (ours, stock):
        layer.build(X.shape)
    stock.set_weights([RANDOM.normal(size=weight.shape) for weight in stock.weights])
    ours.set_weights(stock.get_weights())
    for found, expected in zip(run(ours), run(stock), strict=True):
        assert np.abs(expected).max() > 0.1
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_frozen_layer_stays_frozen_when_it_is_rebuilt():
    layer = MaskedBidirectional("gru", 4)
    layer.trainable = False
    rebuilt = MaskedBidirectional.from_config(layer.get_config())
    rebuilt.build(X.shape)
    assert [weight.trainable for weight in rebuilt.weights] == [False] * 6
