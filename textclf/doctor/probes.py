"""The child process of the doctor: a real forward and backward pass of each kernel, on each device."""

import faulthandler
import json
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import keras

# From an input to the output, then the gradients of the input and of each weight.
Run = Callable[[np.ndarray], list[np.ndarray]]


class Probe(NamedTuple):
    layer: "keras.layers.Layer"
    call_options: dict[str, object]
    inputs: np.ndarray
    # The output as NumPy computes it, where that is simple.
    expected: np.ndarray | None


# Wide enough for TensorFloat-32, which GPUs use for float32 products.
_TOLERANCE = 2e-2
_STEP = 1e-2


def main() -> None:
    """Prints a JSON line before and after each probe. The arguments name probes to leave out."""
    faulthandler.enable()
    pipe = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)

    def attempt(name: str, action: Callable[[], str]) -> bool:
        pipe.write(json.dumps({"name": name}) + "\n")
        try:
            result = {"detail": action()}
        except Exception as error:
            result = {"error": f"{type(error).__name__}: {error}"}
        pipe.write(json.dumps({"name": name, "gpus": len(devices) - 1, **result}) + "\n")
        return "detail" in result

    def start() -> str:
        import keras
        import tensorflow as tf

        from textclf.devices.memory import configure_gpu_memory

        configure_gpu_memory(None)
        devices.extend(device.name.removeprefix("/device:") for device in tf.config.list_logical_devices("GPU"))
        return f"{tf.__version__} starts, with Keras {keras.__version__}"

    devices = ["CPU:0"]
    if attempt("TensorFlow", start):
        for device in devices:
            for name, make in _PROBES.items():
                if f"{name} on {device}" not in sys.argv[1:]:
                    attempt(f"{name} on {device}", lambda make=make, device=device: _compare(make, device))  # type: ignore[misc]
        if "ONNX Runtime" not in sys.argv[1:]:
            attempt("ONNX Runtime", _onnx_runtime)
    os._exit(0)


def _onnx_runtime() -> str:
    from textclf.export.onnx_graph import FLOAT, Graph
    from textclf.model.engines.onnx import new_session

    x, kernel, graph = _inputs(8, 24)[0], _weighting((24, 4)), Graph()
    output = graph.output(graph.MatMul("x", graph.external("kernel", kernel.shape)), "y", 4)
    session = new_session(graph.model({"x": FLOAT}, [output]).SerializeToString(), {"kernel": kernel}, 1)
    _require_close("the output", session.run(None, {"x": x})[0], x @ kernel)
    return "output matches NumPy"


def _inputs(*shape: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    values = random.normal(size=shape).astype("float32")
    lengths = random.integers(shape[1] // 2, shape[1] + 1, (shape[0], 1))
    return values, np.arange(shape[1]) < lengths


def _convolution(algorithm: str) -> Probe:
    import keras

    from textclf.layers import TextConvolution

    keras.utils.set_random_seed(0)
    x, mask = _inputs(8, 24, 32)
    layer = TextConvolution(16, 3, algorithm)
    layer.build(x.shape)
    padded = np.pad(x * mask[..., None], ((0, 0), (1, 1), (0, 0)))
    expected = sum(padded[:, j : j + 24] @ layer.kernels[0].numpy()[j] for j in range(3)) * mask[..., None]
    return Probe(layer, {"mask": mask}, x, expected)


def _recurrent(cell: str, on_gpu: bool) -> Probe:
    import keras

    keras.utils.set_random_seed(0)
    x, mask = _inputs(8, 24, 32)
    # Under "auto", Keras would quietly do without a cuDNN that fails.
    return Probe(getattr(keras.layers, cell)(16, use_cudnn=on_gpu), {"mask": mask}, x, None)


def _batch_norm() -> Probe:
    from textclf.layers import SafeBatchNorm

    x, mask = _inputs(64, 64, 8)
    expected = (x - x[mask].mean(axis=0)) / x[mask].std(axis=0) * mask[..., None]
    layer = SafeBatchNorm()
    layer(x, mask=mask, training=True)
    # Prediction is where fused kernels have failed above 1,024 rows.
    _require_close("the prediction", layer(x, mask=mask).numpy(), expected)
    return Probe(layer, {"mask": mask, "training": True}, x, expected)


def _sum_cost() -> Probe:
    from textclf.layers import SequenceSumCost

    x, mask = _inputs(8, 24)
    return Probe(SequenceSumCost(), {"mask": mask}, x, (x * mask).sum(axis=1))


_PROBES: dict[str, Callable[[bool], Probe]] = {
    "native convolution": lambda _: _convolution("native"),
    "matmul convolution": lambda _: _convolution("matmul"),
    "lookup convolution": lambda _: _convolution("lookup"),
    "GRU": lambda on_gpu: _recurrent("GRU", on_gpu),
    "LSTM": lambda on_gpu: _recurrent("LSTM", on_gpu),
    "SafeBatchNorm, 4,096 rows": lambda _: _batch_norm(),
    "SequenceSumCost": lambda _: _sum_cost(),
}


def _compare(make: Callable[[bool], Probe], device: str) -> str:
    run, x, expected = _on_device(make, "CPU:0")
    outputs, gradient, *weight_gradients = run(x)
    if device != "CPU:0":
        found_outputs, *found_gradients = _on_device(make, device)[0](x)
        _require_close("the output", found_outputs, outputs)
        for found, wanted in zip(found_gradients, [gradient, *weight_gradients], strict=True):
            _require_close("a gradient", found, wanted)
        return "output and gradients match the CPU"
    if not all(np.isfinite(item).all() and item.any() for item in weight_gradients):
        raise ArithmeticError("a weight's gradient is zero or not finite")
    if expected is not None:
        _require_close("the output", outputs, expected)
    direction = _STEP * np.sign(gradient)
    change = ((run(x + direction)[0] - run(x - direction)[0]) * _weighting(outputs.shape)).sum() / 2
    _require_close("the gradient", (gradient * direction).sum(), change)
    return f"{'output matches NumPy; ' * (expected is not None)}gradient matches finite differences"


def _on_device(make: Callable[[bool], Probe], device: str) -> tuple[Run, np.ndarray, np.ndarray | None]:
    import tensorflow as tf

    with tf.device(device):
        layer, options, x, expected = make(device != "CPU:0")

    def run(values: np.ndarray) -> list[np.ndarray]:
        with tf.device(device):
            inputs = tf.constant(values)
            with tf.GradientTape() as tape:
                tape.watch(inputs)
                outputs = layer(inputs, **options)
            sources = [inputs, *(weight.value for weight in layer.trainable_weights)]
            gradients = tape.gradient(outputs, sources, tf.constant(_weighting(tuple(outputs.shape))))
            return [tf.convert_to_tensor(tensor).numpy() for tensor in [outputs, *gradients]]

    return run, x, expected


def _weighting(shape: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(1).normal(size=shape).astype("float32")


def _require_close(what: str, found: np.ndarray, expected: np.ndarray) -> None:
    gap, size = np.linalg.norm(found - expected), np.linalg.norm(expected)
    if not gap < _TOLERANCE * size:
        raise ArithmeticError(f"{what} is wrong: off by {gap:.3g}, where its size is {size:.3g}")
