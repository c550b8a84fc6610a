import keras
import numpy as np
import pytest
import tensorflow as tf

import textclf
from textclf import DeviceError
from textclf.builders import build_cnn
from textclf.callbacks import ConvAlgorithmFallback
from textclf.devices import gpu_errors

import faults

PLAIN = {
    "optimizer": "momentum",
    "clip_norm": 0.0,
    "weight_decay": 0.01,
    "kernel_sizes": [3],
    "conv_algorithm": "native",
}
NO_DROPOUT = {"dropout": 0.0, "embedding_dropout": 0.0, "token_dropout": 0.0, "ngram_buckets": 0}


def changes(small, rows, options, first_step):
    """The classifier, and how its weights changed in each step from `first_step` on."""
    watcher = faults.WeightsAfterEachStep()
    classifier = small(epochs=2, options=options, callbacks=[watcher]).fit(*rows(150))
    return classifier, np.diff(watcher.weights, axis=0)[first_step - 1 :]


def assert_same_steps(found, expected):
    assert found.shape == expected.shape
    assert (np.linalg.norm(found - expected, axis=1) < 1e-3 * np.linalg.norm(expected, axis=1)).all()


@pytest.mark.slow
def test_failing_to_get_a_convolution_algorithm_mid_epoch_costs_neither_the_run_nor_the_batch(
    small, rows, monkeypatch, tmp_path
):
    options = {**PLAIN, "batch_norm": "tokens"}
    _, expected = changes(small, rows, options, 5)
    faults.break_native_convolution(monkeypatch, after_calls=4)
    classifier, found = changes(small, rows, options, 5)
    assert_same_steps(found, expected)
    classifier.save(tmp_path / "model")
    (move,) = [item for item in textclf.load(tmp_path / "model").warnings_ if item.code == "fallback"]
    assert "Failed to get convolution algorithm" in move.message
    assert "matmul" in move.message


def test_out_of_memory_splits_the_batch_and_keeps_its_effect(small, rows, monkeypatch):
    _, expected = changes(small, rows, PLAIN | NO_DROPOUT, 1)
    convolve = keras.ops.conv

    def check(shape):
        if shape[0] > 5:
            raise faults.failure(faults.OUT_OF_MEMORY)

    monkeypatch.setattr(
        keras.ops, "conv", lambda x, *args, **kwargs: convolve(faults.checked(x, check), *args, **kwargs)
    )
    classifier, found = changes(small, rows, PLAIN | NO_DROPOUT, 1)
    assert_same_steps(found, expected)
    assert [item.code for item in classifier.warnings_].count("batch_split") == 1


def test_out_of_memory_on_one_text_names_what_to_lower(small, rows, monkeypatch):
    faults.break_native_convolution(monkeypatch, faults.OUT_OF_MEMORY)
    with pytest.raises(DeviceError, match="Lower max_length"):
        small(options=PLAIN).fit(*rows(30))


@pytest.mark.slow
def test_an_rnn_falls_back_from_cudnn(small, rows, monkeypatch):
    faults.break_cudnn_rnn(monkeypatch, "Fail to find the dnn implementation.")
    classifier = small("rnn").fit(*rows(150))
    assert ["RNNs that do not use cuDNN" in item.message for item in classifier.warnings_] == [True]
    assert classifier.score(*rows(60, seed=1)) > 0.95


@pytest.mark.slow
def test_a_reused_fallback_starts_afresh(small, rows, monkeypatch):
    faults.break_native_convolution(monkeypatch)
    classifier = small(epochs=1, options=PLAIN, callbacks=[ConvAlgorithmFallback()])
    for _ in range(2):
        assert classifier.fit(*rows(30)).callbacks[0].moves == ["convolution"]


def test_a_step_that_fails_while_changing_weights_is_not_applied_twice(small, rows):
    def check(_):
        raise faults.failure(faults.OUT_OF_MEMORY)

    class Failing(keras.optimizers.SGD):
        def update_step(self, gradient, variable, learning_rate):
            super().update_step(gradient, variable, faults.checked(learning_rate, check))

    with pytest.raises(DeviceError, match="cannot be tried again"):
        small(optimizer=Failing()).fit(*rows(30))


def test_without_libdevice_training_falls_back_and_the_warning_names_the_remedy(small, rows, monkeypatch):
    faults.break_native_convolution(monkeypatch, "JIT compilation failed.")
    classifier = small(epochs=1, options=PLAIN).fit(*rows(30))
    (move,) = [item.message for item in classifier.warnings_ if item.code == "fallback"]
    assert "JIT compilation failed" in move and "libdevice" in move


def test_an_unrelated_error_is_never_swallowed(small, rows, monkeypatch):
    faults.break_native_convolution(monkeypatch, "indices[3] = 99 is not in [0, 50)")
    with pytest.raises(tf.errors.UnknownError, match="is not in"):
        small(options=PLAIN).fit(*rows(30))


def always_failing_loss(y, logits):
    def check(_):
        raise faults.failure("No DNN in stream executor.")

    return faults.checked(logits, check)[:, 0] if not tf.executing_eagerly() else logits[:, 0]


@pytest.mark.slow
@pytest.mark.parametrize(("allow_cpu", "moves"), [(True, "convolution, cpu"), (False, "convolution")])
def test_the_cpu_is_the_last_move_and_then_the_error_is_explained(allow_cpu, moves, small, rows, monkeypatch):
    fallback = ConvAlgorithmFallback(allow_cpu=allow_cpu)
    gpus = lambda *_: monkeypatch.setattr(tf.config, "list_logical_devices", lambda _=None: ["a GPU"])  # noqa: E731
    callbacks = [fallback, keras.callbacks.LambdaCallback(on_train_begin=gpus)]
    with pytest.raises(DeviceError, match=rf"No DNN in stream executor.*\({moves}\)"):
        small(options=PLAIN, loss=always_failing_loss, callbacks=callbacks).fit(*rows(30))


def test_prediction_falls_back_too(small, rows, monkeypatch, tmp_path, caplog):
    texts, labels = rows(60)
    classifier = small(epochs=2, options=PLAIN).fit(texts, labels)
    classifier.save(tmp_path / "model")
    expected = classifier.predict_proba(texts)
    faults.break_native_convolution(monkeypatch, "No algorithm worked!")
    loaded = textclf.load(tmp_path / "model")
    assert loaded.keras_model_.name == "cnn"
    np.testing.assert_allclose(loaded.predict_proba(texts), expected, atol=1e-5)
    assert caplog.text.count("No algorithm worked") == 1


@pytest.mark.slow
def test_in_stock_fit_it_probes_and_switches_before_training(monkeypatch):
    faults.break_native_convolution(monkeypatch)
    model, fallback = build_cnn(9, 2, embedding_dim=4, filters=2, conv_algorithm="native"), ConvAlgorithmFallback()
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    inputs = {"token_ids": np.ones((4, 3), "int32"), "padding_mask": np.ones((4, 3), bool)}
    assert np.isfinite(model.fit(inputs, np.zeros(4), callbacks=[fallback], verbose=0).history["loss"]).all()
    assert fallback.moves == ["convolution"]


def test_an_autotuning_failure_turns_xla_off():
    model, fallback = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]), ConvAlgorithmFallback()
    model.compile("adam", "mse", jit_compile=True)
    fallback.set_model(model)
    fallback.recover(tf.errors.InternalError(None, None, "Autotuning failed for HLO: %cudnn-conv"))
    assert (fallback.moves, model.jit_compile) == (["xla"], False)


def test_an_allocation_failure_quoted_by_autotuning_is_a_reason_to_change_algorithm():
    message = "No algorithm worked! Error messages: Profiling failure: Out of memory while trying to allocate 1GB"
    assert (gpu_errors.backend_failure(message), gpu_errors.is_out_of_memory(message)) == ("No algorithm worked", False)
    assert gpu_errors.is_out_of_memory("Dst tensor is not initialized.")
