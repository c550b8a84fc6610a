import keras
import numpy as np
import pytest
import tensorflow as tf

import textclf
from textclf.errors import TrainingError


class ComputeTypes(keras.callbacks.Callback):
    def on_train_begin(self, logs=None):
        self.found = {layer.compute_dtype for layer in self.model.layers}
        self.steps = 0

    def on_train_batch_end(self, batch, logs=None):
        self.steps += 1
        assert int(self.model.optimizer.iterations) == self.steps or self.model.stop_training or not logs["loss"] > 0


@pytest.mark.slow
@pytest.mark.parametrize(("model", "precision"), [("cnn", "float16"), ("rnn", True), ("ernie", "float16")])
def test_a_network_learns_in_mixed_precision_and_is_saved_in_float32(model, precision, small, rows, tmp_path):
    types = ComputeTypes()
    classifier = small(model, {"mixed_precision": precision}, callbacks=[types]).fit(*rows(150))
    assert ("float16" if precision == "float16" else "bfloat16") in types.found
    assert keras.config.dtype_policy().name == "float32"
    assert {layer.compute_dtype for layer in classifier.keras_model_.layers} == {"float32"}
    texts, labels = rows(60, seed=5)
    assert classifier.score(texts, labels) > 0.9
    classifier.save(tmp_path / "model")
    np.testing.assert_allclose(
        textclf.load(tmp_path / "model").predict_proba(texts), classifier.predict_proba(texts), atol=1e-5
    )


def scaled_loss(factor):
    return lambda targets, logits: factor * keras.losses.sparse_categorical_crossentropy(targets, logits, True)


def test_an_overflow_of_the_loss_scale_costs_no_step_and_is_no_warning(small, rows):
    # At the first scale these gradients are far beyond float16.
    watch = ComputeTypes()
    classifier = small("cnn", {"mixed_precision": "float16"}, loss=scaled_loss(1000), callbacks=[watch]).fit(*rows(150))
    assert not {finding.code for finding in classifier.warnings_} & {"non_finite_step", "skipped_steps"}
    assert classifier.score(*rows(60, seed=5)) > 0.9


def test_the_loss_scale_keeps_small_gradients_and_is_taken_out_again(small, rows):
    def change(precision):
        options = {"mixed_precision": precision, "max_steps": 4, "validation_fraction": 0.0, "clip_norm": 0.0}
        options |= {"dropout": 0.0, "embedding_dropout": 0.0, "token_dropout": 0.0}
        start = keras.callbacks.LambdaCallback(on_train_begin=lambda _: before.extend(start.model.get_weights()))
        before = []
        classifier = small(
            "cnn", options, loss=scaled_loss(1e-7), optimizer="momentum", learning_rate=1e6, callbacks=[start]
        )
        return classifier.fit(*rows(64)).keras_model_.get_weights()[0] - before[0]

    exact = change(False)
    assert np.linalg.norm(change("float16") - exact) < 0.3 * np.linalg.norm(exact)


def test_a_gradient_that_no_scale_makes_finite_still_stops_the_run(small, rows):
    def loss(targets, logits):
        return scaled_loss(1)(targets, logits) + tf.sqrt(logits[:, 0] - logits[:, 0])

    with pytest.raises(TrainingError, match="the gradient is not finite"):
        small("cnn", {"mixed_precision": "float16"}, loss=loss).fit(*rows(150))
