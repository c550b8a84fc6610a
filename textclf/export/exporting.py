"""Writes an export beside its place, reloads it, compares it with the model, and only then moves it there."""

import json
import logging
import os
import random
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from textclf.data.examples import Examples
from textclf.data.rows import Rows
from textclf.errors import InputError, TextclfError
from textclf.export.formats import FORMATS, RECORD, ExportFormat, ExportOutput
from textclf.export.int8_folder import in_int8
from textclf.export.whole_model.answering import require_traceable
from textclf.model.model import Model
from textclf.model.scorer import Scorer
from textclf.model.stages.columns import Columns
from textclf.model.stages.novelty import Novelty
from textclf.model.storage.folder import read_model
from textclf.model.storage.sharing import shareable
from textclf.readers import Text
from textclf.recipe import suggestion
from textclf.settings import OWN_BUILDER
from textclf.support.atomic import copy_permissions, move_into_place, partial_beside, write_error
from textclf.support.installs import SLIM_ADVICE
from textclf.text.probes import as_probes
from textclf.version import OPSET

_TOLERANCE = 1e-3
_TIED_SHARE = 0.05
# In 8 bits, the padding of a batch can tip a rounding.
_INT8_TOLERANCE = 0.05
_SYNTHETIC_TEXTS, _MOST_TEXTS = 48, 20_000
_TEXTS_ALONE = 32
# Rounding moves a few scores across a decision. A model that changes more labels than this is not the same model.
_LEAST_AGREEMENT = 0.8


@dataclass(frozen=True)
class Comparison:
    """How the reloaded export differs from the model."""

    texts: int
    # The share of them that get the labels that `predict` gives.
    same_labels: float
    largest_gap: float
    mean_gap: float
    megabytes: float
    # For int8: the largest change in a score between predicting a text alone and in a batch.
    batch_gap: float | None = None
    # The texts whose scores the model lowers, and this form cannot. The gaps are to the scores without that.
    left_out: list[str] = field(default_factory=list)


def export(
    folder: Path, format_name: str, out: Path, check: Examples | None = None, overwrite: bool = False
) -> Comparison:
    """`check` has the rows to compare on. By default they are made up from the model's words."""
    stored = shareable(read_model(folder))
    if format_name not in FORMATS:
        raise InputError(f"There is no format {format_name!r}. {suggestion(format_name, FORMATS)}")
    form, original = FORMATS[format_name], Scorer(stored)
    _check_request(stored, folder, form, out, overwrite)
    rows = check.rows.take(slice(_MOST_TEXTS)) if check else _synthetic_rows(stored)
    if form.is_model_folder:
        scorer, left_out = in_int8(original, rows, check if check and check.about.labels else None), list[str]()
    else:
        require_traceable(stored.heads)
        scorer = original.with_model(form.held(stored))
        left_out = _left_out(stored, scorer.model)
    if form.cuts_pairs_otherwise and stored.takes_pairs:
        rows = _untruncated_pairs(stored, rows)
    answers = ExportOutput.of_answers(original.answers(rows))
    wanted = answers.probabilities
    if stored.is_int8 and form.rebuilds_network:
        # Outside ONNX Runtime, int8 weights are multiplied out and the activations are not rounded.
        wanted = scorer.in_keras().predict_proba(rows)
    elif left_out:
        wanted = scorer.predict_proba(rows)
    scratch = partial_beside(out)
    try:
        scratch.mkdir(0o700, parents=True)
        staged = scratch / out.name
        form.write(scorer, staged)
        comparison = replace(_compare(stored, form, staged, rows, answers, wanted), left_out=left_out)
        if staged.is_dir():
            record = {"format": form.name, "model_checksum": stored.checksum, **vars(comparison)}
            record |= {"opset": OPSET} if form.name == "onnx" else {}
            (staged / RECORD).write_text(json.dumps({**record, "files": _files(staged)}, indent=1))
            # The files of a model folder have other names each time.
            for file in filter(Path.is_file, staged.iterdir()):
                copy_permissions(out / RECORD, file)
        move_into_place(staged, out)
    except OSError as error:
        raise write_error(out, error) from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return comparison


def _check_request(stored: Model, folder: Path, form: ExportFormat, out: Path, overwrite: bool) -> None:
    if form.suffix and out.suffix != form.suffix:
        raise InputError(f"--out {out} must end in {form.suffix}. Choose another name.")
    if not form.suffix and out.suffix in (other.suffix for other in FORMATS.values()):
        raise InputError(f"--out {out} names a {out.suffix} file, but {form.name} is a folder. Choose another name.")
    if folder.resolve().is_relative_to(out.resolve()):
        raise InputError(f"--out {out} holds the model itself, which would be lost. Choose another place.")
    if form.name == "savedmodel" and set(out.as_posix()) & set("[\\"):
        raise InputError(
            f"--out {out}: TensorFlow takes square brackets or a backslash in a path for a pattern, and could not "
            "load the model from there. Choose a path without them."
        )
    if stored.is_int8 and not (form.accepts_int8 or stored.settings.network.get("int8")):
        raise InputError("This model is int8 already. Export the original instead, or this one --to onnx.")
    if form.rebuilds_network and stored.settings.builder == OWN_BUILDER:
        raise InputError(
            "This network came from your own builder, which a model folder does not hold. Save "
            "textclf.load(folder, builder=...).keras_model_ yourself."
        )
    if form.rebuilds_network and any(member.is_network and not member.runs_in_keras for member in stored.members):
        raise InputError(
            "This model's encoder is its publisher's ONNX graph, which has no Keras form. Export it --to onnx or int8."
        )
    if not os.path.lexists(out) or (out.is_dir() and not any(out.iterdir())):
        return
    if not (out.is_file() if form.suffix else _holds_only_an_export(out)):
        raise InputError(f"{out} exists, and is no export of textclf's, or has other files too. Choose another --out.")
    if not overwrite:
        raise InputError(f"{out} exists. Add --overwrite to replace it, or choose another --out.")
    if not stored.training["complete"]:
        raise InputError(
            f"{folder} comes from a run that did not finish, so it replaces no export. Choose another --out."
        )


def _files(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _holds_only_an_export(folder: Path) -> bool:
    try:
        record = json.loads((folder / RECORD).read_bytes())
        return record["format"] in FORMATS and set(_files(folder)) <= {RECORD, *record["files"]}
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _left_out(whole: Model, held: Model) -> list[str]:
    def doubted(model: Model) -> list[str]:
        new = ["texts that are full of new or misspelt words"] * bool(model.heads[0].stage(Novelty))
        return new + ["texts that are far from the training texts"] * any(item.prototypes for item in model.members)

    return [texts for texts in doubted(whole) if texts not in doubted(held)]


def _synthetic_rows(stored: Model) -> Rows:
    """In any feature columns, they have values that the model knows, or none."""
    texts, draw = _synthetic_texts(stored), random.Random(0)
    known = {
        column.name: [point for point in column.points if column.is_number or isinstance(point, str)]
        for head in stored.heads
        if (stage := head.stage(Columns))
        for column in stage.columns
    }
    names = stored.synthetic_rows(texts).columns
    return Rows(texts, {name: draw.choices([None, *known.get(name, ())], k=len(texts)) for name in names})


def _synthetic_texts(stored: Model) -> list[Text]:
    """Runs of the model's commonest words, with a long text and an empty one."""
    words = list(detector.weights)[:2000] if (detector := stored.heads[0].novelty_detector) else []
    draw = random.Random(0)
    texts = [" ".join(draw.choices(words, k=draw.randint(1, 20))) for _ in range(_SYNTHETIC_TEXTS if words else 0)]
    paired = stored.takes_pairs
    return [*stored.probes.texts, *as_probes(texts if paired else [*texts, " ".join(texts * 2), ""], paired)]


def _untruncated_pairs(stored: Model, pairs: Rows) -> Rows:
    """A tokenizer file cannot describe how textclf shortens a pair, so the comparison is of those that fit."""
    tokenizer = stored.members[0].tokenizer
    kept = np.flatnonzero([not tokenizer.encode([pair]).truncated_rows for pair in pairs.texts])
    if len(kept) < len(pairs):
        logging.getLogger("textclf").info(
            "%s of the %s pairs are over max_length. The export truncates them differently, so they are skipped.",
            f"{len(pairs) - len(kept):,}",
            f"{len(pairs):,}",
        )
    return pairs.take(kept) if len(kept) else replace(pairs.take(slice(1)), texts=[("a", "a")])


def _compare(
    stored: Model, form: ExportFormat, path: Path, rows: Rows, answers: ExportOutput, wanted: np.ndarray
) -> Comparison:
    """Run the export at `path`, and refuse it unless it gives the model's `answers` and the `wanted` probabilities."""
    found = form.run(path, rows)
    gaps = np.abs(wanted - found.probabilities).max(axis=1)
    same = float((found.labels == answers.labels).all(axis=1).mean())
    uses_sentencepiece = any(not getattr(member.tokenizer, "marks_continuations", True) for member in stored.members)
    if form.is_model_folder:
        matches = np.isfinite(gaps).all()
    elif stored.is_int8 and not form.rebuilds_network:
        matches = np.quantile(gaps, 1 - _TIED_SHARE) <= _INT8_TOLERANCE
    elif form.has_own_tokenizer and uses_sentencepiece:
        # Where two ways to split a text are equally likely, as in "....", SentencePiece may take the other one.
        matches = np.quantile(gaps, 1 - _TIED_SHARE) <= _TOLERANCE
    else:
        matches = gaps.max() <= _TOLERANCE
    if not matches or same < _LEAST_AGREEMENT:
        raise TextclfError(
            f"The {form.name} export does not match the model: a score of text {gaps.argmax() + 1} differs by "
            f"{gaps.max():.3g}, and {same:.1%} of the labels agree. "
            f"Nothing was written. Use another format. {SLIM_ADVICE}"
        )
    megabytes = sum(item.stat().st_size for item in (path, *path.rglob("*")) if item.is_file()) / 1e6
    return Comparison(
        texts=len(gaps),
        same_labels=same,
        largest_gap=float(gaps.max()),
        mean_gap=float(gaps.mean()),
        megabytes=round(megabytes, 2),
        batch_gap=_batch_gap(path, rows.take(slice(_TEXTS_ALONE))) if form.is_model_folder else None,
    )


def _batch_gap(folder: Path, rows: Rows) -> float:
    scorer = Scorer(read_model(folder))
    alone = np.concatenate([scorer.predict_proba(rows.take(slice(row, row + 1))) for row in range(len(rows))])
    return float(np.abs(alone - scorer.predict_proba(rows)).max())
