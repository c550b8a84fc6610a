"""As much of the GPU's path as a CPU can check: its graphs are traced here, and its rounding is simulated."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels

from textclf.data.examples import Examples
from textclf.layers.ops import fast_ops
from textclf.support.budget import TimeBudget
from textclf.training.context import RunContext
from textclf.training.loop.replicas import start_replicas
from textclf.training.planning.planner import plan_run
from textclf.training.spec import TrainSpec
from textclf.training.trainers.network import NetworkTrainer

from conftest import NETWORKS, SMALL
from exports import export

# Control flow is lowered before anything is placed, and its bodies are checked like the rest.
LOWERED = {"If", "StatelessIf", "While", "StatelessWhile", "PartitionedCall", "StatefulPartitionedCall"}
# These only print a message and stop, which TensorFlow does on the host.
ON_THE_HOST = {"Assert"}
TUNED_FOR_EACH_SHAPE = {"Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter", "Conv", "DepthwiseConv2dNative"}


@pytest.fixture
def seeming_gpu(monkeypatch):
    monkeypatch.setattr(keras.distribution, "list_devices", lambda *_: ["gpu:0"])
    monkeypatch.setattr("keras.src.backend.tensorflow.rnn._is_gpu_available", lambda: not fast_ops._FOR_THE_CPU.get())


def nodes_of(graph_def):
    return [*graph_def.node, *(node for function in graph_def.library.function for node in function.node_def)]


def has_gpu_kernel(node):
    def takes(constraint):
        given = node.attr.get(constraint.name)
        types = [] if given is None else [given.type] if given.type else given.list.type
        return all(kind in constraint.allowed_values.list.type for kind in types)

    return any(
        kernel.device_type in ("GPU", "DEFAULT") and all(map(takes, kernel.constraint))
        for kernel in kernels.get_registered_kernels_for_op(node.op).kernel
    )


@pytest.mark.slow
@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="needs a TensorFlow with GPU kernels")
@pytest.mark.parametrize(("model", "more"), [*((name, {}) for name in NETWORKS), ("rnn", {"cell": "lstm"})])
def test_each_operator_of_a_step_has_a_gpu_kernel_and_none_is_tuned_for_each_shape(seeming_gpu, rows, model, more):
    plan, context = plan_run(TrainSpec(model, SMALL[model] | more), Examples.from_python(*rows(60))), RunContext()
    device, replicas = start_replicas(plan.settings, context)
    step = NetworkTrainer(plan, context, device=device, replicas=replicas, run_clock=TimeBudget()).loop.step
    # One graph serves every batch, so no shape is traced or compiled anew.
    graph = step._graph("whole", replicas).graph
    assert graph.structured_input_signature[0][0][0][0]["token_ids"].shape.as_list() == [None, None]
    nodes = nodes_of(graph.as_graph_def())
    operators = {node.op for node in nodes}
    assert operators.isdisjoint(TUNED_FOR_EACH_SHAPE)
    assert ("CudnnRNNV3" in operators) == (model == "rnn")
    # A string constant is such a message.
    nodes = [node for node in nodes if node.op != "Const" or node.attr["dtype"].type != tf.string.as_datatype_enum]
    assert {node.op for node in nodes if not has_gpu_kernel(node)} - LOWERED - ON_THE_HOST == set()


@pytest.mark.slow
def test_a_saved_model_that_is_made_beside_a_gpu_runs_on_a_cpu(rnn, seeming_gpu, tmp_path):
    rnn.save(tmp_path / "model")
    assert export(tmp_path / "model", "savedmodel", tmp_path / "saved").largest_gap < 1e-5
    assert b"CudnnRNN" not in (tmp_path / "saved/saved_model.pb").read_bytes()


def test_a_network_that_is_trained_in_tensorfloat_32_keeps_its_graph(small, rows, seeming_gpu, monkeypatch, tmp_path):
    matmul = keras.ops.matmul

    def rounded(values):
        """To the 10 bits of mantissa that TensorFloat-32 keeps."""
        values = tf.convert_to_tensor(values)
        coarse = tf.bitcast(tf.bitwise.bitwise_and(tf.bitcast(values, tf.int32), ~0x1FFF), tf.float32)
        return values + tf.stop_gradient(coarse - values) if fast_ops.has_gpu() else values

    monkeypatch.setattr(keras.ops, "matmul", lambda left, right: matmul(rounded(left), rounded(right)))
    texts, labels = rows(90)
    classifier = small("cnn").fit(texts, labels)
    classifier.save(tmp_path / "model")
    assert list(tmp_path.glob("model/graph-*.onnx"))
    exact, _ = classifier.predict_proba(texts), classifier.keras_model_
    assert 1e-7 < np.abs(np.log(classifier.predict_proba(texts) / exact)).max() < 0.1
