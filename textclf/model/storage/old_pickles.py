"""Opens the objects in released pickles whose classes are gone."""

import json
from typing import Any, Self

from textclf.model.parts import FileWriter
from textclf.model.storage.folder import manifest_bytes
from textclf.model.storage.lock import FORMAT_NAME, MANIFEST
from textclf.readers.corpus import TableRow, Text
from textclf.settings import MachineSettings
from textclf.text.tokenizer import Tokenizer


class Attributes:
    """Stands in for a class of that release. Unpickling gives it the attributes."""


class SingleLabelTask(Attributes):
    name = "single_label"


class MultiLabelTask(Attributes):
    name = "multi_label"


class TextInRow(TableRow):
    """In format 2, a text of a `Corpus` was a string or a pair that carried its feature columns."""

    def __new__(cls, text: Text) -> Self:
        row = super().__new__(cls)
        row.update({"text": text} if isinstance(text, str) else zip(("text", "pair"), text, strict=True))
        return row

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.update(state["features"])

    def __reduce__(self) -> tuple[object, ...]:
        return TableRow, (dict(self),), vars(self)


def upgrade_predictor(state: dict[str, Any]) -> dict[str, Any]:
    """The state of a pickled `Predictor` in today's form."""
    if "_stored" not in state:
        return state
    machine = {key: value for key, value in vars(state["_machine"]).items() if key in MachineSettings.model_fields}
    scorer = {"files": _files(state["_stored"]), "machine": machine, "builder": state["_builder"]}
    return {"classes_": state["classes_"], "_scorer": scorer}


def upgrade_classifier(state: dict[str, Any]) -> dict[str, Any]:
    """The state of a pickled `TextClassifier` in today's form."""
    if "_predictor" not in state:
        return state
    state = dict(state)
    scorer = state.pop("_predictor").__getstate__()["_scorer"]
    return {**state, "_scorer": scorer}


def _files(model: Any) -> dict[str, bytes]:
    """The folder that the first release would have written."""
    files: dict[str, bytes] = {}
    writer, seen = FileWriter(files.__setitem__), ("training_keys", "validation_keys")
    task = {key: getattr(model.task, key) for key in ("name", "classes", "dtype", "indicator", "thresholds")}
    manifest = {
        "format": FORMAT_NAME,
        "format_version": 1,
        "settings": vars(model.settings),
        "task": task,
        "members": [_member(member, writer) for member in model.members],
        "seen": writer.store_arrays("seen", {name: getattr(model, name) for name in seen}),
        "words": model.familiarity and writer.store("words", "json", json.dumps(vars(model.familiarity)).encode()),
        "claims": model.claims and writer.store_arrays("claims", vars(model.claims)),
        "files": writer.checksums,
    }
    plain = ("probe_texts", "bias", "validation", "training", "data", "probes", "versions")
    return files | {MANIFEST: manifest_bytes(manifest | {name: getattr(model, name) for name in plain})}


def _member(member: Any, writer: FileWriter) -> dict[str, object]:
    return {
        "share": member.share,
        "settings": vars(member.settings),
        "architecture": member.architecture,
        "kind": "network" if isinstance(member.tokenizer, Tokenizer) else "linear",
        "pad_id": getattr(member.tokenizer, "pad_id", None),
        "tokenizer": writer.store("tokenizer", "json", member.tokenizer.definition.encode()),
        "graph": member.graph and writer.store("graph", "onnx", member.graph),
        "weights": writer.store_arrays("weights", member.weights),
    }
