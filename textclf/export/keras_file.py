"""The .keras export: one network that takes token ids, and as much of the head as Keras's operations can hold."""

import json
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import keras
import numpy as np

from textclf.data.rows import Rows
from textclf.errors import InputError
from textclf.export import companions
from textclf.export.formats import ExportOutput
from textclf.export.tracing.array import Array, Traced
from textclf.export.tracing.in_keras import KerasOperators
from textclf.export.tracing.operators import SequenceOperators
from textclf.export.whole_model.answering import head_outputs
from textclf.layers.ops.fast_ops import for_the_cpu
from textclf.model.model import Model
from textclf.model.scorer import Scorer
from textclf.model.stages.novelty import Novelty
from textclf.model.stages.stage import MemberOutputs
from textclf.networks.inputs import structure_inputs
from textclf.text.tokenizer import Tokenizer

_TEXTS_PER_BATCH = 16
_FROM_A_TOKENIZER = ("token_ids", "padding_mask", "segment_ids")


def held_by_keras(model: Model) -> Model:
    """The model without its doubts, which must not change a label."""
    if lack := _what_keras_lacks(model):
        raise InputError(
            f"A .keras file holds one network that reads token ids, and this model {lack}. "
            "Export it --to onnx or savedmodel, which hold all of it."
        )
    members = [replace(member, prototypes=None) for member in model.members]
    return replace(model.with_heads([head.without(Novelty) for head in model.heads]), members=members)


def _what_keras_lacks(model: Model) -> str | None:
    member, *others = model.members
    if others:
        return "is a blend"
    if not member.is_network:
        return "hashes n-grams"
    if (long_text := member.tokenizer.truncation.long_text) != "head":
        return f"has long_text={long_text}"
    if categories := [item["name"] for item in companions.column_inputs(model) if item["kind"] == "category"]:
        return f"also reads the categories of {categories[0]!r}"
    for head in model.heads:
        has_rule = head.decision.has_rule or head.decision.fallback_column is not None
        if has_rule and (head.stage(Novelty) or member.prototypes):
            return f"goes by how unfamiliar a text is, to meet {head.goals.describe()}"
    return None


def write_keras(scorer: Scorer, path: Path) -> None:
    model, operators = scorer.model, cast(SequenceOperators, KerasOperators())
    network: keras.Model = scorer.networks()[0]
    columns = {item["name"]: keras.Input((), name=item["input"]) for item in companions.column_inputs(model)}

    def traced(tensor: keras.KerasTensor) -> Array:
        return Traced(operators, tensor, np.dtype(np.float32), tensor.shape)

    # As a model of its own, the head is one layer, and the names of its operations cannot clash with the network's.
    logits, decision = keras.Input((model.logit_count,)), model.heads[0].decision
    numbers = {name: keras.Input(()) for name in columns}
    given = {name: traced(tensor) for name, tensor in numbers.items()}
    results = dict[str, Array]()
    for own, prefix in zip(model.by_target, companions.output_prefixes(model), strict=True):
        known = MemberOutputs([traced(logits[:, own.logit_span] if own.logit_columns else logits)], None)
        results |= {
            prefix + name: array
            for name, array in head_outputs(own.head, lambda *_, known=known: known, given, {}).items()
        }
    # Where the label is the likeliest, or goes by the thresholds, a lone output is what Keras's users expect.
    is_plain = not (decision.gives_reasons or decision.abstention or model.target_names)
    outputs = results["probabilities"].value if is_plain else {name: array.value for name, array in results.items()}
    head = keras.Model([logits, *numbers.values()], outputs, name="textclf_head")
    inputs, network_logits = network.input, network.output
    if columns:
        # A column may have the name of one of the network's layers, so that is then one layer too.
        inputs = {item.name: keras.Input(item.shape[1:], dtype=item.dtype, name=item.name) for item in network.inputs}
        inner = keras.Model(network.input, network.output, name="textclf_network")
        network_logits = inner(structure_inputs(inner, inputs))
        inputs |= {tensor.name: tensor for tensor in columns.values()}
    keras.Model(inputs, head([network_logits, *columns.values()])).save(path)

    tokenizer = model.members[0].tokenizer
    assert isinstance(tokenizer, Tokenizer)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(companions.LABELS, companions.labels_file(model, unknown_id=tokenizer.unknown_id))
        for name, content in companions.tokenizer_files([tokenizer], graph_cuts=False).items():
            archive.writestr(name, content)


def run_keras(path: Path, rows: Rows) -> ExportOutput:
    """As docs/exports.md tells a user to."""
    model = keras.models.load_model(path)
    with zipfile.ZipFile(path) as archive:
        tokenizer = companions.StockTokenizer(archive.read("tokenizer.json").decode())
        record = json.loads(archive.read(companions.LABELS))

    def run(batch: Rows) -> dict[str, np.ndarray]:
        arrays = (np.pad(array, ((0, 0), (0, int(not array.size)))) for array in tokenizer(batch.texts))
        inputs: dict[str, Any] = dict(zip(_FROM_A_TOKENIZER, arrays, strict=True))
        is_empty = ~inputs["padding_mask"].any(axis=1)
        inputs["token_ids"][is_empty, 0], inputs["padding_mask"][is_empty, 0] = record["unknown_id"], 1
        inputs |= {column["input"]: companions.column_values(column, batch) for column in record["columns"]}
        # Keras warns, wrongly, that its own RNNs ignore a mask.
        with for_the_cpu(), warnings.catch_warnings(action="ignore", category=UserWarning):
            outputs = keras.tree.map_structure(np.asarray, model(structure_inputs(model, inputs)))
        if isinstance(outputs, dict):
            return outputs
        thresholds = record["thresholds"]
        return {"probabilities": outputs, "label": outputs >= thresholds if thresholds else outputs.argmax(axis=1)}

    return ExportOutput.of_batches(run, rows, _TEXTS_PER_BATCH, companions.targets_in(record))
