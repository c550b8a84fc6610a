"""Each of Keras's own callbacks works, or is refused before training."""

import pickle

import keras
import pytest
from sklearn.base import clone

import textclf


@pytest.mark.slow
def test_stock_callbacks_do_their_work_and_leave_the_classifier_fit_to_clone_and_pickle(small, rows, tmp_path):
    history, stock = keras.callbacks.History(), keras.callbacks
    callbacks = [
        stock.CSVLogger(tmp_path / "log.csv"),
        stock.TensorBoard(tmp_path / "board", histogram_freq=1, embeddings_freq=1, update_freq=2),
        stock.ModelCheckpoint(tmp_path / "best.keras", save_best_only=True),
        stock.ModelCheckpoint(tmp_path / "last.weights.h5", save_weights_only=True, save_freq=3),
        stock.ReduceLROnPlateau(),
        stock.EarlyStopping(restore_best_weights=True, patience=5),
        stock.TerminateOnNaN(),
        stock.ProgbarLogger(),
        history,
    ]
    texts, labels = rows(60)
    classifier = small(epochs=2, callbacks=callbacks).fit(texts, labels)
    assert len(history.history["loss"]) == 2 == len((tmp_path / "log.csv").read_text().splitlines()) - 1
    assert list(tmp_path.glob("board/train/events*")) and list(tmp_path.glob("board/train/keras_embedding*"))
    assert keras.models.load_model(tmp_path / "best.keras").count_params() == classifier.keras_model_.count_params()
    assert (tmp_path / "last.weights.h5").exists()
    for other in (pickle.loads(pickle.dumps(classifier)), clone(classifier).fit(texts, labels)):
        assert other.predict(texts).tolist() == classifier.predict(texts).tolist()


@pytest.mark.parametrize("name", ["BackupAndRestore", "SwapEMAWeights", "OrbaxCheckpoint"])
def test_a_callback_that_cannot_work_is_refused_before_the_first_step(small, rows, name):
    kind, steps = getattr(keras.callbacks, name), []
    counter = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: steps.append(batch))
    callback = object.__new__(kind)
    keras.callbacks.Callback.__init__(callback)
    with pytest.raises(textclf.SettingsError, match=name):
        small(callbacks=[counter, callback]).fit(*rows(30))
    assert steps == []
