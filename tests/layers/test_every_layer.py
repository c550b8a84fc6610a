import keras
import numpy as np
import pytest
from keras.ops import convert_to_numpy as array

from textclf import layers

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(3, 5, 4)).astype("float32")
LENGTHS = [5, 2, 0]
MASK = np.arange(5) < np.array(LENGTHS)[:, None]

OVER_VECTORS = {
    "max": layers.MaskedMaxPooling,
    "mean": layers.MaskedMeanPooling,
    "attention": layers.AttentionPooling,
    "sentence": lambda: layers.SentencePooling(["first", "last", "max", "root_mean", "weighted_mean"], skip=1),
    "gru": lambda: layers.MaskedBidirectional("gru", 3),
    "lstm": lambda: layers.MaskedBidirectional("lstm", 3),
    "batch_norm": lambda: layers.SafeBatchNorm(momentum=0.5, epsilon=0.1),
    "native": lambda: layers.TextConvolution(3, (2, 3), "native", use_bias=False),
    "matmul": lambda: layers.TextConvolution(3, (2, 3), "matmul", max_pool=True),
    "lookup": lambda: layers.TextConvolution(3, (2, 3), "lookup", max_pool=True),
}


@pytest.mark.parametrize("make", OVER_VECTORS.values(), ids=OVER_VECTORS)
def test_what_lies_under_the_mask_does_not_matter(make):
    layer = make()
    poisoned = np.pad(np.where(MASK[..., None], X, np.nan), ((0, 0), (0, 4), (0, 0)), constant_values=np.inf)
    found, expected = array(layer(poisoned, mask=np.pad(MASK, ((0, 0), (0, 4))))), array(layer(X, mask=MASK))
    assert np.isfinite(found).all()
    np.testing.assert_allclose(found[:, : expected.shape[1]], expected, atol=1e-6)


def test_poolings_match_numpy_and_give_zeros_for_an_empty_row():
    attention = layers.AttentionPooling()
    attention.build(X.shape)
    attention.query.assign(query := RANDOM.normal(size=(4, 1)))
    for layer, pool in (
        (layers.MaskedMaxPooling(), lambda x: x.max(axis=0)),
        (layers.MaskedMeanPooling(), lambda x: x.mean(axis=0)),
        (attention, lambda x: np.average(x, axis=0, weights=np.exp(x @ query)[:, 0])),
    ):
        np.testing.assert_allclose(array(layer(X, mask=MASK)), [pool(X[0]), pool(X[1, :2]), np.zeros(4)], atol=1e-5)


def stock_model(name):
    ids = keras.Input((None,), dtype="int32")
    if name == "embedding":
        return keras.Model(ids, keras.ops.sum(layers.TokenEmbedding(9, 4, 0.1, 0.1)(ids), axis=(1, 2)))
    if name == "ngrams":
        return keras.Model(ids, keras.ops.sum(layers.NgramBag(9, 4, buckets=16, dropout=0.1)(ids), axis=1))
    vectors = keras.layers.Embedding(9, 4, mask_zero=True)(ids)
    if name == "sum_cost":
        return keras.Model(ids, layers.SequenceSumCost("sequence")(keras.layers.Dense(1)(vectors)))
    features = OVER_VECTORS[name]()(vectors)
    features = layers.MaskedMeanPooling()(features) if len(features.shape) == 3 else features
    return keras.Model(ids, keras.ops.sum(features, axis=1))


@pytest.mark.slow
@pytest.mark.parametrize("name", [*OVER_VECTORS, "embedding", "ngrams", "sum_cost"])
def test_a_layer_trains_in_stock_fit_and_survives_a_keras_file(name, tmp_path):
    keras.utils.set_random_seed(0)
    model, ids, targets = stock_model(name), np.array([[1, 2, 0], [3, 4, 5]]), np.array([1.0, -1.0])
    model.compile(keras.optimizers.Adam(0.02), "mse")
    losses = model.fit(ids, targets, epochs=8, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    model.save(tmp_path / "model.keras")
    np.testing.assert_allclose(
        array(keras.saving.load_model(tmp_path / "model.keras")(ids)), array(model(ids)), rtol=1e-6
    )
    if name not in ("embedding", "ngrams"):
        # The mask that Keras carries along from the embedding is honoured.
        np.testing.assert_allclose(array(model(ids[:1, :2])), array(model(ids))[:1], atol=1e-6)


def test_a_token_has_one_vector_throughout_a_batch_under_dropout():
    vectors = array(layers.TokenEmbedding(9, 64, dropout=0.5)(np.array([[3, 4], [4, 3]]), training=True))
    np.testing.assert_array_equal(vectors[0, 0], vectors[1, 1])
    assert 10 < np.count_nonzero(vectors[0, 0]) < 54


def test_the_ngram_bag_tells_word_order_and_ignores_padding():
    layer = layers.NgramBag(9, 4, buckets=1024)
    layer.build((None, None))
    layer.embeddings.assign(table := RANDOM.normal(size=layer.embeddings.shape))
    ids = np.array([[2, 3, 7, 7], [3, 2, 7, 7], [2, 7, 7, 7]])
    output = array(layer(ids, mask=np.arange(4) < np.array([[2], [2], [1]])))
    np.testing.assert_allclose(output[0], array(layer(ids[:1, :2]))[0], atol=1e-6)
    np.testing.assert_allclose(output[2], table[2], atol=1e-6)
    assert np.abs(output[0] - output[1]).max() > 0.1


def test_runs_of_large_ids_get_the_rows_that_python_integers_give():
    """Saved weights depend on the rows, and the products overflow 32 bits."""
    ids, size, buckets = [49_999, 31_337, 40_001], 50_000, 1009
    pairs = [ids[0] * 1_000_003 + ids[1], ids[1] * 1_000_003 + ids[2]]
    runs = [value % (2**31 - 1) for value in (*pairs, pairs[0] * 1_000_003 + ids[2])]
    bag, linear = layers.NgramBag(size, 2, buckets), layers.NgramLogits(size, 2, buckets)
    table = RANDOM.normal(size=(size + buckets, 2))
    bag.build((None, None))
    linear.build((None, None))
    bag.set_weights([table])
    linear.set_weights([table, np.ones(size + buckets), np.zeros(2)])
    for layer, hashes in ((bag, pairs), (linear, runs)):
        rows = [*ids, *(size + value % buckets for value in hashes)]
        np.testing.assert_allclose(array(layer(np.array([ids])))[0], table[rows].sum(0) / len(rows) ** 0.5, atol=1e-5)


@pytest.mark.parametrize("length", [5, 70])
@pytest.mark.parametrize("positions", [{"relative_buckets": 8}, {"rotary_attention": [{"theta": 100.0, "reach": 3}]}])
def test_an_encoders_rounded_shapes_in_training_change_no_state(length, positions):
    sizes = {"hidden_dim": 8, "layers": 1, "heads": 2, "intermediate_dim": 8, "max_positions": 70, "dropout": 0.0}
    encoder = layers.TransformerEncoder(vocabulary_size=9, **sizes, **positions)
    ids, mask = np.random.default_rng(0).integers(9, size=(3, length)), np.arange(length) < [[length], [1], [4]]
    trained, usual = (array(encoder(ids, mask=mask, training=mode)) for mode in (True, False))
    np.testing.assert_allclose(trained, usual, atol=1e-5)
