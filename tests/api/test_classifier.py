import random
import subprocess
import sys
from itertools import pairwise

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MultiLabelBinarizer

import textclf
from textclf import SettingsError, TextClassifier


def codes(classifier):
    return [finding.code for finding in classifier.warnings_]


def test_importing_textclf_and_asking_for_help_load_no_heavy_library():
    code = (
        "import sys, textclf, textclf_cli.main; sys.exit(bool({'tensorflow', 'keras', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_clone_has_the_parameters_and_nothing_learned(cnn):
    copy = clone(cnn).set_params(options__filters=3)
    assert is_classifier(copy)
    assert copy.options == {**cnn.options, "filters": 3} != cnn.options
    with pytest.raises(NotFittedError):
        copy.predict(["a"])


@pytest.mark.slow
def test_it_works_in_cross_validation_a_pipeline_and_a_grid_search(small, rows):
    texts, labels = rows(120)
    assert cross_val_score(small(), texts, labels, cv=2, scoring="roc_auc_ovr").min() > 0.9
    pipeline = make_pipeline(FunctionTransformer(np.char.upper), small())
    search = GridSearchCV(pipeline, {"textclassifier__options__vocabulary_size": [3, 99]}, cv=2, error_score="raise")
    assert search.fit(np.array(texts), labels).best_params_ == {"textclassifier__options__vocabulary_size": 99}


@pytest.mark.slow
def test_fit_starts_afresh_and_leaves_global_random_state_alone(cnn, small, rows):
    classifier = small(random_state=1).fit(*rows(30, topics=("food", "tech")))
    state = random.getstate(), np.random.get_state()[1].tolist()
    classifier.set_params(random_state=0).fit(*rows(150))
    assert classifier.history_ == cnn.history_
    assert (random.getstate(), np.random.get_state()[1].tolist()) == state
    assert classifier.set_params(random_state=1).fit(*rows(150)).history_ != cnn.history_


@pytest.mark.slow
@pytest.mark.parametrize("labels", [[10, 2], [True, False], np.array([7, 3], "uint8"), pd.Series([" a", "B"])])
def test_labels_come_back_with_their_value_and_type(labels, small, rows, tmp_path):
    texts, _ = rows(40, topics=("food", "tech"))
    y = labels[np.arange(40) % 2] if hasattr(labels, "dtype") else labels * 20
    small().fit(pd.DataFrame({"text": texts}), y).save(tmp_path / "model")
    predicted = textclf.Predictor(tmp_path / "model").predict(pd.Series(texts))
    assert predicted.dtype == np.asarray(y).dtype
    assert predicted.tolist() == np.asarray(y).tolist()


@pytest.mark.slow
def test_multi_label_answers_in_kind(small, rows):
    texts, labels = rows(150)
    texts = [*texts, *(f"{a} {b}" for a, b in pairwise(texts[:61]))]
    lists = [[label] for label in labels] + [sorted(pair) for pair in pairwise(labels[:61])]
    from_lists = small(epochs=10).fit(texts, lists)
    assert from_lists.predict(["soup noodles goal coach", "laptop wifi"]) == [["food", "sport"], ["tech"]]
    assert from_lists.classify(["laptop wifi"])[0].keys() == {"labels", "scores"}
    indicators = MultiLabelBinarizer().fit_transform(lists)
    from_array = small(epochs=10).fit(texts, indicators)
    assert from_array.predict(["soup noodles goal coach"]).tolist() == [[1, 1, 0]]
    assert from_array.score(texts, indicators) == from_lists.score(texts, lists) > 0.9


def test_classify_gives_the_likeliest_labels_in_order(cnn):
    (record,), (probabilities,) = cnn.classify(["goal coach"], top_k=9), cnn.predict_proba(["goal coach"])
    assert (record["label"], record["score"]) == ("sport", probabilities.max())
    assert [item["score"] for item in record["top"]] == sorted(probabilities, reverse=True)


@pytest.mark.slow
def test_twelve_rows_train_a_fixed_number_of_steps_and_say_so(rows):
    classifier = TextClassifier(verbose=False).fit(*rows(12))
    assert (classifier.stop_reason_, classifier.validation_) == ("fixed_steps", None)
    assert "no_validation" in codes(classifier)
    assert classifier.evaluate(*rows(12)).accuracy == 1


@pytest.mark.slow
@pytest.mark.stress
def test_five_thousand_labels_train_and_evaluate():
    texts = [f"{filler} item{label}" for label in range(5000) for filler in ("please send", "where is", "i want")]
    labels = np.arange(15000) // 3
    classifier = TextClassifier(verbose=False).fit(texts, labels)
    result = classifier.evaluate([f"send item{label}" for label in range(5000)], range(5000))
    assert len(result.per_label) == 5000
    assert result.accuracy > 0.9


@pytest.mark.slow
def test_balanced_weights_raise_the_recall_of_a_rare_class(small):
    # "offer" is in every spam, but most texts with it are ham.
    texts = [f"{'offer' if index >= 920 else 'hello'} {index % 2}" for index in range(1000)]
    labels = ["ham"] * 980 + ["spam"] * 20
    results = [
        small(epochs=2, batch_size=64, class_weight=weight, options={"validation_fraction": 0.0})
        .fit(texts, labels)
        .evaluate(texts, labels)
        for weight in (None, "balanced")
    ]
    assert [result.per_label["spam"]["recall"] for result in results] == [0, 1]
    assert "no_better_than_baseline" in [finding.code for finding in results[0].warnings]


def test_rows_of_weight_zero_teach_nothing(small, rows):
    texts, labels = rows(30)
    classifier = small().fit(texts * 3, labels + ["food"] * 60, sample_weight=[1] * 30 + [0] * 60)
    assert classifier.score(texts, labels) > 0.9


@pytest.mark.slow
def test_the_tokenizer_learns_from_training_rows_only_unless_refitted(small, rows):
    validation = (["zebra zebra soup", "goal coach"], ["food", "sport"])
    lengths = [
        small(epochs=1, options={"refit": refit})
        .fit(*rows(30), validation_data=validation)
        .encode(["zebra"])["token_ids"]
        .tolist()
        for refit in (False, True)
    ]
    assert lengths[0] == [[1]] != lengths[1]


def test_a_time_budget_ends_the_run_with_its_reason(small, rows):
    classifier = small(epochs=10_000, options={"time_budget": 1e-6}).fit(*rows(150))
    assert (classifier.stop_reason_, len(classifier.history_["val_loss"])) == ("time_budget", 1)


def test_a_network_too_large_for_memory_is_refused_before_it_is_allocated(small, rows):
    with pytest.raises(SettingsError, match="Lower filters"):
        small(options={"filters": 2_000_000_000}).fit(*rows(30))
    assert small(epochs=1).fit(*rows(30)).stop_reason_ == "fixed_steps"


def test_save_keeps_changes_made_to_the_keras_network(model_folder, tmp_path):
    classifier = textclf.load(model_folder)
    classifier.keras_model_.set_weights([0 * weight for weight in classifier.keras_model_.get_weights()])
    classifier.save(tmp_path / "zeroed")
    np.testing.assert_allclose(textclf.load(tmp_path / "zeroed").predict_proba(["soup"]), 1 / 3)


class Rates(keras.callbacks.Callback):
    def __init__(self, set_to=None):
        super().__init__()
        self.set_to, self.seen = set_to, []

    def on_epoch_begin(self, epoch, logs=None):
        if self.set_to and epoch == 1:
            self.model.optimizer.learning_rate = self.set_to

    def on_train_batch_end(self, batch, logs=None):
        self.seen.append(round(float(self.model.optimizer.learning_rate), 6))


@pytest.mark.slow
def test_the_schedule_warms_up_and_decays_until_a_callback_sets_the_rate(small, rows):
    scheduled, replaced, by_keras = Rates(), Rates(0.125), Rates()
    for callbacks in (
        [scheduled],
        [replaced],
        [keras.callbacks.LearningRateScheduler(lambda _, rate: rate / 2), by_keras],
    ):
        small(epochs=3, options={"warmup_fraction": 0.2, "validation_fraction": 0.0}, callbacks=callbacks).fit(
            *rows(32)
        )
    assert scheduled.seen == [0.01, 0.02, 0.016, 0.012, 0.008, 0.004]
    assert replaced.seen == [0.01, 0.02, 0.125, 0.125, 0.125, 0.125]
    assert by_keras.seen == [0.01, 0.01, 0.005, 0.005, 0.0025, 0.0025]


def test_keras_callbacks_work_and_the_users_early_stopping_replaces_ours(small, rows, tmp_path):
    stopper = keras.callbacks.EarlyStopping("val_accuracy", patience=2, min_delta=9, restore_best_weights=True)
    others = [keras.callbacks.CSVLogger(tmp_path / "log.csv"), keras.callbacks.ModelCheckpoint(tmp_path / "last.keras")]
    classifier = small(epochs=20, callbacks=[stopper, *others]).fit(*rows(60))
    assert (classifier.stop_reason_, classifier.best_epoch_, len(classifier.history_["loss"])) == (
        "early_stopping",
        1,
        3,
    )
    assert {"loss", "val_loss", "val_accuracy", "val_macro_f1"} <= set(pd.read_csv(tmp_path / "log.csv"))
    assert keras.saving.load_model(tmp_path / "last.keras").count_params() == classifier.keras_model_.count_params()


def test_a_misspelt_monitor_of_a_keras_callback_is_refused_before_training(small, rows):
    with pytest.raises(SettingsError, match="Did you mean 'val_accuracy'"):
        small(callbacks=[keras.callbacks.EarlyStopping("val_acc")]).fit(*rows(60))
