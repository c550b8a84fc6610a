import keras
import numpy as np
import pytest

from textclf import SettingsError
from textclf.callbacks import EarlyStopping

NAN = float("nan")


class Script(keras.callbacks.Callback):
    """Logs the given scores, and writes each epoch's number into the weights."""

    def __init__(self, scores):
        super().__init__()
        self.scores = scores

    def on_epoch_end(self, epoch, logs=None):
        logs["val_loss"] = self.scores[epoch]
        self.model.set_weights([np.full_like(weight, epoch + 1) for weight in self.model.get_weights()])


@pytest.fixture(scope="module")
def model():
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.0), "mse", metrics=["mae", keras.metrics.AUC(name="auc")], run_eagerly=True)
    return model


def fit(model, stopper, scores):
    """The epochs that ran, and the epoch whose weights were kept."""
    history = model.fit(
        np.zeros((2, 1)), np.zeros(2), batch_size=1, epochs=len(scores), callbacks=[Script(scores), stopper], verbose=0
    )
    return len(history.epoch), model.get_weights()[0].item()


@pytest.mark.parametrize(
    ("options", "scores", "epochs", "kept"),
    [
        pytest.param({"patience": 10}, [5, 4, 1, 2, 3], 5, 3, id="the best epoch is kept without an early stop"),
        pytest.param({"patience": 2}, [5, 4, 6, 7, 1], 4, 2, id="it stops when patience runs out"),
        pytest.param({"patience": 0}, [NAN, 2, 3, 1], 3, 2, id="it neither stops after epoch 1 nor takes NaN as best"),
        pytest.param({"patience": 1, "min_steps": 8}, [1, 2, 2, 2, 2, 2], 5, 1, id="small data gets enough steps"),
        pytest.param({"patience": 1, "warmup_steps": 6}, [1, 2, 2, 0, 2, 2], 5, 4, id="it waits out warm-up"),
        pytest.param({"patience": 1, "min_delta": 0.5}, [2, 1.9, 0], 2, 1, id="a tiny gain does not count"),
    ],
)
def test_when_it_stops_and_what_it_keeps(model, options, scores, epochs, kept):
    assert fit(model, EarlyStopping(**{"min_steps": 0, **options}), scores) == (epochs, kept)


def test_a_reused_callback_acts_as_a_fresh_one(model):
    stopper = EarlyStopping(patience=2, min_steps=0)
    fit(model, stopper, [0.1, 1, 1])
    assert "has not improved since epoch 1" in stopper.stop.message
    assert fit(model, stopper, [9, 8, 7, 8]) == (4, 3)
    assert (stopper.best_epoch, stopper.stop) == (3, None)


def test_an_unknown_metric_is_refused_before_training(model, small, rows):
    tripwire = keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: pytest.fail("training began"))
    with pytest.raises(SettingsError, match="Did you mean 'val_auc'"):
        model.fit(np.zeros((2, 1)), np.zeros(2), callbacks=[EarlyStopping("val_aux"), tripwire], verbose=0)
    with pytest.raises(SettingsError, match="Did you mean 'val_macro_f1'"):
        small(callbacks=[EarlyStopping("val_f1"), tripwire]).fit(*rows(60))


def test_compiled_metrics_are_accepted_and_missing_validation_data_is_not(model):
    stopper = EarlyStopping("mae")
    model.fit(np.zeros((2, 1)), np.zeros(2), callbacks=[stopper], verbose=0)
    assert stopper.best_epoch == 1
    with pytest.raises(SettingsError, match="no validation data"):
        model.fit(np.zeros((2, 1)), np.zeros(2), callbacks=[EarlyStopping("val_auc")], verbose=0)


def test_the_loop_saves_the_best_epoch_not_the_last(small, rows):
    options = {"monitor": "val_loss", "patience": 10, "solve_ngrams": False}
    classifier = small(epochs=5, options=options, callbacks=[Script([5, 4, 1, 2, 3])])
    classifier.fit(*rows(60))
    assert (classifier.best_epoch_, classifier.stop_reason_) == (3, "epoch_limit")
    assert all((weight == 3).all() for weight in classifier.keras_model_.get_weights())
