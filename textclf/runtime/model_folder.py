"""Writes and reads a model folder. docs/model-format.md describes it."""

import hashlib
import json
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from textclf.atomic import PARTIAL_SUFFIX, write_atomic
from textclf.errors import ModelFolderError
from textclf.runtime.abstention import PrecisionCurve
from textclf.runtime.cascade import Cascade
from textclf.runtime.column_model import ColumnModel
from textclf.runtime.decision_rule import Targets
from textclf.runtime.folder_lock import FORMAT_NAME, MANIFEST, PRETRAINING_RECORD, is_textclf_folder
from textclf.runtime.prototypes import Prototypes
from textclf.runtime.recalibration import Recalibration
from textclf.runtime.records import EvaluationRecord, TrainingRecord
from textclf.runtime.stored_model import Member, StoredModel, shared_weights
from textclf.runtime.task_kinds import task_from_dict
from textclf.settings import Settings
from textclf.text.ngrams import NgramHasher
from textclf.text.novelty import NoveltyDetector
from textclf.text.tokenizer import Tokenizer
from textclf.text.truncation import Truncation

FORMAT_VERSION = 2
# A copy, for people, of the recipe in the manifest of a model that `auto` chose.
RECIPE = "chosen-recipe.toml"

# A file is named for its content, so a new model never writes over a file of the old one.
_OWN_FILE = re.compile(
    r"(weights|tokenizer|graph|seen|words|claims|prototypes|columns)-[0-9a-f]{12}\.(safetensors|json|onnx)"
)
# What a weight's name and shape take in a file's header or in the manifest.
_BYTES_PER_ENTRY = 160
_RESTORE = "Restore the folder from a copy, or train again."
_PLAIN_FIELDS = ("bias", "validation", "training", "data", "probes", "versions")


class Manifest(TypedDict):
    """The keys of the manifest that are read without opening the model."""

    checksum: str
    settings: dict[str, object]
    training: TrainingRecord
    validation: EvaluationRecord | None
    task: dict[str, object]
    targets: NotRequired[dict[str, Any]]


def write_model(folder: Path, model: StoredModel) -> None:
    """Replace the folder's model in one step. The caller holds the folder's lock."""
    before, written = set(folder.iterdir()), set[Path]()

    def write(name: str, content: bytes) -> None:
        write_atomic(folder / name, content)
        written.add(folder / name)

    try:
        _serialize(model, write)
    except OSError:
        _delete(written - before)
        raise
    _delete(path for path in before - written if _is_own_file(path))
    if recipe := model.training.get("recipe"):
        write_atomic(folder / RECIPE, recipe.encode())
    else:
        _delete([folder / RECIPE])


def to_files(model: StoredModel) -> dict[str, bytes]:
    """The files of the model's folder, in memory, for a pickle."""
    files: dict[str, bytes] = {}
    _serialize(model, files.__setitem__)
    return files


def checksum_of(model: StoredModel) -> str:
    """That of the manifest that it was read from, or that saving it would write."""
    return model.checksum or json.loads(to_files(model)[MANIFEST])["checksum"]


def from_files(files: Mapping[str, bytes]) -> StoredModel:
    """The inverse of `to_files`."""
    origin = Path("the pickled model")
    return _assemble(origin, _parse_manifest(origin / MANIFEST, files[MANIFEST]), lambda path: files[path.name])


def _serialize(model: StoredModel, write: Callable[[str, bytes], None]) -> None:
    """Call `write` with the name and content of each file. The manifest comes last."""
    files: dict[str, str] = {}

    def store(kind: str, suffix: str, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()
        name = f"{kind}-{digest[:12]}.{suffix}"
        write(name, content)
        files[name] = digest
        return name

    shared = shared_weights(model.members)
    seen = {"training_keys": model.training_keys, "validation_keys": model.validation_keys}
    novelty, curve, columns = model.novelty_detector, model.precision_curve, model.column_model
    curve_arrays = {name: array for name, array in vars(curve).items() if array is not None} if curve else {}
    manifest = {
        "format": FORMAT_NAME,
        "format_version": FORMAT_VERSION,
        "settings": model.settings.model_dump(),
        "task": model.task.to_dict(),
        "members": [
            {
                "share": member.share,
                "settings": member.settings.model_dump(),
                "architecture": member.architecture,
                "kind": "network" if member.is_network else "linear",
                "pad_id": getattr(member.tokenizer, "pad_id", None),
                "tokenizer": store("tokenizer", "json", member.tokenizer.definition.encode()),
                "graph": member.graph and store("graph", "onnx", member.graph),
                "weights": store("weights", "safetensors", safetensors.numpy.save(_without(member.weights, borrowed))),
                "shared_weights": borrowed,
                "prototypes": member.prototypes
                and store("prototypes", "safetensors", safetensors.numpy.save(member.prototypes.arrays())),
            }
            for member, borrowed in zip(model.members, shared, strict=True)
        ],
        "cascade": model.cascade and vars(model.cascade),
        "columns": columns
        and {
            "model": store("columns", "json", json.dumps(columns.to_dict()).encode()),
            "table": store("columns", "safetensors", safetensors.numpy.save({"table": columns.table})),
        },
        "recalibration": model.recalibration and model.recalibration.to_dict(),
        "targets": vars(model.targets),
        "seen": store("seen", "safetensors", safetensors.numpy.save(seen)),
        "words": novelty and store("words", "json", json.dumps(vars(novelty)).encode()),
        "claims": curve and store("claims", "safetensors", safetensors.numpy.save(curve_arrays)),
        "files": files,
        "probe_texts": model.probe_texts,
        **{name: getattr(model, name) for name in _PLAIN_FIELDS},
    }
    manifest["checksum"] = _checksum(manifest)
    text = json.dumps(manifest, indent=1, ensure_ascii=False, allow_nan=False)
    write(MANIFEST, text.encode("utf-8", "backslashreplace"))


def member_bytes(members: Sequence[Member]) -> int:
    """About the size of these members' files, and not less. What several have in common is stored once."""
    files = {content for member in members for content in (member.graph or b"", member.tokenizer.definition.encode())}
    arrays = [
        array
        for member, borrowed in zip(members, shared_weights(members), strict=True)
        for array in _without(member.weights, borrowed).values()
    ]
    arrays += [array for member in members if member.prototypes for array in member.prototypes.arrays().values()]
    entries = sum(len(member.weights) for member in members)
    return sum(map(len, files)) + sum(array.nbytes for array in arrays) + _BYTES_PER_ENTRY * entries


def _without(weights: dict[str, np.ndarray], names: Container[str]) -> dict[str, np.ndarray]:
    return {name: array for name, array in weights.items() if name not in names}


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not folder.is_dir():
        what = "is a file, and a model is a folder" if folder.exists() else "does not exist"
        raise ModelFolderError(f"{folder} {what}. Give the folder that training wrote.")
    if not path.exists():
        if (folder / PRETRAINING_RECORD).exists():
            raise ModelFolderError(
                f"{folder} is a pre-trained encoder, not yet a classifier. Give it to train --model ernie --pretrained."
            )
        if is_textclf_folder(folder):
            raise ModelFolderError(f"{folder} has no {MANIFEST}: its run has not finished. Go on with train --resume.")
        raise ModelFolderError(
            f"{folder} is not a textclf model: it has no {MANIFEST}. Give the folder that training wrote."
        )
    return _parse_manifest(path, _read(path))


def _parse_manifest(path: Path, content: bytes) -> Manifest:
    try:
        manifest = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ModelFolderError(f"{path} is damaged: it is not valid JSON ({error}). {_RESTORE}") from None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT_NAME:
        raise ModelFolderError(f"{path} was not written by textclf. Give the folder that textclf's training wrote.")
    require_known_version(path, manifest.get("format_version"))
    if manifest.get("checksum") != _checksum(manifest):
        raise ModelFolderError(f"{path} is damaged or was edited: its checksum does not match. {_RESTORE}")
    return cast(Manifest, manifest)


def require_known_version(path: Path, version: object) -> None:
    if not isinstance(version, int) or version < 1:
        raise ModelFolderError(f"{path} is damaged: it has no valid format version. {_RESTORE}")
    if version > FORMAT_VERSION:
        raise ModelFolderError(
            f"{path} has format version {version}, from a newer textclf; this one reads up to {FORMAT_VERSION}. "
            "Upgrade textclf."
        )


def read_model(folder: Path) -> StoredModel:
    """The folder's model, whole, even if another process is replacing it. No stored code is run."""
    manifest = read_manifest(folder)
    while True:
        try:
            return _assemble(folder, manifest, _read)
        except ModelFolderError:
            latest = read_manifest(folder)
            if latest["checksum"] == manifest["checksum"]:
                raise
            manifest = latest


def _assemble(folder: Path, manifest: Mapping[str, Any], read: Callable[[Path], bytes]) -> StoredModel:
    def content(name: str) -> bytes:
        if not _OWN_FILE.fullmatch(name):
            raise ModelFolderError(f"{folder / MANIFEST} names {name!r}, which is not a file of the folder. {_RESTORE}")
        stored = read(folder / name)
        if hashlib.sha256(stored).hexdigest() != manifest["files"][name]:
            raise ModelFolderError(f"{folder / name} is damaged: its checksum does not match. {_RESTORE}")
        return stored

    def member(entry: dict[str, Any]) -> Member:
        settings, architecture = Settings.from_stored(entry["settings"]), entry["architecture"]
        definition, truncation = content(entry["tokenizer"]).decode(), Truncation.of(settings)
        tokenizer: Tokenizer | NgramHasher
        if entry["kind"] == "linear":
            tokenizer = NgramHasher.from_definition(definition, truncation, paired="paired" in architecture)
        else:
            padded_length = architecture.get("padded_length", 1)
            tokenizer = Tokenizer(definition, truncation, "paired" in architecture, entry["pad_id"], padded_length)
        weights, graph = safetensors.numpy.load(content(entry["weights"])), entry["graph"] and content(entry["graph"])
        weights |= {name: members[at].weights[key] for name, (at, key) in entry.get("shared_weights", {}).items()}
        prototypes = Prototypes(**safetensors.numpy.load(content(name))) if (name := entry.get("prototypes")) else None
        return Member(settings, tokenizer, weights, architecture, entry["share"], graph, prototypes)

    def column_model(names: dict[str, str]) -> ColumnModel:
        table = safetensors.numpy.load(content(names["table"]))["table"]
        return ColumnModel.from_dict(json.loads(content(names["model"])), table)

    members: list[Member] = []
    try:
        members.extend(map(member, manifest["members"]))
        seen = safetensors.numpy.load(content(manifest["seen"]))
        return StoredModel(
            settings=Settings.from_stored(manifest["settings"]),
            novelty_detector=manifest["words"] and NoveltyDetector(**json.loads(content(manifest["words"]))),
            precision_curve=manifest["claims"]
            and PrecisionCurve(**safetensors.numpy.load(content(manifest["claims"]))),
            checksum=manifest["checksum"],
            task=task_from_dict(manifest["task"]),
            members=members,
            cascade=Cascade(**manifest["cascade"]) if manifest.get("cascade") else None,
            column_model=column_model(manifest["columns"]) if manifest.get("columns") else None,
            recalibration=Recalibration.from_dict(added) if (added := manifest.get("recalibration")) else None,
            targets=Targets(**manifest.get("targets", {})),
            training_keys=seen["training_keys"],
            validation_keys=seen["validation_keys"],
            probe_texts=[text if isinstance(text, str) else tuple(text) for text in manifest["probe_texts"]],
            **{name: manifest[name] for name in _PLAIN_FIELDS},
        )
    except ModelFolderError:
        raise
    except (LookupError, TypeError, ValueError, SafetensorError) as error:
        raise ModelFolderError(
            f"{folder / MANIFEST} does not describe a usable model ({error!r}). {_RESTORE}"
        ) from error


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ModelFolderError(f"{path} cannot be read ({error.strerror}). {_RESTORE}") from None


def _checksum(manifest: Mapping[str, object]) -> str:
    content = {key: value for key, value in manifest.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def is_model_file(path: Path) -> bool:
    return path.name == MANIFEST or bool(_OWN_FILE.fullmatch(path.name))


def _is_own_file(path: Path) -> bool:
    return bool(_OWN_FILE.fullmatch(path.name)) or path.suffix == PARTIAL_SUFFIX


def _delete(paths: Iterable[Path]) -> None:
    for path in paths:
        # Windows refuses while a reader has the file open. The next save takes it then.
        with suppress(OSError):
            path.unlink()
