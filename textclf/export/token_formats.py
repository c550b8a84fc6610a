"""The exports that take token ids: ONNX and .keras. Each comes with its tokenizer and labels."""

import json
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from textclf.data.rows import Rows
from textclf.errors import InputError
from textclf.export.formats import ExportOutput
from textclf.export.graph_head import rescaling
from textclf.export.onnx_graph import BOOL, INT32, INT64, Graph
from textclf.export.onnx_windows import cut_into_windows, longest_input, pooled_logits
from textclf.model.engines.onnx import new_session
from textclf.model.member import Member
from textclf.model.model import Model
from textclf.model.scorer import Scorer
from textclf.readers import Text
from textclf.support.installs import SLIM_ADVICE
from textclf.text.tokenizer import Tokenizer
from textclf.text.tokenizer_json import compiled, definition_of

_TEXTS_PER_BATCH = 16
_ONNX_INPUTS = {"token_ids": "input_ids", "padding_mask": "attention_mask", "segment_ids": "token_type_ids"}


def write_onnx(scorer: Scorer, path: Path) -> None:
    stored = scorer.model
    member, tokenizer = _only_network(stored, "ONNX", holds_windows=not stored.takes_pairs)
    if member.graph is None:
        raise InputError(
            "This model's network has no ONNX form: textclf cannot convert one of its layers. Use its keras_model_."
        )
    inner, graph = onnx.load_from_string(member.graph), Graph("e")
    names = [item.name for item in inner.graph.input]
    # A text without tokens becomes one unknown token, as in textclf, even if the whole batch is such texts.
    ids, mask, *segments = (
        graph.Pad(_ONNX_INPUTS[name], [0, 1], "", [1]) for name in list(_ONNX_INPUTS)[: 2 + ("segment_ids" in names)]
    )
    length = graph.Max(graph.Slice(graph.Shape("input_ids"), [1], [2]), [1])
    ids, mask, *segments = (graph.Slice(tensor, [0], length, [1]) for tensor in (ids, mask, *segments))
    window_counts = None
    if tokenizer.truncation.long_text == "windows":
        ids, mask, window_counts = cut_into_windows(graph, ids, mask, tokenizer)
        length = graph.Shape(ids, start=1)
    is_first = graph.Equal(graph.Range(0, graph.Squeeze(length), 1), 0)
    filled = graph.And(is_first, graph.Equal(graph.ReduceMax(mask, [1]), 0))
    graph.Cast(graph.Where(filled, tokenizer.unknown_id, ids), to=INT32, name="token_ids")
    graph.Or(graph.Cast(mask, to=BOOL), filled, name="padding_mask")
    for tensor in segments:
        graph.Cast(tensor, to=INT32, name="segment_ids")
    graph.nodes += inner.graph.node
    for tensor in inner.graph.initializer:
        stored_apart = tensor.name in member.weights
        graph.initializers[tensor.name] = (
            numpy_helper.from_array(member.weights[tensor.name], tensor.name) if stored_apart else tensor
        )
    scale, bias = _calibration(stored)
    logits = "logits"
    if window_counts:
        logits = pooled_logits(graph, logits, window_counts, tokenizer.truncation.max_windows, tokenizer.pooling)
    logits = graph.Add(graph.Mul(logits, scale), bias.astype(np.float32))
    probabilities = getattr(graph, stored.head.space.activation.capitalize())(logits)
    output = graph.output(probabilities, "probabilities", len(stored.head.space.classes))
    inputs = dict.fromkeys(list(_ONNX_INPUTS.values())[: 2 + len(segments)], INT64)
    path.mkdir()
    onnx.save_model(graph.model(inputs, [output]), path / "model.onnx")
    for name, content in _companions(stored, tokenizer).items():
        (path / name).write_text(content, encoding="utf-8")


def run_onnx(path: Path, rows: Rows) -> ExportOutput:
    session = new_session((path / "model.onnx").read_bytes(), {}, None)
    parts = []
    for inputs in _batches((path / "tokenizer.json").read_text(encoding="utf-8"), rows.texts):
        given = {_ONNX_INPUTS[name]: array for name, array in inputs.items()}
        parts.append(session.run(None, {item.name: given[item.name] for item in session.get_inputs()})[0])
    return _as_labels_json_says(np.concatenate(parts), json.loads((path / "labels.json").read_bytes()))


def write_keras(scorer: Scorer, path: Path) -> None:
    import keras

    stored = scorer.model
    _, tokenizer = _only_network(stored, "A .keras file", holds_windows=False)
    network: keras.Model = scorer.networks()[0]
    scale, bias = _calibration(stored)
    logits = keras.layers.Rescaling(scale, bias.tolist(), name="calibration")(network.output)
    probabilities = keras.layers.Activation(stored.head.space.activation, name="probabilities")(logits)
    keras.Model(network.input, probabilities).save(path)
    with zipfile.ZipFile(path, "a") as archive:
        for name, content in _companions(stored, tokenizer).items():
            archive.writestr(name, content)


def run_keras(path: Path, rows: Rows) -> ExportOutput:
    import keras

    from textclf.layers.ops.fast_ops import for_the_cpu
    from textclf.networks.inputs import structure_inputs

    model, parts = keras.models.load_model(path), []
    with zipfile.ZipFile(path) as archive:
        definition = archive.read("tokenizer.json").decode()
        labels = json.loads(archive.read("labels.json"))
    for inputs in _batches(definition, rows.texts):
        if not inputs["token_ids"].size:
            inputs = {name: np.pad(array, ((0, 0), (0, 1))) for name, array in inputs.items()}
        empty = ~inputs["padding_mask"].any(axis=1)
        inputs["token_ids"][empty, 0], inputs["padding_mask"][empty, 0] = labels["unknown_id"], 1
        # Keras warns, wrongly, that its own RNNs ignore a mask.
        with for_the_cpu(), warnings.catch_warnings(action="ignore", category=UserWarning):
            parts.append(np.asarray(model(structure_inputs(model, inputs))))
    return _as_labels_json_says(np.concatenate(parts), labels)


def _as_labels_json_says(probabilities: np.ndarray, labels: dict[str, Any]) -> ExportOutput:
    """The manual's way to read the scores, and not the model's own decision, which is what the export is checked by."""
    if labels["thresholds"] is not None:
        return ExportOutput(probabilities, probabilities >= labels["thresholds"])
    return ExportOutput(probabilities, probabilities.argmax(axis=1)[:, None] == np.arange(probabilities.shape[1]))


def _calibration(stored: Model) -> tuple[float, np.ndarray]:
    """What the only member's logits are multiplied by, and what is then added."""
    blend, (scale, bias) = stored.head.blend, rescaling(stored.head)
    return scale * blend.shares[0], scale * np.array(blend.bias) + bias


def _only_network(stored: Model, form: str, *, holds_windows: bool) -> tuple[Member, Tokenizer]:
    member = stored.members[0]
    remedy = f"Export it --to {'int8' if member.tokenizer.paired else 'savedmodel or int8'}. {SLIM_ADVICE}"
    if len(stored.members) > 1 or not isinstance(member.tokenizer, Tokenizer):
        what = "is a blend" if len(stored.members) > 1 else "hashes n-grams, which no tokenizer file can describe"
        raise InputError(f"{form} holds one network with one tokenizer, and this model {what}. {remedy}")
    if (long_text := member.tokenizer.truncation.long_text) != "head" and not (
        long_text == "windows" and holds_windows
    ):
        other = "Export it --to onnx or savedmodel, or train" if long_text == "windows" else "Train"
        raise InputError(
            f"{form} reads only a long text's start, and this model has long_text={long_text}. "
            f"{'Train' if stored.takes_pairs else other} with long_text=head. {SLIM_ADVICE}"
        )
    return member, member.tokenizer


def _companions(stored: Model, tokenizer: Tokenizer) -> dict[str, str]:
    """The tokenizer, set to truncate and pad by itself, and what its user needs to read the scores."""
    definition = json.loads(tokenizer.definition)
    length = longest_input(tokenizer)
    definition["truncation"] = {"direction": "Right", "max_length": length, "strategy": "LongestFirst", "stride": 0}
    is_fixed, pad_token = tokenizer.padded_length > 1, tokenizer.token(tokenizer.pad_id)
    definition["padding"] = {
        "strategy": {"Fixed": tokenizer.padded_length} if is_fixed else "BatchLongest",
        **{"direction": "Right", "pad_to_multiple_of": None, "pad_type_id": 0},
        **{"pad_id": tokenizer.pad_id, "pad_token": pad_token},
    }
    classes, thresholds = stored.head.space.classes, stored.head.decision.label_thresholds
    labels = {"labels": classes, "thresholds": thresholds, "unknown_id": tokenizer.unknown_id}
    # JavaScript and transformers take these from a second file.
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": length, "pad_token": pad_token}
    return {
        "tokenizer.json": definition_of(definition),
        "tokenizer_config.json": json.dumps(config, indent=1),
        "labels.json": json.dumps(labels, indent=1),
    }


def _batches(definition: str, texts: Sequence[Text]) -> list[dict[str, np.ndarray]]:
    """The inputs as a user of the export would make them, with `tokenizers` alone."""
    tokenizer, batches = compiled(definition), []
    fields = {"token_ids": "ids", "padding_mask": "attention_mask", "segment_ids": "type_ids"}
    for start in range(0, len(texts), _TEXTS_PER_BATCH):
        encodings = tokenizer.encode_batch(list(texts[start : start + _TEXTS_PER_BATCH]))
        batches.append(
            {name: np.array([getattr(e, field) for e in encodings], np.int64) for name, field in fields.items()}
        )
    return batches
