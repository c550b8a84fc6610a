"""Writes and reads a model folder. docs/model-format.md describes it."""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.numpy
from safetensors import SafetensorError

from textclf.atomic import PARTIAL_SUFFIX, write_atomic
from textclf.errors import ModelFolderError
from textclf.runtime.abstention import Claims
from textclf.runtime.folder_claim import FORMAT_NAME, MANIFEST, PRETRAINING_RECORD, is_textclf_folder
from textclf.runtime.stored_model import Member, StoredModel
from textclf.runtime.tasks import Task
from textclf.settings import Settings
from textclf.text.cutting import Cutting
from textclf.text.familiarity import Familiarity
from textclf.text.ngrams import NgramHasher
from textclf.text.tokenizer import Tokenizer

FORMAT_VERSION = 1
# A copy, for people, of the recipe in the manifest of a model that `auto` chose.
RECIPE = "chosen-recipe.toml"

# A file is named for its content, so a new model never writes over a file of the old one.
_OWN_FILE = re.compile(r"(weights|tokenizer|graph|seen|words|claims)-[0-9a-f]{12}\.(safetensors|json|onnx)")
_RESTORE = "Restore the folder from a copy, or train again."
_PLAIN_FIELDS = ("bias", "validation", "training", "data", "probes", "versions")


def write_model(folder: Path, model: StoredModel) -> None:
    """Replace the folder's model in one step. The caller holds the folder's claim."""
    files: dict[str, str] = {}

    def store(kind: str, suffix: str, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()
        name = f"{kind}-{digest[:12]}.{suffix}"
        write_atomic(folder / name, content)
        files[name] = digest
        return name

    seen = {"training_keys": model.training_keys, "validation_keys": model.validation_keys}
    before = set(folder.iterdir())
    try:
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
                    "weights": store("weights", "safetensors", safetensors.numpy.save(member.weights)),
                }
                for member in model.members
            ],
            "seen": store("seen", "safetensors", safetensors.numpy.save(seen)),
            "words": model.familiarity and store("words", "json", json.dumps(vars(model.familiarity)).encode()),
            "claims": model.claims and store("claims", "safetensors", safetensors.numpy.save(vars(model.claims))),
            "files": files,
            "probe_texts": model.probe_texts,
            **{name: getattr(model, name) for name in _PLAIN_FIELDS},
        }
        manifest["checksum"] = _checksum(manifest)
        text = json.dumps(manifest, indent=1, ensure_ascii=False, allow_nan=False)
        write_atomic(folder / MANIFEST, text.encode("utf-8", "backslashreplace"))
    except OSError:
        _delete([folder / name for name in files if folder / name not in before])
        raise
    _delete([path for path in before if path.name not in files and _is_own_file(path)])
    if recipe := model.training.get("recipe"):
        write_atomic(folder / RECIPE, recipe.encode())
    else:
        _delete([folder / RECIPE])


def read_manifest(folder: Path) -> dict[str, Any]:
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
    try:
        manifest = json.loads(_read(path))
    except (ValueError, RecursionError) as error:
        raise ModelFolderError(f"{path} is damaged: it is not valid JSON ({error}). {_RESTORE}") from None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT_NAME:
        raise ModelFolderError(f"{path} was not written by textclf. Give the folder that textclf's training wrote.")
    require_known_version(path, manifest.get("format_version"))
    if manifest.get("checksum") != _checksum(manifest):
        raise ModelFolderError(f"{path} is damaged or was edited: its checksum does not match. {_RESTORE}")
    return manifest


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
            return _assemble(folder, manifest)
        except ModelFolderError:
            latest = read_manifest(folder)
            if latest["checksum"] == manifest["checksum"]:
                raise
            manifest = latest


def _assemble(folder: Path, manifest: dict[str, Any]) -> StoredModel:
    def content(name: str) -> bytes:
        if not _OWN_FILE.fullmatch(name):
            raise ModelFolderError(f"{folder / MANIFEST} names {name!r}, which is not a file of the folder. {_RESTORE}")
        stored = _read(folder / name)
        if hashlib.sha256(stored).hexdigest() != manifest["files"][name]:
            raise ModelFolderError(f"{folder / name} is damaged: its checksum does not match. {_RESTORE}")
        return stored

    def member(entry: dict[str, Any]) -> Member:
        settings = Settings(**entry["settings"])
        architecture = entry["architecture"]
        reading = content(entry["tokenizer"]).decode(), Cutting.of(settings), "paired" in architecture
        tokenizer: Tokenizer | NgramHasher = (
            NgramHasher.from_definition(*reading) if entry["kind"] == "linear" else Tokenizer(*reading, entry["pad_id"])
        )
        weights, graph = safetensors.numpy.load(content(entry["weights"])), entry["graph"] and content(entry["graph"])
        return Member(settings, tokenizer, weights, architecture, entry["share"], graph)

    try:
        seen = safetensors.numpy.load(content(manifest["seen"]))
        return StoredModel(
            settings=Settings(**manifest["settings"]),
            familiarity=manifest["words"] and Familiarity(**json.loads(content(manifest["words"]))),
            claims=manifest["claims"] and Claims(**safetensors.numpy.load(content(manifest["claims"]))),
            checksum=manifest["checksum"],
            task=Task.from_dict(manifest["task"]),
            members=[member(entry) for entry in manifest["members"]],
            training_keys=seen["training_keys"],
            validation_keys=seen["validation_keys"],
            probe_texts=[text if isinstance(text, str) else tuple(text) for text in manifest["probe_texts"]],
            **{name: manifest[name] for name in _PLAIN_FIELDS},
        )
    except ModelFolderError:
        raise
    except (KeyError, TypeError, ValueError, SafetensorError) as error:
        raise ModelFolderError(
            f"{folder / MANIFEST} does not describe a usable model ({error!r}). {_RESTORE}"
        ) from error


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ModelFolderError(f"{path} cannot be read ({error.strerror}). {_RESTORE}") from None


def _checksum(manifest: dict[str, Any]) -> str:
    content = {key: value for key, value in manifest.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _is_own_file(path: Path) -> bool:
    return bool(_OWN_FILE.fullmatch(path.name)) or path.suffix == PARTIAL_SUFFIX


def _delete(paths: list[Path]) -> None:
    for path in paths:
        # Windows refuses while a reader has the file open. The next save takes it then.
        with suppress(OSError):
            path.unlink()
