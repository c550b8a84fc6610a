import pickle

import keras
import numpy as np
import pytest
from keras import layers

import textclf
from textclf import InputError, ModelFolderError
from textclf.layers import MaskedMeanPooling
from textclf.networks.keras_config import config_of, from_config

from conftest import ON_TENSORFLOW, make_rows
from exports import export

TEXTS, LABELS = make_rows(90)
CLASSES = ["tech", "food", "sport"]
TOKENIZER = textclf.Tokenizer.fit(TEXTS)
needs_tensorflow = pytest.mark.skipif(not ON_TENSORFLOW, reason="it needs tf2onnx, or the network in Keras")


def masked(outputs=3, activation=None, middle=lambda x: x, size=TOKENIZER.vocabulary_size):
    keras.utils.set_random_seed(0)
    ids, mask = (
        keras.Input((None,), dtype="int32", name="token_ids"),
        keras.Input((None,), name="padding_mask", dtype="bool"),
    )
    pooled = MaskedMeanPooling()(layers.Embedding(size, 8, "normal")(ids), mask=mask)
    return keras.Model([ids, mask], layers.Dense(outputs, activation, kernel_initializer="he_normal")(middle(pooled)))


def probabilities(model, activation="linear", texts=TEXTS):
    inputs = TOKENIZER(texts)
    outputs = model(inputs if len(getattr(model, "inputs", [0])) > 1 else inputs["token_ids"])
    return keras.ops.convert_to_numpy(keras.activations.get(activation)(outputs))


def reopened(classifier, tmp_path):
    classifier.save(tmp_path / "model")
    return textclf.Predictor(tmp_path / "model")


@pytest.mark.slow
def test_a_model_from_stock_fit_is_calibrated_and_works_as_any_other(tmp_path):
    model = textclf.builders.build_cnn(TOKENIZER.vocabulary_size, 3, embedding_dim=8, filters=4)
    model.compile(keras.optimizers.Adam(0.05), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(TOKENIZER.dataset(TEXTS, list(map(CLASSES.index, LABELS)), batch_size=30), epochs=8, verbose=0)
    classifier = textclf.from_keras(model, TOKENIZER, CLASSES, validation_data=make_rows(60, 1), training_texts=TEXTS)
    expected = np.array(CLASSES)[probabilities(model).argmax(axis=1)].tolist()
    model.set_weights([0 * weight for weight in model.get_weights()])
    predictor = reopened(classifier, tmp_path)
    for copy in (predictor, textclf.load(tmp_path / "model"), pickle.loads(pickle.dumps(classifier))):
        assert copy.predict(TEXTS).tolist() == expected
    assert classifier.validation_.accuracy > 0.9 and not classifier.warnings_
    (explained,) = predictor.explain(["the very tasty"], min_precision=0.8)
    assert max(explained["spans"], key=lambda span: span["weight"])["text"] == "tasty"
    report = classifier.evaluate(TEXTS, LABELS, report=tmp_path / "report.html")
    assert any("training data" in finding.message for finding in report.warnings)
    with pytest.raises(InputError, match="call from_keras again"):
        classifier.fit(TEXTS, LABELS)


@pytest.mark.parametrize(
    ("outputs", "last", "missing", "options"),
    [
        (3, None, "softmax", {}),
        (3, "softmax", None, {}),
        (3, "sigmoid", None, {}),
        (3, None, "sigmoid", {"multi_label": True}),
        (1, "sigmoid", None, {}),
        (1, None, "sigmoid", {}),
    ],
)
def test_whatever_the_model_ends_in_its_probabilities_are_kept(outputs, last, missing, options, tmp_path):
    model = masked(outputs, last)
    expected = probabilities(model, missing)
    classifier = textclf.from_keras(model, TOKENIZER, CLASSES[: max(2, outputs)], **options)
    np.testing.assert_allclose(reopened(classifier, tmp_path).predict_proba(TEXTS)[:, -outputs:], expected, atol=1e-5)
    assert not classifier.warnings_


@needs_tensorflow
@pytest.mark.slow
def test_stock_layers_that_read_the_padding_give_keras_scores_in_every_form(tmp_path):
    ids = keras.Input((None,), dtype="int32")
    x = layers.Embedding(TOKENIZER.vocabulary_size, 32, "normal")(ids)
    x = layers.LayerNormalization()(layers.Conv1D(8, 3, activation="gelu")(x))
    x = layers.GlobalAveragePooling1D()(
        layers.MultiHeadAttention(2, 4)(x, x) + layers.LSTM(8, return_sequences=True)(x)
    )
    model = keras.Model(ids, layers.Dense(3, "softmax")(x))
    classifier = textclf.from_keras(model, TOKENIZER, CLASSES)
    assert [finding.code for finding in classifier.warnings_] == ["padding_leak"]
    predictor, expected = reopened(classifier, tmp_path), probabilities(model, texts=["soup", *TEXTS])
    assert not predictor._scorer.uses_keras
    np.testing.assert_allclose(predictor.predict_proba(["soup", *TEXTS]), expected, atol=1e-5)
    np.testing.assert_allclose(predictor.predict_proba(["soup"]), expected[:1], atol=1e-5)
    assert model.get_weights()[0].tobytes() not in predictor._scorer.model.members[0].graph
    for form, name in (("onnx", "onnx"), ("keras", "model.keras"), ("savedmodel", "saved"), ("int8", "int8")):
        assert export(tmp_path / "model", form, tmp_path / name, TEXTS[:9]).largest_gap < (
            0.05 if form == "int8" else 1e-4
        )


@needs_tensorflow
def test_a_masked_lstm_gets_no_warning_that_it_drops_its_mask(recwarn):
    parts = [layers.Embedding(TOKENIZER.vocabulary_size, 4, mask_zero=True), layers.LSTM(2), layers.Dense(3)]
    model = keras.Sequential([keras.Input((None,), dtype="int32"), *parts])
    recwarn.clear()
    assert not textclf.from_keras(model, TOKENIZER, CLASSES).warnings_
    assert not [warning for warning in recwarn if "mask" in str(warning.message)]


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.parts = [layers.Embedding(TOKENIZER.vocabulary_size, 4), layers.Flatten(), layers.Dense(3)]

    def call(self, ids):
        return self.parts[2](keras.ops.tanh(self.parts[1](self.parts[0](ids))))


@needs_tensorflow
@pytest.mark.slow
def test_code_of_the_users_predicts_from_its_graph_and_needs_a_builder_only_for_keras(tmp_path):
    expected = probabilities(model := Subclassed(), "softmax")
    textclf.from_keras(model, TOKENIZER, CLASSES).save(tmp_path / "model")
    loaded = textclf.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(TEXTS), expected, atol=1e-5)
    with pytest.raises(ModelFolderError, match="builder=lambda"):
        loaded.summary()
    loaded = textclf.load(tmp_path / "model", builder=lambda spec: Subclassed())
    assert loaded.keras_model_.count_params() == model.count_params()
    np.testing.assert_allclose(loaded.predict_proba(TEXTS), expected, atol=1e-5)


@needs_tensorflow
@pytest.mark.slow
def test_a_model_without_an_onnx_form_warns_when_it_is_saved_and_still_opens(tmp_path, caplog):
    model = masked(middle=lambda x: keras.ops.erfinv(x))
    classifier = textclf.from_keras(model, TOKENIZER, CLASSES)
    caplog.clear()
    predictor = reopened(classifier, tmp_path)
    assert "Erfinv" in caplog.text and "will not run in textclf-slim" in caplog.text
    np.testing.assert_allclose(predictor.predict_proba(TEXTS), probabilities(model, "softmax"), atol=1e-5)


@pytest.mark.parametrize(
    "foreign",
    [
        {"module": "keras.layers", "class_name": "Lambda"},
        {"module": "keras.layers", "class_name": "TFSMLayer"},
        {"module": "keras.utils", "class_name": "get_file"},
        {"module": "subprocess", "class_name": "Popen", "registered_name": "Popen"},
    ],
)
def test_a_stored_config_builds_nothing_but_plain_layers(foreign):
    config = config_of(masked())
    config["config"]["layers"][-1] |= foreign
    with pytest.raises(ModelFolderError, match="neither a stock layer nor registered"):
        from_config(config)


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: masked(4), {}, "4 outputs, but classes has 3"),
        (lambda: masked(size=5), {}, "embeds only 5"),
        (lambda: masked(middle=lambda x: x * np.nan), {}, "NaN"),
        (lambda: masked(middle=lambda x: layers.Dropout(0.5)(100 * x, training=True)), {}, "alone than in a batch"),
        (lambda: masked(middle=layers.RepeatVector(2)), {}, "Pool over the tokens"),
        (lambda: masked(activation="softmax"), {"multi_label": True}, "not multi-label"),
        (lambda: masked(activation="hard_sigmoid"), {}, "could be probabilities or logits"),
        (masked, {"validation_data": (TEXTS, [0] * 90)}, "not their numbers"),
    ],
)
def test_a_model_that_would_answer_wrongly_is_refused(make, options, message):
    with pytest.raises(InputError, match=message):
        textclf.from_keras(make(), TOKENIZER, CLASSES, **options)
