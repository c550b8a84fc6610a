import numpy as np
import pytest
import tensorflow as tf

from textclf.layers import TextConvolution

WIDTHS = (1, 2, 5)
RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(6, 8)).astype("float32")
INDICES = RANDOM.integers(0, 6, (4, 7)).astype("int32")
MASK = np.arange(7) < np.array([[7], [3], [1], [0]])


def run(layer, from_rows, training=True):
    rows = tf.constant(ROWS)
    with tf.GradientTape() as tape:
        tape.watch(rows)
        inputs, indices = (rows, INDICES) if from_rows else (tf.gather(rows, INDICES), None)
        output = layer(inputs, mask=MASK, indices=indices, training=training)
        loss = tf.reduce_sum(tf.sin(output))
    return [output, *map(tf.convert_to_tensor, tape.gradient(loss, [rows, *layer.trainable_weights]))]


@pytest.mark.parametrize("from_rows", [True, False])
@pytest.mark.parametrize("max_pool", [True, False])
def test_the_three_algorithms_agree_in_outputs_and_gradients(max_pool, from_rows):
    layer = TextConvolution(3, WIDTHS, "native", max_pool=max_pool)
    run(layer, from_rows)
    layer.bias.assign(np.linspace(-1, 1, 9))
    native = run(layer, from_rows)
    for layer.algorithm, training in (("matmul", True), ("lookup", True), ("lookup", False)):
        for found, expected in zip(run(layer, from_rows, training), native, strict=True):
            assert np.abs(expected).max() > 0.1
            np.testing.assert_allclose(found, expected, atol=1e-4)


def test_output_matches_a_direct_sum_in_numpy():
    layer = TextConvolution(3, [4], "lookup")
    output = run(layer, from_rows=True)[0].numpy()
    kernel, expected = layer.kernels[0].numpy(), np.zeros((4, 7, 3))
    for row, position in np.argwhere(MASK):
        for tap in range(4):
            if 0 <= (source := position + tap - 1) < MASK[row].sum():
                expected[row, position] += ROWS[INDICES[row, source]].astype("float64") @ kernel[tap]
    np.testing.assert_allclose(output, expected, atol=1e-5)


@pytest.mark.skipif(bool(tf.config.list_physical_devices("GPU")), reason="the rule differs with a GPU")
@pytest.mark.parametrize(("from_rows", "algorithm"), [(True, "lookup"), (False, "native")])
def test_auto_picks_by_a_fixed_rule(from_rows, algorithm):
    layer = TextConvolution(3)
    run(layer, from_rows)
    assert layer.chosen_algorithm == algorithm


def test_pooled_lookup_ignores_padding_on_the_left_and_passes_on_a_gradient_of_zero():
    layer, rows = TextConvolution(3, WIDTHS, "native", max_pool=True), tf.constant(ROWS)
    expected = layer(rows, mask=MASK[:, ::-1], indices=INDICES)
    layer.algorithm = "lookup"
    with tf.GradientTape() as tape:
        tape.watch(rows)
        output = layer(rows, mask=MASK[:, ::-1], indices=INDICES, training=True)
    np.testing.assert_allclose(output, expected, atol=1e-5)
    assert not tape.gradient(output, rows, output_gradients=tf.zeros_like(output)).numpy().any()
