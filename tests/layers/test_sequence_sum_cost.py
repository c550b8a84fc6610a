import numpy as np
import pytest
import tensorflow as tf

from textclf import InputError
from textclf.layers import SequenceSumCost

RANDOM = np.random.default_rng(0)
COSTS, WEIGHTS = RANDOM.uniform(0.5, 2, (2, 3, 4))
MASK = np.arange(4) < np.array([[4], [2], [0]])


@pytest.mark.parametrize(
    ("reduction", "expected"),
    [
        ("sequence", (COSTS * WEIGHTS * MASK).sum(axis=1)),
        ("sum", (COSTS * WEIGHTS * MASK).sum()),
        ("mean", np.average(COSTS, weights=WEIGHTS * MASK)),
    ],
)
def test_value_matches_numpy(reduction, expected):
    value = SequenceSumCost(reduction)(COSTS[..., None], weights=WEIGHTS, mask=MASK)
    assert value.shape == np.shape(expected)
    np.testing.assert_allclose(value, expected, rtol=1e-6)


@pytest.mark.parametrize("reduction", ["sum", "mean"])
def test_a_sum_cost_over_a_sequence_has_nonzero_gradients_that_match_finite_differences(reduction):
    layer = SequenceSumCost(reduction, dtype="float64")

    def cost(scores):
        return layer(tf.square(scores), weights=WEIGHTS, mask=MASK)

    scores = tf.Variable(COSTS)
    with tf.GradientTape() as tape:
        value = cost(scores)
    gradient = tape.gradient(value, scores).numpy()
    steps = 1e-6 * np.eye(COSTS.size).reshape(-1, *COSTS.shape)
    numeric = np.reshape([(cost(COSTS + step) - cost(COSTS - step)) / 2e-6 for step in steps], COSTS.shape)
    assert gradient[MASK].all()
    np.testing.assert_allclose(gradient, numeric, atol=1e-7)


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_poison_under_the_mask_reaches_neither_value_nor_gradient(poison):
    costs, weights = (tf.Variable(np.where(MASK, array, poison), dtype="float32") for array in (COSTS, WEIGHTS))
    with tf.GradientTape() as tape:
        value = SequenceSumCost("sum")(costs, weights=weights, mask=MASK)
    np.testing.assert_allclose(value, (COSTS * WEIGHTS * MASK).sum(), rtol=1e-6)
    np.testing.assert_allclose(tape.gradient(value, [costs, weights]), [WEIGHTS * MASK, COSTS * MASK], rtol=1e-6)


def test_the_mean_of_nothing_is_zero():
    assert SequenceSumCost("mean")(COSTS, mask=np.zeros_like(MASK)) == 0


@pytest.mark.parametrize("name", ["weights", "mask"])
@pytest.mark.parametrize("shape", [(3,), (4,), (3, 1), (1, 4), (3, 4, 4)])
def test_shapes_that_would_broadcast_are_refused(name, shape):
    with pytest.raises(InputError, match=f"{name} has shape"):
        SequenceSumCost()(COSTS, **{name: np.ones(shape)})


def test_costs_with_a_feature_axis_are_refused():
    with pytest.raises(InputError, match="one cost per position"):
        SequenceSumCost()(np.ones((3, 4, 2)))


def test_broadcasting_is_refused_even_if_sizes_are_unknown_when_traced():
    layer, unknown = SequenceSumCost(), tf.TensorSpec((None, None))
    graph = tf.function(lambda costs, weights: layer(costs, weights=weights), input_signature=[unknown, unknown])
    with pytest.raises(tf.errors.InvalidArgumentError):
        graph(tf.ones((3, 4)), tf.ones((3, 1)))
