import keras
import numpy as np
import pytest

from textclf import recipe
from textclf.callbacks import ConvAlgorithmFallback
from textclf.networks.recovery import Recovery
from textclf.text.token_store import TokenStore
from textclf.training.loop.batches import InMemoryBatches
from textclf.training.loop.optimizers import make_optimizer
from textclf.training.loop.step import TrainStep

# Row 2 repeats sixteen times, row 5 comes late, and row 6 never.
IDS = np.array([[2] * 16, [2, 3] * 8, [3, 4, 4, 4] * 4, [1] * 15 + [5]], np.int32)
BATCHES = [[0, 1], [1, 2], [0, 2], [2, 3], [0, 3]]
TARGETS, WEIGHTS = np.array([1.0, -1.0, 2.0, 0.5], "float32"), np.array([1.0, 2.0, 0.5, 1.0], "float32")
RATE, DECAY, EPSILON = 0.1, 0.05, 1e-3


def trained(optimizer, clip_norm=0.0):
    keras.utils.set_random_seed(0)
    ids = keras.Input((None,), dtype="int32", name="token_ids")
    network = keras.Model(ids, keras.layers.Dense(1)(keras.ops.sum(keras.layers.Embedding(7, 3)(ids), axis=1)))
    start = [weight.astype("float64") for weight in network.get_weights()]
    store = TokenStore(IDS.ravel(), np.arange(5) * 16, pad_id=0)
    data = InMemoryBatches(store=store, rows=np.arange(4), targets=TARGETS, weights=WEIGHTS)
    step = TrainStep(
        network,
        optimizer,
        lambda y, logits: (logits[:, 0] - y) ** 2,
        data,
        Recovery(ConvAlgorithmFallback()),
        clip_norm=clip_norm,
        seed=0,
    )
    norms = [step(np.array(rows), number).gradient_norms for number, rows in enumerate(BATCHES, 1)]
    return start, network.get_weights(), norms


def reference(weights, name, clip_norm):
    table, kernel, bias = weights
    firsts, seconds, norms = [np.zeros_like(w) for w in weights], [np.zeros_like(w) for w in weights], []
    for number, rows in enumerate(BATCHES, 1):
        counts = np.stack([np.bincount(IDS[row], minlength=7) for row in rows])
        error = 2 * WEIGHTS[rows, None] * (counts @ table @ kernel + bias - TARGETS[rows, None]) / len(rows)
        gradients = [counts.T @ error @ kernel.T, (counts @ table).T @ error, error.sum(axis=0)]
        norms.append([np.linalg.norm(gradient) for gradient in gradients])
        factor = min(1, clip_norm / np.linalg.norm(norms[-1])) if clip_norm else 1
        touched = [counts.any(axis=0), slice(None), slice(None)]
        for weight, gradient, first, second, at in zip(weights, gradients, firsts, seconds, touched, strict=True):
            penalty = DECAY * weight[at] * (weight.ndim > 1)
            gradient = factor * gradient[at] + penalty * (name != "adamw")
            if name == "momentum":
                first[at] = 0.9 * first[at] + gradient
                weight[at] -= RATE * first[at]
                continue
            first[at] = 0.9 * first[at] + 0.1 * gradient
            second[at] = 0.999 * second[at] + 0.001 * gradient**2
            change = first[at] / (1 - 0.9**number) / (np.sqrt(second[at] / (1 - 0.999**number)) + EPSILON)
            weight[at] -= RATE * (change + penalty * (name == "adamw"))
    return weights, firsts, seconds, norms


@pytest.mark.parametrize(("name", "clip_norm"), [("adam", 0.0), ("adamw", 0.0), ("adam", 1.0), ("momentum", 0.1)])
def test_five_steps_with_repeated_ids_match_numpy_moments_included(name, clip_norm):
    settings = {"optimizer": name, "learning_rate": RATE, "weight_decay": DECAY, "epsilon": EPSILON}
    optimizer = make_optimizer(recipe.resolve("cnn", settings), RATE)
    start, weights, norms = trained(optimizer, clip_norm)
    unused_row = start[0][6].copy()
    expected, firsts, seconds, expected_norms = reference(start, name, clip_norm)
    found = optimizer.velocities if name == "momentum" else [*optimizer.first_moments, *optimizer.second_moments]
    for actual, wanted in zip([*weights, *found], [*expected, *firsts, *seconds], strict=False):
        np.testing.assert_allclose(np.asarray(actual), wanted, rtol=2e-3, atol=1e-5)
    np.testing.assert_allclose(norms, expected_norms, rtol=2e-3)
    np.testing.assert_array_equal(weights[0][6], unused_row)


def test_a_stock_optimizer_gets_summed_rows_and_so_takes_the_dense_step():
    optimizer = keras.optimizers.Adam(RATE)
    start, weights, _ = trained(optimizer)
    # Rows 1 and 5 share one text, fifteen times and once. Adam ignores scale, so they move alike, unless duplicates
    # are squared before they are summed.
    np.testing.assert_allclose(weights[0][1] - start[0][1], weights[0][5] - start[0][5], rtol=1e-3)
