"""Writes and reads a model folder, whole or not at all."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError

from textclf.errors import ModelFolderError
from textclf.model.model import Model
from textclf.model.parts import FILE_NAME, RESTORE, FileReader, FileWriter, UnknownPart
from textclf.model.storage.lock import FORMAT_NAME, MANIFEST, PRETRAINING_RECORD, is_textclf_folder
from textclf.model.storage.manifest import FORMAT_VERSION, Record, from_manifest, to_manifest
from textclf.model.storage.sharing import shareable
from textclf.model.storage.upgrade import upgraded
from textclf.support.atomic import PARTIAL_SUFFIX, write_atomic

# A copy, for people, of the recipe in the manifest of a model that `auto` chose.
RECIPE = "chosen-recipe.toml"


def write_model(folder: Path, model: Model) -> None:
    """Replace the folder's model in one step. The caller holds the folder's lock."""
    model, before, written = shareable(model), set(folder.iterdir()), set[Path]()

    def write(name: str, content: bytes) -> None:
        write_atomic(folder / name, content, permissions_of=folder / MANIFEST)
        written.add(folder / name)

    try:
        write(MANIFEST, manifest_bytes(to_manifest(model, FileWriter(write))))
    except OSError:
        _delete(written - before)
        raise
    _delete(path for path in before - written if FILE_NAME.fullmatch(path.name) or path.suffix == PARTIAL_SUFFIX)
    if recipe := model.training.get("recipe"):
        write_atomic(folder / RECIPE, recipe.encode(), permissions_of=folder / MANIFEST)
    else:
        _delete([folder / RECIPE])


def read_model(folder: Path) -> Model:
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


def to_files(model: Model) -> dict[str, bytes]:
    """The files of the model's folder, in memory, for a pickle."""
    files: dict[str, bytes] = {}
    files[MANIFEST] = manifest_bytes(to_manifest(shareable(model), FileWriter(files.__setitem__)))
    return files


def from_files(files: Mapping[str, bytes]) -> Model:
    origin = Path("the pickled model")
    return _assemble(origin, _parse_manifest(origin / MANIFEST, files[MANIFEST]), lambda path: files[path.name])


def checksum_of(model: Model) -> str:
    """That of the manifest that it was read from, or that saving it would write."""
    return model.checksum or json.loads(to_files(model)[MANIFEST])["checksum"]


def manifest_bytes(manifest: Record) -> bytes:
    text = json.dumps({**manifest, "checksum": _checksum(manifest)}, indent=1, ensure_ascii=False, allow_nan=False)
    return text.encode("utf-8", "backslashreplace")


def read_manifest(folder: Path) -> Record:
    """As it is stored. Every format has `checksum` and `training`."""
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


def require_known_version(path: Path, version: object) -> None:
    if not isinstance(version, int) or version < 1:
        raise ModelFolderError(f"{path} is damaged: it has no valid format version. {RESTORE}")
    if version > FORMAT_VERSION:
        raise ModelFolderError(
            f"{path} has format version {version}, from a newer textclf; this one reads up to {FORMAT_VERSION}. "
            "Upgrade textclf."
        )


def is_model_file(path: Path) -> bool:
    return path.name == MANIFEST or bool(FILE_NAME.fullmatch(path.name))


def _parse_manifest(path: Path, content: bytes) -> Record:
    try:
        manifest = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ModelFolderError(f"{path} is damaged: it is not valid JSON ({error}). {RESTORE}") from None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT_NAME:
        raise ModelFolderError(f"{path} was not written by textclf. Give the folder that textclf's training wrote.")
    require_known_version(path, manifest.get("format_version"))
    if manifest.get("checksum") != _checksum(manifest):
        raise ModelFolderError(f"{path} is damaged or was edited: its checksum does not match. {RESTORE}")
    return manifest


def _assemble(folder: Path, manifest: Record, read: Callable[[Path], bytes]) -> Model:
    try:
        files = FileReader(folder, read, manifest["files"])
        return from_manifest(upgraded(manifest, files), files)
    except ModelFolderError:
        raise
    except UnknownPart as error:
        raise ModelFolderError(
            f"{folder / MANIFEST} has {error}, which this textclf does not know, and so cannot apply. Upgrade textclf."
        ) from None
    except (AttributeError, LookupError, TypeError, ValueError, SafetensorError) as error:
        raise ModelFolderError(
            f"{folder / MANIFEST} does not describe a usable model ({error!r}). {RESTORE}"
        ) from error


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ModelFolderError(f"{path} cannot be read ({error.strerror}). {RESTORE}") from None


def _checksum(manifest: Mapping[str, object]) -> str:
    content = {key: value for key, value in manifest.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _delete(paths: Iterable[Path]) -> None:
    for path in paths:
        # Windows refuses while a reader has the file open. The next save takes it then.
        with suppress(OSError):
            path.unlink()
