"""Writes an export beside its place, reloads it, compares it with the model, and only then moves it there."""

import json
import logging
import os
import random
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from textclf.atomic import PARTIAL_SUFFIX, write_error
from textclf.errors import InputError, TextclfError
from textclf.evaluation.metrics import right_rows
from textclf.readers import Text
from textclf.recipe import suggestion
from textclf.runtime.folder_claim import claim
from textclf.runtime.model_folder import read_model, write_model
from textclf.runtime.predictor import Predictor
from textclf.runtime.stored_model import StoredModel
from textclf.settings import OWN_BUILDER, MachineSettings
from textclf.text.probes import as_probes

FORMATS = ("onnx", "savedmodel", "keras", "int8")
RECORD = "export.json"

_TOLERANCE = 1e-3
_TIED_SHARE = 0.05
_MADE_UP_TEXTS = 48
_TEXTS_ALONE = 32
# Rounding moves a few scores across a decision. A model that changes more labels than this is not the same model.
_LEAST_INT8_AGREEMENT = 0.8


@dataclass(frozen=True)
class Comparison:
    """How the reloaded export differs from the model."""

    texts: int
    same_labels: float
    largest_gap: float
    mean_gap: float
    megabytes: float
    # For int8: the largest change in a score between predicting a text alone and in a batch.
    batch_gap: float | None = None


def export(
    folder: Path, form: str, out: Path, texts: Sequence[Text] | None = None, overwrite: bool = False
) -> Comparison:
    """`texts` are those to compare on. By default they are made up from the model's words."""
    stored = read_model(folder)
    _check_request(stored, folder, form, out, overwrite)
    texts = list(texts or _made_up(stored))
    if form in ("onnx", "keras") and stored.members[0].is_network and stored.members[0].tokenizer.paired:
        texts = _uncut(stored, texts)
    write, run = _format(form)
    # Exports that take token ids never see the words, so the model is compared without its doubt about new ones.
    reference = replace(stored, familiarity=None, probes=[]) if form in ("onnx", "keras") else stored
    predictor = Predictor._from_stored(reference, MachineSettings())
    wanted = predictor.predict_proba(texts)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", out.parent) as scratch:
            staged = Path(scratch) / out.name
            write(predictor, staged)
            comparison = _compared(stored, form, wanted, run(staged, texts), staged)
            if form == "int8":
                alone, together = Predictor(staged), run(staged, texts[:_TEXTS_ALONE])
                each = np.concatenate([alone.predict_proba([text]) for text in texts[:_TEXTS_ALONE]])
                comparison = replace(comparison, batch_gap=float(np.abs(each - together).max()))
            if staged.is_dir():
                record = {
                    "format": form,
                    "model_checksum": stored.checksum,
                    **vars(comparison),
                    "files": _files(staged),
                }
                (staged / RECORD).write_text(json.dumps(record, indent=1))
            _move(staged, out, Path(scratch) / f"{out.name}.old")
    except OSError as error:
        raise write_error(out, error) from error
    return comparison


def _format(form: str) -> tuple[Callable[[Predictor, Path], None], Callable[[Path, Sequence[Text]], np.ndarray]]:
    if form == "savedmodel":
        from textclf.export.saved_model import run_saved_model, write_saved_model

        return write_saved_model, run_saved_model
    if form == "int8":
        return _write_int8, lambda path, texts: Predictor(path).predict_proba(texts)
    from textclf.export import token_formats

    return getattr(token_formats, f"write_{form}"), getattr(token_formats, f"run_{form}")


def _write_int8(predictor: Predictor, path: Path) -> None:
    from textclf.export.int8 import quantized

    stored = predictor._stored
    if any(member.is_network and not member.graph for member in stored.members):
        raise InputError("int8 needs the network's ONNX form, and textclf cannot convert one of this model's layers.")
    small = replace(stored, members=[quantized(member) for member in stored.members], probes=[])
    probes = Predictor._from_stored(small, MachineSettings()).predict_proba(stored.probe_texts)
    with claim(path):
        write_model(path, replace(small, probes=probes.tolist()))


def _check_request(stored: StoredModel, folder: Path, form: str, out: Path, overwrite: bool) -> None:
    if form not in FORMATS:
        raise InputError(f"There is no format {form!r}. {suggestion(form, FORMATS)}")
    if (form == "keras") != (out.suffix == ".keras"):
        what = "must end in .keras" if form == "keras" else f"names a .keras file, but {form} is a folder"
        raise InputError(f"--out {out} {what}. Choose another name.")
    if folder.resolve().is_relative_to(out.resolve()):
        raise InputError(f"--out {out} holds the model itself, which would be lost. Choose another place.")
    if stored.is_int8 and form != "onnx":
        raise InputError("This model is int8 already. Export the original instead.")
    if form in ("savedmodel", "keras") and stored.settings.builder == OWN_BUILDER:
        raise InputError(
            "This network came from your own builder, which a model folder does not hold. Save "
            "textclf.load(folder, builder=...).keras_model_ yourself."
        )
    if not os.path.lexists(out) or (out.is_dir() and not any(out.iterdir())):
        return
    if not (out.is_file() if form == "keras" else _holds_only_an_export(out)):
        raise InputError(f"{out} exists, and is no export of textclf's, or has other files too. Choose another --out.")
    if not overwrite:
        raise InputError(f"{out} exists. Add --overwrite to replace it, or choose another --out.")


def _files(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _holds_only_an_export(folder: Path) -> bool:
    try:
        record = json.loads((folder / RECORD).read_bytes())
        return record["format"] in FORMATS and set(_files(folder)) <= {RECORD, *record["files"]}
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _made_up(stored: StoredModel) -> list[Text]:
    """Runs of the model's commonest words, with a long text and an empty one."""
    words = list(stored.familiarity.weights)[:2000] if stored.familiarity else []
    draw = random.Random(0)
    texts = [" ".join(draw.choices(words, k=draw.randint(1, 20))) for _ in range(_MADE_UP_TEXTS if words else 0)]
    paired = stored.members[0].tokenizer.paired
    return [*stored.probe_texts, *as_probes(texts if paired else [*texts, " ".join(texts * 2), ""], paired)]


def _uncut(stored: StoredModel, pairs: list[Text]) -> list[Text]:
    """A tokenizer file cannot describe how textclf shortens a pair, so the comparison is of those that fit."""
    tokenizer = stored.members[0].tokenizer
    kept = [pair for pair in pairs if not tokenizer.encode([pair]).cut_rows]
    if len(kept) < len(pairs):
        logging.getLogger("textclf").info(
            "%s of the %s pairs are over max_length. The export cuts those in another way, so they are not compared.",
            f"{len(pairs) - len(kept):,}",
            f"{len(pairs):,}",
        )
    return kept or [("a", "a")]


def _compared(stored: StoredModel, form: str, wanted: np.ndarray, found: np.ndarray, path: Path) -> Comparison:
    gaps: Any = np.abs(wanted - found).max(axis=1)
    same = float(right_rows(stored.task.decide(wanted), stored.task.decide(found)).mean())
    files = [item for item in (path, *path.rglob("*")) if item.is_file()]
    size = sum(item.stat().st_size for item in files) / 1e6
    if form == "int8":
        matches = same >= _LEAST_INT8_AGREEMENT and np.isfinite(gaps).all()
    elif form == "savedmodel" and any(not getattr(m.tokenizer, "marks_continuations", True) for m in stored.members):
        # Where two ways to split a text are equally likely, as in "....", SentencePiece may take the other one.
        matches = np.quantile(gaps, 1 - _TIED_SHARE) <= _TOLERANCE
    else:
        matches = gaps.max() <= _TOLERANCE
    if not matches:
        raise TextclfError(
            f"The {form} export does not match the model: a score of text {gaps.argmax() + 1} differs by "
            f"{gaps.max():.3g}, and {same:.1%} of the labels agree. "
            "Nothing was written. Use another format, or textclf.Predictor."
        )
    return Comparison(len(gaps), same, float(gaps.max()), float(gaps.mean()), round(size, 2))


def _move(staged: Path, out: Path, aside: Path) -> None:
    if not out.is_dir():
        staged.replace(out)
        return
    # No system can rename one folder over another that has files.
    out.rename(aside)
    try:
        staged.rename(out)
    except BaseException:
        aside.rename(out)
        raise
    shutil.rmtree(aside, ignore_errors=True)
