"""The ONNX export: one graph from token ids or bytes to the answer, with its tokenizers and labels."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from textclf.data.rows import Rows
from textclf.errors import InputError
from textclf.export import companions
from textclf.export.formats import ExportOutput
from textclf.export.onnx_graph import Graph
from textclf.export.tracing.array import Array, Traced, arange
from textclf.export.tracing.in_onnx import OnnxOperators
from textclf.export.whole_model.answering import FILLER_TEXT, GraphInputs, model_outputs
from textclf.export.whole_model.characters import Texts
from textclf.export.whole_model.segments import Ragged
from textclf.export.whole_model.word_pieces import can_be_traced, word_pieces
from textclf.model.engines.onnx import new_session
from textclf.model.member import Member, shared_weights
from textclf.model.model import Model
from textclf.model.scorer import Scorer
from textclf.model.stages.novelty import Novelty
from textclf.support.onnx_nodes import add_prefix
from textclf.text.tokenizer import Tokenizer

_TEXTS_PER_BATCH = 16
_FROM_A_TOKENIZER = ("input_ids", "attention_mask", "token_type_ids")
_BYTES = ("text_bytes", "pair_bytes")


def held_by_onnx(model: Model) -> Model:
    """A graph that has no other need of the texts' characters does without them, and so without the new words."""
    if any(member.is_network and member.graph is None for member in model.members):
        raise InputError(
            "This model's network has no ONNX form: textclf cannot convert one of its layers. Use its keras_model_."
        )
    return model if _reads_characters(model) else model.with_heads([head.without(Novelty) for head in model.heads])


def _reads_characters(model: Model) -> bool:
    tokenizers = [member.tokenizer for member in model.members]
    goes_by_novelty = any(head.for_labels_alone().stage(Novelty) for head in model.heads)
    if goes_by_novelty or not all(isinstance(item, Tokenizer) for item in tokenizers):
        return True
    return len(tokenizers) > 1 and any(isinstance(item, Tokenizer) and can_be_traced(item) for item in tokenizers)


@dataclass(frozen=True)
class _Inputs(GraphInputs):
    model: Model
    graph: Graph
    # By a tokenizer's definition, the suffix of its inputs. The graph itself does the work of any other tokenizer.
    suffixes: Mapping[str, str]

    def texts(self) -> list[Texts]:
        if not self.suffixes:
            return [Texts.from_utf8(part) for part in self._parts("", [], [], [])]
        return [Texts.from_utf8(_without_padding(self.arrays[name])) for name in _BYTES if name in self.arrays]

    def token_ids(self, member: Member) -> list[Ragged]:
        tokenizer = member.tokenizer
        assert isinstance(tokenizer, Tokenizer)
        if tokenizer.definition not in self.suffixes:
            return [word_pieces(tokenizer, part) for part in self.texts()]
        special = tokenizer.ids_before, tokenizer.ids_between, tokenizer.ids_after
        return self._parts(self.suffixes[tokenizer.definition], *special)

    def column(self, name: str) -> Array | Texts:
        values = self.arrays[name]
        return values if len(values.shape) == 1 else Texts.from_utf8(_without_padding(values))

    def run_network(self, number: int, inputs: Mapping[str, Array]) -> tuple[Array, Array | None]:
        member, prefix = self.model.members[number], f"member_{number}/"
        network = onnx.load_from_string(member.graph or b"").graph
        add_prefix(network, prefix)
        for name, array in inputs.items():
            self.graph.Identity(array.value, name=prefix + name)
        borrowed = shared_weights(self.model.members)[number]
        for tensor in network.initializer:
            if (key := tensor.name.removeprefix(prefix)) not in member.weights:
                self.graph.initializers[tensor.name] = tensor
                continue
            owner, owners_key = borrowed.get(key, (number, key))
            stored = f"weights_{owner}/{owners_key}"
            self.graph.initializers[stored] = numpy_helper.from_array(member.weights[key], stored)
            self.graph.Identity(stored, name=tensor.name)
        self.graph.nodes += network.node
        ids, width = inputs["token_ids"], self.model.logit_count
        vectors = member.prototypes and ids.derived(prefix + "vectors", (None, None), np.float32)
        return ids.derived(prefix + "logits", (None, width), np.float32), vectors

    def _parts(self, suffix: str, before: list[int], between: list[int], after: list[int]) -> list[Ragged]:
        """The ids of the texts and of any pairs, without the template's."""
        ids, mask, segments = (self.arrays.get(name + suffix) for name in _FROM_A_TOKENIZER)
        assert ids is not None and mask is not None
        if segments is None:
            return [_selected(ids, mask > 0, len(before), len(after))]
        text, pair = (mask > 0) & (segments == 0), (mask > 0) & (segments > 0)
        return [_selected(ids, text, len(before), len(between)), _selected(ids, pair, 0, len(after))]


def _selected(ids: Array, mask: Array, skipped_first: int, skipped_last: int) -> Ragged:
    places = np.cumsum(mask, 1)
    mask = mask & (places > skipped_first) & (places <= mask.sum(1, keepdims=True) - skipped_last)
    return Ragged(ids.ravel()[mask.ravel()], mask.sum(1))


def _without_padding(encoded: Array) -> Ragged:
    """Rows of bytes, which zeros fill up."""
    encoded = encoded.astype(np.int64)
    places = np.cumsum(np.full_like(encoded, 1), 1)
    return _selected(encoded, places <= (places * (encoded > 0)).max(1, keepdims=True), 0, 0)


def write_onnx(scorer: Scorer, path: Path) -> None:
    model, graph = scorer.model, Graph("Export/")
    stock = _stock_tokenizers(model)
    suffixes = {definition: f"_{number}" if number > 1 else "" for number, definition in enumerate(stock, 1)}
    files, types = dict[str, str](), dict[str, tuple[type, int]]()
    for suffix in suffixes.values() or [""]:
        types |= {name + suffix: (np.int64, 2) for name in _FROM_A_TOKENIZER[: 2 + model.takes_pairs]}
    for definition, tokenizers in stock.items():
        files |= companions.tokenizer_files(tokenizers, suffixes[definition], graph_cuts=True)
    if not stock:
        truncations = [member.tokenizer.truncation for member in model.members]
        files |= companions.byte_tokenizer_files(truncations, model.takes_pairs)
    elif _reads_characters(model):
        types |= dict.fromkeys(_BYTES[: 1 + model.takes_pairs], (np.uint8, 2))
    for column in companions.column_inputs(model):
        types[column["input"]] = (np.uint8, 2) if column["kind"] == "category" else (np.float64, 1)

    operators = OnnxOperators(graph)
    given = {name: Traced(operators, name, np.dtype(dtype), (None,) * rank) for name, (dtype, rank) in types.items()}
    arrays = {name: _with_filler(graph, array, reads_bytes=not stock) for name, array in given.items()}
    outputs = model_outputs(model, _Inputs(arrays, model, graph, suffixes))
    for name, array in outputs.items():
        graph.Identity(array.value, name=name)
    whole = graph.model({}, [_declared(name, array) for name, array in outputs.items()])
    whole.graph.input.extend(_declared(name, array) for name, array in given.items())

    names = [name for name in files if not name.endswith("_config.json")]
    files[companions.LABELS] = companions.labels_file(model, tokenizers=names, ids_are_bytes=not stock)
    path.mkdir()
    onnx.save_model(whole, path / "model.onnx")
    for name, content in files.items():
        (path / name).write_text(content, encoding="utf-8")


def _stock_tokenizers(model: Model) -> dict[str, list[Tokenizer]]:
    """The tokenizers that the user runs, by their definitions."""
    found, reads_characters = dict[str, list[Tokenizer]](), _reads_characters(model)
    for member in model.members:
        if isinstance(tokenizer := member.tokenizer, Tokenizer) and not (reads_characters and can_be_traced(tokenizer)):
            found.setdefault(tokenizer.definition, []).append(tokenizer)
    return found


def _with_filler(graph: Graph, given: Traced, *, reads_bytes: bool) -> Array:
    """A matrix also gets one more column, since a batch of empty texts has none."""
    padded = given.derived(graph.Pad(given.value, [0] * len(given.shape) + [1] * len(given.shape)), given.shape)
    is_text = given.dtype == np.uint8 or (reads_bytes and given.value == "input_ids")
    if not (is_text or (reads_bytes and given.value == "attention_mask")):
        return padded
    is_filler = (arange(padded.length) == given.length)[:, None] & (np.cumsum(np.full_like(padded, 1, int), 1) == 1)
    return padded.astype(np.int64) + is_filler * (ord(FILLER_TEXT) if is_text else 1)


def _declared(name: str, array: Traced) -> onnx.ValueInfoProto:
    shape = ["batch", *(size or f"{name}_length" for size in array.shape[1:])]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def run_onnx(path: Path, rows: Rows) -> ExportOutput:
    """As docs/exports.md tells a user to."""
    session, record = (
        new_session((path / "model.onnx").read_bytes(), {}, None),
        json.loads((path / companions.LABELS).read_bytes()),
    )
    tokenizers = {
        name.removeprefix("tokenizer").removesuffix(".json"): companions.StockTokenizer(
            (path / name).read_text("utf-8")
        )
        for name in record["tokenizers"]
    }

    def run(batch: Rows) -> dict[str, np.ndarray]:
        given = dict(zip(_BYTES, map(_as_bytes, companions.texts_and_pairs(batch.texts)), strict=False))
        for suffix, tokenizer in tokenizers.items():
            given |= zip((name + suffix for name in _FROM_A_TOKENIZER), tokenizer(batch.texts), strict=True)
        for column in record["columns"]:
            values = companions.column_values(column, batch)
            given[column["input"]] = _as_bytes(values) if isinstance(values, list) else values
        results = session.run(None, {item.name: given[item.name] for item in session.get_inputs()})
        return dict(zip((item.name for item in session.get_outputs()), results, strict=True))

    return ExportOutput.of_batches(run, rows, _TEXTS_PER_BATCH, companions.targets_in(record))


def _as_bytes(strings: Sequence) -> np.ndarray:
    return np.array([string.encode() for string in strings]).view(np.uint8).reshape(len(strings), -1)
