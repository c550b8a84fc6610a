import keras
import numpy as np
import pytest
import tensorflow as tf

from textclf import TrainingError

from faults import WeightsAfterEachStep


def poisoned_loss(is_bad, gradient_only=False):
    """Cross-entropy that turns NaN for the batch's first row, at the steps that `is_bad` picks."""
    step = tf.Variable(0)

    class Count(keras.callbacks.Callback):
        def on_train_batch_begin(self, batch, logs=None):
            step.assign_add(1)

    def loss(y, logits):
        losses = keras.losses.sparse_categorical_crossentropy(y, logits, from_logits=True)
        bad = tf.cast(is_bad(step), tf.float32) * tf.one_hot(0, tf.shape(losses)[0])
        # The root of 0 is finite but its slope is not; the root of -1 is NaN.
        return losses + tf.sqrt(0 * losses + 1 - bad * (1 if gradient_only else 2))

    return {"loss": loss, "callbacks": [Count()]}


@pytest.mark.slow
@pytest.mark.parametrize("gradient_only", [False, True])
def test_a_nan_at_step_five_is_named_and_never_reaches_the_weights(gradient_only, small, rows):
    parts, watcher = poisoned_loss(lambda step: step == 5, gradient_only), WeightsAfterEachStep()
    parts["callbacks"].append(watcher)
    classifier = small(options={"batch_norm": "tokens"}, **parts).fit(*rows(150))
    (finding,) = classifier.warnings_
    assert finding.message.startswith("Step 5: ")
    assert "first at ngram_logits/bias" in finding.message or "first at logits/bias" in finding.message
    assert finding.message.count("X[") == (5 if gradient_only else 1)
    np.testing.assert_array_equal(watcher.weights[5], watcher.weights[4])
    assert np.isfinite(watcher.weights).all()
    assert classifier.score(*rows(60, seed=1)) > 0.95


def test_bad_steps_that_go_on_stop_the_run_and_keep_the_best_model(small, rows):
    classifier = small(epochs=20, **poisoned_loss(lambda step: step > 40)).fit(*rows(150))
    assert classifier.stop_reason_ == "non_finite"
    assert "Stopped at step 45" in classifier.stop_message_
    assert "Lower learning_rate" in classifier.stop_message_
    assert classifier.score(*rows(60, seed=1)) > 0.9


@pytest.mark.slow
def test_a_refit_that_fails_leaves_the_validated_model(small, rows):
    classifier = small(options={"refit": True}, **poisoned_loss(lambda step: step > 54)).fit(*rows(150))
    assert classifier.stop_message_.startswith("The refit did not finish. Stopped at step 5")
    assert classifier.score(*rows(60, seed=1)) > 0.95


def test_a_blow_up_before_anything_was_learned_is_an_error(small, rows):
    with pytest.raises(TrainingError, match="Lower learning_rate"):
        small(learning_rate=1e30).fit(*rows(150))
