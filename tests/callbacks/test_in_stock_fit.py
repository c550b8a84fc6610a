"""The callbacks under Keras's own `fit`. These tests run on every backend."""

import keras
import numpy as np
import pytest

from textclf import SettingsError
from textclf.builders import build_cnn
from textclf.callbacks import ConvAlgorithmFallback, GpuMemoryGrowth, GradientMonitor, NumericGuard


def stock_model(activation):
    model = keras.Sequential(
        [keras.Input((2,)), keras.layers.Dense(1, activation, use_bias=False, kernel_regularizer=lambda w: 0 * w[0, 0])]
    )
    model.set_weights([np.array([[-1.0], [-2.0]])])
    model.compile(keras.optimizers.SGD(0.0), "mse")
    return model


def test_the_gradient_monitor_probes_the_given_batch():
    x, y = np.ones((4, 2)), np.ones((4, 1))
    monitor = GradientMonitor((x, y))
    stock_model(None).fit(x, y, callbacks=[monitor], verbose=0)
    assert list(monitor.norms.values()) == pytest.approx([np.hypot(8, 8)])
    assert stock_model("relu").fit(x, y, epochs=9, callbacks=[monitor], verbose=0).epoch == [0]
    assert monitor.stop.code == "no_gradient"
    with pytest.raises(SettingsError, match="batch="):
        stock_model(None).fit(x, y, callbacks=[GradientMonitor()], verbose=0)


@pytest.mark.parametrize(("bad_rows", "stopped"), [([0], False), ([4], False), ([4, 5, 6, 7, 8], True)])
def test_the_numeric_guard_restores_a_snapshot(bad_rows, stopped):
    x = np.linspace(0, 1, 12)[:, None]
    x[bad_rows] = np.nan
    model, guard = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]), NumericGuard()
    model.compile("adam", "mse")
    history = model.fit(x, np.ones(12), batch_size=1, shuffle=False, callbacks=[guard], verbose=0)
    assert guard.bad_steps == [row + 1 for row in bad_rows]
    assert (guard.stop is not None) == stopped
    assert all(np.isfinite(variable.numpy()).all() for variable in [*model.weights, *model.optimizer.variables])
    assert stopped or np.isfinite(history.history["loss"][0])


@pytest.mark.slow
def test_the_fallback_switches_the_convolution_and_trains_beside_the_other_callbacks(monkeypatch):
    def fail(*arguments, **options):
        raise RuntimeError("cuDNN error: CUDNN_STATUS_NOT_INITIALIZED")

    model, fallback = build_cnn(9, 2, embedding_dim=4, filters=2, conv_algorithm="native"), ConvAlgorithmFallback()
    # cuDNN fails when it first runs, which is after JAX has traced the model for its shapes.
    fault = keras.callbacks.LambdaCallback(on_train_begin=lambda logs: monkeypatch.setattr(keras.ops, "conv", fail))
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    x, y = {"token_ids": np.full((4, 3), 2, "int32"), "padding_mask": np.ones((4, 3), bool)}, np.zeros(4)
    monitor = GradientMonitor((x, y))
    callbacks = [fault, GpuMemoryGrowth(), fallback, monitor, NumericGuard()]
    history = model.fit(x, y, epochs=2, callbacks=callbacks, verbose=0)
    assert np.isfinite(history.history["loss"]).all() and len(history.epoch) == 2
    assert fallback.moves == ["convolution"]
    assert monitor.norms["embedding"] > 0
