"""The SavedModel export: one graph from raw strings to the answer."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import keras
import numpy as np
import tensorflow as tf

from textclf.data.rows import Rows
from textclf.errors import InputError
from textclf.export import companions
from textclf.export.formats import ExportOutput
from textclf.export.tracing.array import Array, Traced
from textclf.export.tracing.in_tensorflow import TensorFlowOperators
from textclf.export.whole_model.answering import FILLER_TEXT, GraphInputs, model_outputs
from textclf.export.whole_model.characters import END, Texts
from textclf.export.whole_model.normalizing import normalized_by
from textclf.export.whole_model.segments import Ragged
from textclf.layers.ops.fast_ops import for_the_cpu
from textclf.model.member import Member
from textclf.model.model import Model
from textclf.model.scorer import Scorer
from textclf.networks.inputs import structure_inputs
from textclf.text.normalizer import Step
from textclf.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from textclf.export.graph_tokenizers import GraphTokenizer

_TEXTS_PER_BATCH = 32
_STRINGS = ("texts", "pairs")


def held_by_savedmodel(model: Model) -> Model:
    if find_spec("tensorflow_text") is None:
        raise InputError("A SavedModel needs tensorflow-text, which has no build for this platform. Use --to onnx.")
    return model


@dataclass(frozen=True)
class _Inputs(GraphInputs):
    model: Model
    networks: list[keras.Model | None]
    # By their definitions.
    tokenizers: "Mapping[str, GraphTokenizer]"

    def texts(self) -> list[Texts]:
        return [_code_points(self.arrays[name]) for name in _STRINGS if name in self.arrays]

    def token_ids(self, member: Member) -> list[Ragged]:
        tokenizer, parts = self.tokenizers[member.tokenizer.definition], map(self.arrays.get, _STRINGS)
        truncation = member.tokenizer.truncation
        return [_ragged(part, tokenizer(part.value, truncation)) for part in parts if part is not None]

    def column(self, name: str) -> Array | Texts:
        values = self.arrays[name]
        return _code_points(values) if values.dtype == object else values

    def run_network(self, number: int, inputs: Mapping[str, Array]) -> tuple[Array, Array | None]:
        network: keras.Model = self.networks[number]
        ids, width = inputs["token_ids"], self.model.logit_count
        length = getattr(self.model.members[number].tokenizer, "padded_length", 1)
        tensors = {
            name: tf.ensure_shape(item.value, (None, length if length > 1 else None)) for name, item in inputs.items()
        }
        if not self.model.members[number].prototypes:
            return ids.derived(
                network(structure_inputs(network, tensors), training=False), (None, width), np.float32
            ), None
        both = keras.Model(network.input, [network.output, network.get_layer("logits").input])
        logits, vectors = both(structure_inputs(both, tensors), training=False)
        return ids.derived(logits, (None, width), np.float32), ids.derived(vectors, (None, None), np.float32)


def _code_points(strings: Traced) -> Texts:
    return Texts.of(_ragged(strings, tf.strings.unicode_decode(strings.value, "UTF-8")))


@normalized_by.register
def _normalized(operators: TensorFlowOperators, texts: Texts, steps: Iterable[Step]) -> Texts:
    """With a tenth of the operations, the model loads and starts far sooner."""
    from textclf.export.graph_tokenizers import normalized

    # Some operators would end a text at a zero byte, so a code point that is no character stands in for that.
    points = np.where(texts.points == 0, END - 1, texts.points)[~texts.is_end].astype(np.int32)
    rows = tf.RaggedTensor.from_row_lengths(points.value, texts.totals(~texts.is_end).value, validate=False)
    strings = normalized(tf.strings.unicode_encode(rows, "UTF-8"), steps)
    points = _code_points(points.derived(strings, (None,), object)).points
    return Texts(np.where(points == END - 1, 0, points))


def _ragged(graph: Traced, rows: tf.RaggedTensor) -> Ragged:
    return Ragged(
        *(graph.derived(tf.cast(part, tf.int64), (None,), np.int64) for part in (rows.values, rows.row_lengths()))
    )


def write_savedmodel(scorer: Scorer, path: Path) -> None:
    # Traced on a GPU, the graph would hold cuDNN's operators, which no CPU can run.
    with for_the_cpu():
        _write(scorer.model, scorer.networks(), path)
    (path / companions.LABELS).write_text(companions.labels_file(scorer.model), encoding="utf-8")


def _write(model: Model, networks: list[keras.Model | None], path: Path) -> None:
    from textclf.export.graph_tokenizers import GraphTokenizer

    module, heads = tf.Module(), dict(zip(companions.output_prefixes(model), model.heads, strict=True))
    names = {prefix: list(map(str, head.space.classes)) for prefix, head in heads.items()}
    distinct = {item.tokenizer.definition: item.tokenizer for item in model.members}
    tokenizers = {key: GraphTokenizer(item) for key, item in distinct.items() if isinstance(item, Tokenizer)}
    # Only the variables are tracked. The Keras objects would make loading slow, and serve no one without textclf.
    module.weights = [weight.value for network in networks if network for weight in network.variables]
    module.tokenizers = list(tokenizers.values())
    for prefix, own in names.items():
        setattr(module, f"{prefix}labels", tf.Variable(own, trainable=False))
    types = dict.fromkeys(_STRINGS[: 1 + model.takes_pairs], tf.string)
    types |= {
        item["input"]: tf.string if item["kind"] == "category" else tf.float64
        for item in companions.column_inputs(model)
    }

    @tf.function(input_signature=[tf.TensorSpec([None], dtype, name) for name, dtype in types.items()], autograph=False)
    def serve(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        operators = TensorFlowOperators()
        arrays = {
            name: Traced(operators, _with_filler(tensor), np.dtype(tensor.dtype.as_numpy_dtype), (None,))
            for name, tensor in zip(types, tensors, strict=True)
        }
        traced = model_outputs(model, _Inputs(arrays, model, networks, tokenizers))
        outputs = {name: tf.ensure_shape(array.value, array.shape) for name, array in traced.items()}
        for prefix, head in heads.items():
            label, own = outputs[f"{prefix}label"], names[prefix]
            is_one = head.space.labels_compete
            outputs[f"{prefix}label"] = tf.gather(["", *own], label + 1) if is_one else tf.where(label > 0, own, "")
        return outputs

    module.serve = serve
    tf.saved_model.save(module, str(path), signatures={"serving_default": serve})


def _with_filler(tensor: tf.Tensor) -> tf.Tensor:
    """Invalid UTF-8 is replaced."""
    if tensor.dtype != tf.string:
        return tf.pad(tensor, [[0, 1]])
    return tf.strings.unicode_transcode(tf.concat([tensor, [FILLER_TEXT]], axis=0), "UTF-8", "UTF-8")


def run_savedmodel(path: Path, rows: Rows) -> ExportOutput:
    """As docs/exports.md tells a user to."""
    loaded, record = tf.saved_model.load(str(path)), json.loads((path / companions.LABELS).read_bytes())
    names = {prefix: getattr(loaded, f"{prefix}labels").numpy() for prefix in companions.targets_in(record)}

    def run(batch: Rows) -> dict[str, np.ndarray]:
        given: dict[str, object] = dict(zip(_STRINGS, companions.texts_and_pairs(batch.texts), strict=False))
        given |= {column["input"]: companions.column_values(column, batch) for column in record["columns"]}
        with for_the_cpu():
            results = loaded.signatures["serving_default"](**{name: tf.constant(item) for name, item in given.items()})
        outputs = {name: tensor.numpy() for name, tensor in results.items()}
        return outputs | {
            f"{prefix}label": outputs[f"{prefix}label"].reshape(len(batch), -1) == own for prefix, own in names.items()
        }

    return ExportOutput.of_batches(run, rows, _TEXTS_PER_BATCH, names)
