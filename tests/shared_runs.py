"""Runs that must end alike on one device and on several. As a program, it makes them and saves what they gave."""

import pickle
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import faults
from conftest import make_rows, make_small

NO_DROPOUT = {"dropout": 0.0, "embedding_dropout": 0.0, "token_dropout": 0.0}
# 155 rows make batches of 15 and 16, and the clip is low enough to act in every step.
EXACT = {"validation_fraction": 0.0, "clip_norm": 0.05, "weight_decay": 0.01, "max_steps": 20}
NETWORKS = {
    "cnn": {**NO_DROPOUT, "batch_norm": "tokens"},
    "rnn": NO_DROPOUT,
    "ernie": {"dropout": 0.0, "clip_norm": 0.0, "accumulation_steps": 2},
}


class Start(keras.callbacks.Callback):
    def on_train_begin(self, logs=None):
        self.weights = self.model.get_weights()


def changes(model):
    """By each weight's path, what 20 steps did to it."""
    start, (texts, labels) = Start(), make_rows(155)
    classifier = make_small(model, EXACT | NETWORKS[model], optimizer="momentum", learning_rate=0.1, callbacks=[start])
    weights = classifier.fit(texts, labels, np.linspace(0.5, 2, 155)).keras_model_.weights
    found = {item.path: item.numpy() - before for item, before in zip(weights, start.weights, strict=True)}
    return found, classifier._fitted().model.training["device"]


def disagreement(is_chief):
    """Only the last worker's convolution fails, and only it wants to stop. One row's loss is not finite."""

    class StopAtSeven(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            self.model.stop_training = self.model.stop_training or (batch == 6 and not is_chief)

    def loss(targets, logits):
        losses = keras.losses.sparse_categorical_crossentropy(tf.reshape(targets, [-1]), logits, from_logits=True)
        return losses * tf.where(tf.reshape(targets, [-1]) == 0, np.inf, 1.0)

    texts, labels = make_rows(120)
    options = {"conv_algorithm": "native", "batch_norm": "tokens"}
    with pytest.MonkeyPatch.context() as patch:
        if not is_chief:
            faults.break_native_convolution(patch)
        classifier = make_small("cnn", options, loss=loss, callbacks=[StopAtSeven()])
        classifier.fit(texts, ["bad", *labels[1:]], validation_data=make_rows(21, seed=3))
    training = classifier._fitted().model.training
    return {
        key: training[key] for key in ("stop_message", "fallbacks", "history", "warnings")
    }, classifier.keras_model_.get_weights()


if __name__ == "__main__":
    role, path = sys.argv[1:]
    if role == "devices":
        [processor] = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(processor, [tf.config.LogicalDeviceConfiguration()] * 2)
    results = {model: changes(model) for model in NETWORKS}
    if role == "devices":
        with tf.distribute.MirroredStrategy(["CPU:1", "CPU:0"]).scope():
            results["scope"] = changes("cnn")
    else:
        results["disagreement"] = disagreement(role == "0")
    with open(path, "wb") as file:  # noqa: PTH123
        pickle.dump(results, file)
