"""The user's own builder, loss and optimizer."""

import keras
import numpy as np
import pytest
from sklearn.base import clone

import textclf
from textclf import ModelFolderError, SettingsError
from textclf.layers import MaskedMeanPooling


def builder(spec, activation=None, masked=True, outputs=None):
    ids = keras.Input((None,), dtype="int32", name="token_ids")
    mask = keras.Input((None,), dtype="bool", name="padding_mask")
    vectors = keras.layers.Embedding(spec.vocabulary_size, spec.options.get("units", 8))(ids)
    pooled = MaskedMeanPooling()(vectors, mask=mask) if masked else MaskedMeanPooling()(vectors)
    logits = keras.layers.Dense(outputs or spec.label_count, activation)(keras.layers.Dropout(0.1)(pooled))
    return keras.Model([mask, ids] if masked else ids, logits)


def test_an_own_builder_trains_reproducibly_and_reopens_with_its_builder(small, rows, tmp_path):
    texts, labels = rows(150)
    classifier = small(builder, {"units": 12}).fit(texts, labels)
    assert classifier.score(texts, labels) > 0.95
    assert not classifier.warnings_
    assert clone(classifier).fit(texts, labels).history_ == classifier.history_
    classifier.save(tmp_path / "model")
    loaded = textclf.load(tmp_path / "model", builder=builder)
    np.testing.assert_array_equal(loaded.predict_proba(texts), classifier.predict_proba(texts))
    assert loaded.options["units"] == 12
    with pytest.raises(ModelFolderError, match="builder=your_builder"):
        textclf.load(tmp_path / "model")
    with pytest.raises(ModelFolderError, match="Pass the builder that it was trained with"):
        textclf.load(tmp_path / "model", builder=lambda spec: builder(spec, activation="tanh"))


@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        (lambda spec: builder(spec, activation="softmax"), "ends in softmax or sigmoid"),
        (lambda spec: builder(spec, activation="sigmoid"), "ends in softmax or sigmoid"),
        (lambda spec: builder(spec, outputs=1), "one logit for each label"),
        (lambda spec: None, "must return a keras.Model"),
    ],
)
def test_a_faulty_builder_is_refused(faulty, message, small, rows):
    with pytest.raises(SettingsError, match=message):
        small(faulty).fit(*rows(30))


def test_a_network_that_reads_its_padding_scores_a_text_alike_in_any_batch(small, rows, tmp_path):
    classifier = small(lambda spec: builder(spec, masked=False), epochs=1).fit(*rows(30))
    classifier.save(tmp_path)
    alone, batch = classifier.predict_proba(["tasty soup"])[0], ["tasty soup", "goal and match", "the wifi " * 40]
    for model in (classifier, textclf.Predictor(tmp_path)):
        np.testing.assert_allclose(model.predict_proba(batch)[0], alone, atol=1e-5)


@pytest.fixture(scope="module")
def cross_entropy_history(small, rows):
    return small(builder, {"label_smoothing": 0.0}, epochs=2).fit(*rows(30)).history_["loss"]


def sparse_losses(y, logits):
    return keras.losses.sparse_categorical_crossentropy(y, logits, from_logits=True)


def branching_on_a_tensor(y, logits):
    losses = sparse_losses(y, logits)
    if keras.ops.min(losses) < 0:
        losses = -losses
    return losses


@pytest.mark.parametrize(
    "loss",
    [
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        keras.losses.CategoricalCrossentropy(),
        "sparse_categorical_crossentropy",
        branching_on_a_tensor,
        lambda y, logits: keras.ops.mean(sparse_losses(y, logits)),
        lambda y, logits: keras.ops.tile(sparse_losses(y, logits)[:, None], (1, 2)),
    ],
    ids=["from logits", "from probabilities", "by name", "branching", "scalar", "non-scalar"],
)
def test_a_loss_of_any_sound_shape_is_reduced_to_the_same_scalar(loss, cross_entropy_history, small, rows):
    history = small(builder, loss=loss, epochs=2).fit(*rows(30)).history_["loss"]
    np.testing.assert_allclose(history, cross_entropy_history, rtol=1e-4)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda y, logits: sparse_losses(y, logits) * keras.ops.ones_like(logits[:, :1]), r"shape \(5, 5\)"),
        (lambda y, logits: keras.ops.sum(logits, axis=0), r"shape \(3,\)"),
        (lambda y: y, "failed on a trial batch"),
        ("no_such_loss", "loss must be a Keras loss"),
    ],
)
def test_a_non_scalar_loss_that_cannot_be_reduced_is_refused_before_step_one(loss, message, small, rows):
    tripwire = keras.callbacks.LambdaCallback(on_train_batch_begin=lambda *_: pytest.fail("training began"))
    with pytest.raises(SettingsError, match=message):
        small(builder, loss=loss, callbacks=[tripwire]).fit(*rows(30))


def test_a_keras_optimizer_keeps_its_own_rate_and_stays_unused(small, rows):
    optimizer = keras.optimizers.RMSprop(0.03125)
    classifier = clone(small(optimizer=optimizer)).set_params(optimizer=optimizer).fit(*rows(60))
    assert set(classifier.history_["learning_rate"]) == {0.03125}
    assert classifier.score(*rows(60)) > 0.95
    assert not optimizer.built


class Noisy(keras.layers.Layer):
    """Adds a penalty, and draws noise without a seed generator of its own."""

    def call(self, x):
        self.add_loss(keras.random.uniform(()))
        return x


def regularized(spec):
    network = builder(spec)
    logits = keras.layers.Dense(3, kernel_initializer="ones", kernel_regularizer=keras.regularizers.L1(100))
    return keras.Model(network.input, logits(Noisy()(network.output)))


def test_regularizers_and_unseeded_noise_act_as_in_stock_keras(small, rows):
    losses = small(regularized, epochs=3, learning_rate=1e-9).fit(*rows(12)).history_["loss"]
    assert all(900 < loss - np.log(3) < 901 for loss in losses)
    assert np.ptp(losses) > 0.01


def test_a_keras_loss_that_needs_probabilities_gets_them(cross_entropy_history, small, rows):
    history = small(builder, loss="kl_divergence", epochs=2).fit(*rows(30)).history_["loss"]
    np.testing.assert_allclose(history, cross_entropy_history, rtol=1e-3)


@pytest.mark.slow
def test_a_stock_layer_without_a_converter_of_ours_still_gives_a_graph(small, rows, tmp_path):
    def normalized(spec):
        cnn = textclf.builders.build_cnn(spec.vocabulary_size, 8, embedding_dim=8, filters=4)
        return keras.Model(cnn.input, keras.layers.Dense(3)(keras.layers.LayerNormalization()(cnn.output)))

    texts, labels = rows(60)
    classifier = small(normalized, epochs=2).fit(texts, labels)
    classifier.save(tmp_path / "model")
    assert classifier.keras_model_.layers[-2].epsilon
    expected = classifier.predict_proba(texts)
    np.testing.assert_allclose(textclf.Predictor(tmp_path / "model").predict_proba(texts), expected, atol=1e-4)
