"""Keras's private API may change in any release. The test that fails here names what to mend, and what relies on it."""

import re
from pathlib import Path

import keras
import numpy as np
import pytest

import textclf
from textclf.support import keras_internals


class Block(keras.layers.Layer):
    def build(self, shape):
        self.scale = self.add_weight(name="scale", shape=(), initializer="ones")
        self.offset = self.add_weight(name="offset", shape=(), initializer="zeros", trainable=False)
        self.inner = keras.layers.Dense(2, name="inner")
        self.inner.build(shape)

    def call(self, inputs):
        return self.inner(inputs) * self.scale + self.offset


@pytest.fixture
def model():
    inputs = keras.Input((3,), name="x")
    outputs = keras.layers.Dropout(0.5, name="dropout")(Block(name="block")(inputs), training=True)
    return keras.Model(inputs, outputs, name="model")


def test_flatten_layers_reaches_nested_layers_for_the_gpu_fallbacks(model):
    assert {layer.name for layer in keras_internals.all_layers(model)} == {"model", "x", "block", "inner", "dropout"}


def test_a_layers_own_lists_name_the_weights_for_loading_a_checkpoint(model):
    block = model.get_layer("block")
    assert [layer.name for layer in keras_internals.sublayers(block)] == ["inner"]
    assert [weight.name for weight in keras_internals.own_weights(block)] == ["scale", "offset"]


def test_nodes_by_depth_gives_the_calls_in_order_for_the_onnx_graph(model):
    first, second = keras_internals.layer_calls(model)
    assert (first.operation.name, second.operation.name) == ("block", "dropout")
    assert second.arguments.args[0] is first.outputs[0]
    assert second.arguments.kwargs == {"training": True}
    assert keras_internals.layer_calls(type("Subclassed", (keras.Model,), {})()) is None


def test_get_variable_index_finds_a_weights_moments_for_the_rowwise_optimizers(model):
    optimizer, weights = keras.optimizers.SGD(), model.trainable_weights
    optimizer.build(weights)
    assert [keras_internals.variable_index(optimizer, weight.value) for weight in weights] == [0, 1, 2]


def test_the_optimizer_keeps_its_schedule_for_early_stopping_to_read_the_warm_up():
    schedule = keras.optimizers.schedules.CosineDecay(0.1, 10, warmup_target=0.2, warmup_steps=3)
    assert keras_internals.learning_rate_schedule(keras.optimizers.SGD(schedule)) is schedule


def test_the_seed_states_decide_every_random_draw_for_exact_resuming(model):
    def draws():
        for state in keras_internals.seed_states(model):
            state.assign([7, 0])
        return model(np.ones((50, 3))).numpy(), keras.random.uniform((5,)).numpy()

    np.testing.assert_equal(draws(), draws())


def test_uninitialized_variables_can_be_forgotten_for_the_memory_check():
    layer = keras.layers.Dense(2, kernel_initializer=lambda *_, **__: pytest.fail("the weight was allocated"))
    with keras.StatelessScope():
        layer.build((None, 3))
        keras_internals.forget_uninitialized_variables()
    assert tuple(layer.kernel.shape) == (3, 2)


def test_no_other_module_imports_from_keras_src():
    package = Path(textclf.__file__).parent
    users = [path.name for path in package.rglob("*.py") if re.search(r"\bkeras\.src\b", path.read_text("utf-8"))]
    assert users == ["keras_internals.py"]
