import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from textclf.layers import SafeBatchNorm


def batch(rows=6, length=10, mean=3.0, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(mean, 2.0, (rows, length, 4)).astype("float32")
    return x, np.arange(length) < random.integers(1, length + 1, (rows, 1))


def normalized(x, real):
    real = real.astype("float64")
    return (x - real.mean(axis=0)) / np.sqrt(real.var(axis=0) + 1e-5)


def statistics(layer):
    return np.stack([layer.moving_mean.numpy(), layer.moving_variance.numpy()])


@pytest.mark.parametrize("mean", [3.0, 1e4])
def test_training_output_matches_numpy_in_float64(mean):
    x, mask = batch(rows=64, mean=mean)
    output = SafeBatchNorm()(x, mask=mask, training=True).numpy()
    np.testing.assert_allclose(output[mask], normalized(x[mask], x[mask]), atol=1e-5)
    assert not output[~mask].any()


def test_gradient_matches_the_closed_form():
    x, mask = batch()
    upstream = np.random.default_rng(1).normal(size=x.shape).astype("float32")
    inputs = tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        output = SafeBatchNorm()(inputs, mask=mask, training=True)
    gradient = tape.gradient(output, inputs, tf.constant(upstream)).numpy()
    unit, g = normalized(x[mask], x[mask]), upstream[mask]
    expected = (g - g.mean(axis=0) - unit * (g * unit).mean(axis=0)) / np.sqrt(x[mask].var(axis=0) + 1e-5)
    np.testing.assert_allclose(gradient[mask], expected, atol=1e-5)
    assert not gradient[~mask].any()


@pytest.mark.parametrize("rows", [1025, 140_000])
def test_prediction_has_no_row_limit(rows):
    x, mask = batch()
    layer = SafeBatchNorm()
    layer(x, mask=mask, training=True)
    words = np.random.default_rng(2).normal(size=(rows, 1, 4)).astype("float32")
    np.testing.assert_allclose(layer(words).numpy(), normalized(words, x[mask]), atol=1e-5)


def test_padding_does_not_change_the_moving_statistics():
    x, mask = batch()
    short, long = SafeBatchNorm(), SafeBatchNorm()
    short(x, mask=mask, training=True)
    padded = np.pad(x, ((0, 0), (0, 190), (0, 0)), constant_values=np.nan)
    long(padded, mask=np.pad(mask, ((0, 0), (0, 190))), training=True)
    np.testing.assert_allclose(statistics(long), statistics(short), rtol=1e-6)
    np.testing.assert_allclose(statistics(short), [x[mask].mean(axis=0), x[mask].var(axis=0)], rtol=1e-5)


@pytest.mark.parametrize("rows", [0, 3])
def test_a_batch_without_a_real_token_changes_nothing(rows):
    x, mask = batch()
    layer = SafeBatchNorm()
    layer(x, mask=mask, training=True)
    before = layer.get_weights()
    output = layer(x[:rows], mask=np.zeros_like(mask[:rows]), training=True)
    assert np.isfinite(output).all()
    for now, then in zip(layer.get_weights(), before, strict=True):
        np.testing.assert_array_equal(now, then)


def test_moving_statistics_are_right_after_a_short_run_of_tiny_batches():
    x = np.random.default_rng(0).normal(50, 3, (10, 2, 4)).astype("float32")
    layer = SafeBatchNorm(momentum=0.999)
    for step in x:
        layer(step, training=True)
    np.testing.assert_allclose(statistics(layer), [x.mean(axis=(0, 1)), x.var(axis=(0, 1))], rtol=0.01)


def test_statistics_stay_in_float32_under_half_precision():
    x = np.random.default_rng(0).normal(0, 300, (2000, 4)).astype("float16")
    output = SafeBatchNorm(dtype="mixed_float16")(x, training=True)
    assert output.dtype == "float16"
    np.testing.assert_allclose(output.numpy(), normalized(x, x), atol=5e-3)


REPLICAS = """
import numpy as np, tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from textclf.layers import SafeBatchNorm
x = (np.random.default_rng(0).normal(size=(2, 3, 5, 4)) + [[[[0]]], [[[9]]]]).astype("float32")
mask = np.arange(5) < np.array([[[1], [2], [1]], [[5], [4], [5]]])
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
with strategy.scope():
    layer = SafeBatchNorm()
    layer.build((None, None, 4))
def part(context):
    return tf.constant(x[context.replica_id_in_sync_group]), tf.constant(mask[context.replica_id_in_sync_group])
step = tf.function(lambda parts: strategy.run(lambda x, mask: layer(x, mask=mask, training=True), parts))
parts = strategy.experimental_distribute_values_from_function(part)
output = np.stack(strategy.experimental_local_results(step(parts)))
real = x[mask].astype("float64")
np.testing.assert_allclose(output[mask], (real - real.mean(0)) / real.std(0), atol=1e-4)
np.testing.assert_allclose(layer.moving_variance.numpy(), real.var(0), rtol=1e-4)
"""


@pytest.mark.slow
def test_masked_statistics_span_replicas():
    # Logical devices can only be set before TensorFlow starts.
    result = subprocess.run([sys.executable, "-c", REPLICAS], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
