"""Decides what a run does with its output folder: start, resume, or nothing."""

import json
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from textclf.errors import ModelFolderError
from textclf.model.model import Model
from textclf.model.records import Fingerprint, TrainingRecord
from textclf.model.storage.folder import read_manifest, read_model
from textclf.model.storage.lock import MANIFEST, PRETRAINING_RECORD
from textclf.support.path_aliases import with_aliases
from textclf.training.loop.checkpoint import checkpoint_path, read_header, remove_checkpoint
from textclf.training.runs.record import read_run


@dataclass(frozen=True)
class Action:
    kind: Literal["start", "resume", "nothing"]
    run_id: str


def decide_action(folder: Path, fingerprint: Fingerprint, *, overwrite: bool, resume: bool) -> Action:
    """The caller holds the folder's lock. A model that is there stays until the new one is whole."""
    if resume:
        try:
            return _resumed(folder, fingerprint)
        except ModelFolderError:
            if not overwrite:
                raise
    elif not overwrite and (_has_result(folder) or checkpoint_path(folder).exists()):
        what = "an unfinished run" if checkpoint_path(folder).exists() else "a model"
        raise ModelFolderError(
            f"{folder} already holds {what}. Add --overwrite to replace it, add --resume to go on with it, "
            "or choose another --out."
        )
    return Action("start", uuid.uuid4().hex)


def require_command(folder: Path, command: str) -> None:
    """A classifier and a pre-trained encoder never share a folder."""
    run = read_run(folder)
    for other, name in (("train", MANIFEST), ("pretrain", PRETRAINING_RECORD)):
        if other != command and ((folder / name).exists() or (run and run.get("command") == other)):
            raise ModelFolderError(f"{folder} was written by textclf {other}, not {command}. Choose another --out.")


def require_only_the_sample(folder: Path) -> None:
    """A run on the sample may be one whose DATA went missing, as an unset variable does in a shell."""
    run = read_run(folder)
    ran_on_sample = bool(run and not run["request"]["data"] and "label_descriptions" not in run["request"]["options"])
    try:
        model = read_model(folder)
        calibration = model.heads[0].calibration
        is_expendable = model.data.get("sample") and not (calibration and calibration.command == "calibrate")
    except ModelFolderError:
        is_expendable = ran_on_sample or not _has_result(folder)
    if not is_expendable or (checkpoint_path(folder).exists() and not ran_on_sample):
        raise ModelFolderError(
            f"No DATA was given, and the bundled sample does not replace what {folder} learned from other data. "
            "Name the data, or choose another --out."
        )


def require_finished_to_replace(folder: Path, model: Model) -> None:
    if not model.training["complete"] and holds_finished_model_of_another_run(folder, ""):
        raise ModelFolderError(
            f"{folder} holds a finished model, and this one is of a run that did not finish. Choose another folder."
        )


def read_training_record(folder: Path) -> TrainingRecord:
    """How the run went whose model or pre-trained encoder is in the folder."""
    path = folder / PRETRAINING_RECORD
    if not path.exists():
        return read_manifest(folder)["training"]
    try:
        return json.loads(path.read_bytes())["training"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelFolderError(f"{path} is damaged ({error}). Start again with --overwrite.") from None


def _has_result(folder: Path) -> bool:
    return (folder / MANIFEST).exists() or (folder / PRETRAINING_RECORD).exists()


def holds_finished_model_of_another_run(folder: Path, run_id: str) -> bool:
    """An unfinished model must not replace such a one."""
    try:
        training = read_manifest(folder)["training"]
    except ModelFolderError:
        return False
    return bool(training["complete"] and training.get("run_id") != run_id)


def is_unfinished(folder: Path) -> bool:
    run = read_run(folder)
    if run is None:
        return False
    try:
        training = read_training_record(folder)
    except ModelFolderError:
        return True
    return not training["complete"] or (training.get("run_id") != run["run_id"] and run["status"] != "complete")


def _resumed(folder: Path, fingerprint: Fingerprint) -> Action:
    header = read_header(folder)
    saved = read_training_record(folder) if _has_result(folder) else None
    # A kill can fall between saving the model and removing the checkpoint.
    if header and not (saved and saved["complete"] and saved.get("run_id") == header["run_id"]):
        _require_same(folder, header["identity"], fingerprint)
        return Action("resume", header["run_id"])
    run = read_run(folder)
    # A run that was to replace the model may have died before its first checkpoint.
    if saved and not (run and is_unfinished(folder) and run["identity"] == fingerprint):
        _require_same(folder, saved.get("identity"), fingerprint)
        if saved["complete"]:
            remove_checkpoint(folder)
            return Action("nothing", saved["run_id"])
    return Action("start", uuid.uuid4().hex)


def _require_same(folder: Path, then: Fingerprint | None, now: Fingerprint) -> None:
    remedy = "add --overwrite in place of --resume to start again, or choose another --out"
    if then is None:
        raise ModelFolderError(f"{folder} holds a model saved from Python, not a run to resume. You can {remedy}.")
    differences = [
        f"{key} was {value!r} and is now {now['settings'][key]!r}"
        for key, value in with_aliases(then["settings"]).items()
        if now["settings"].get(key, value) != value
    ]
    changed = [part for part, digest in then["data"].items() if now["data"].get(part, digest) != digest]
    if {"checkpoint", "token table"} & set(changed) and not differences:
        differences.append("the pretrained checkpoint has changed")
    if "parent" in changed:
        differences.append("the model that it goes on from has changed")
    # The split and the weights follow from the rest, so they are named only if nothing else explains them.
    if causes := [part for part in changed if part in ("texts", "labels", "word lists", "unlabelled texts")] or (
        [] if differences else changed
    ):
        differences.append(f"the data has other {' and '.join(causes)}")
    if differences:
        raise ModelFolderError(
            f"{folder} cannot be resumed, because {'; '.join(differences)}. Give the same data and settings, {remedy}."
        )
