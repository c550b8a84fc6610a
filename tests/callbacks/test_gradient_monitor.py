import keras
import pytest

from textclf import TrainingError
from textclf.callbacks import GradientMonitor
from textclf.layers import MaskedMeanPooling, SequenceSumCost


def with_side_branches(spec):
    ids = keras.Input((None,), dtype="int32", name="token_ids")
    mask = keras.Input((None,), dtype="bool", name="padding_mask")
    # Most of this table is never used.
    pooled = MaskedMeanPooling()(keras.layers.Embedding(5000, 8, name="table")(ids), mask=mask)
    cut_off = keras.ops.stop_gradient(keras.layers.Dense(8, name="cut_off")(pooled))
    dead = keras.layers.Dense(8, "relu", bias_initializer=keras.initializers.Constant(-99), name="dead")(pooled)
    frozen = keras.layers.Dense(8, trainable=False, name="frozen")(pooled)
    return keras.Model([ids, mask], keras.layers.Dense(spec.label_count, name="out")(cut_off + dead + frozen))


def test_it_names_layers_without_a_gradient_but_not_frozen_ones_or_unused_rows(small, rows):
    monitor = GradientMonitor()
    classifier = small(with_side_branches, callbacks=[monitor]).fit(*rows(150))
    messages = {finding.code: finding.message.partition(", so")[0] for finding in classifier.warnings_}
    assert messages == {
        "absent_gradient": "The loss does not depend on cut_off",
        "zero_gradient": "The gradient was zero 20 times in a row for dead",
    }
    assert monitor.norms.keys() == {"table", "cut_off", "dead", "out"}


@pytest.mark.slow
@pytest.mark.parametrize("epochs", [1, 50])
@pytest.mark.parametrize(
    "loss",
    [lambda y, logits: 0 * logits[:, 0] + 1, lambda y, logits: keras.ops.argmax(logits, axis=1) - y],
    ids=["zero", "absent"],
)
def test_a_run_in_which_no_layer_learns_is_stopped(loss, epochs, small, rows):
    with pytest.raises(TrainingError, match="no layer gets a gradient"):
        small(loss=loss, epochs=epochs).fit(*rows(60))


def test_gradients_of_a_sum_cost_are_measured_before_the_update_can_clear_them(small, rows):
    def sum_cost(y, logits):
        return SequenceSumCost()(keras.ops.square(logits - keras.ops.one_hot(y, 3)))

    monitor = GradientMonitor()
    small(loss=sum_cost, epochs=1, callbacks=[monitor]).fit(*rows(60))
    assert min(monitor.norms.values()) > 0
    assert not monitor.findings
