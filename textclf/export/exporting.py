"""Writes an export beside its place, reloads it, compares it with the model, and only then moves it there."""

import json
import logging
import os
import random
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from textclf.atomic import partial_beside, write_error
from textclf.errors import InputError, TextclfError
from textclf.evaluation.metrics import correct_rows
from textclf.export.formats import FORMATS, OPSET, ExportFormat
from textclf.findings import warn
from textclf.installs import SLIM_ADVICE
from textclf.readers import Text
from textclf.readers.table import listed
from textclf.recipe import suggestion
from textclf.runtime.hierarchy import Hierarchy
from textclf.runtime.model_folder import read_model
from textclf.runtime.ordered import Ordered
from textclf.runtime.scorer import Scorer
from textclf.runtime.stored_model import StoredModel
from textclf.runtime.tasks import SingleLabel
from textclf.settings import OWN_BUILDER
from textclf.text.probes import as_probes

RECORD = "export.json"

_TOLERANCE = 1e-3
_TIED_SHARE = 0.05
_MADE_UP_TEXTS = 48
_TEXTS_ALONE = 32
# Rounding moves a few scores across a decision. A model that changes more labels than this is not the same model.
_LEAST_LOSSY_AGREEMENT = 0.8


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
    # What the model does, and this form cannot. The comparison is with the model without it.
    left_out: list[str] = field(default_factory=list)


def export(
    folder: Path, format_name: str, out: Path, texts: Sequence[Text] | None = None, overwrite: bool = False
) -> Comparison:
    """`texts` are those to compare on. By default they are made up from the model's words."""
    stored = read_model(folder)
    if format_name not in FORMATS:
        raise InputError(f"There is no format {format_name!r}. {suggestion(format_name, FORMATS)}")
    form = FORMATS[format_name]
    _check_request(stored, folder, form, out, overwrite)
    stored, left_out = (stored, []) if form.name == "int8" else _as_a_graph_holds_it(stored, form)
    if form.takes_token_ids and stored.cascade and len((stored := stored.without_cascade()).members) == 1:
        logging.getLogger("textclf").info("This form holds the encoder without the cascade, so it reads every text.")
    texts = list(texts or stored.made_up(_made_up_texts(stored)))
    if form.takes_token_ids and stored.members[0].is_network and stored.takes_pairs:
        texts = _untruncated_pairs(stored, texts)
    scorer = Scorer(replace(stored, novelty_detector=None, probes=[]) if form.takes_token_ids else stored)
    # Outside ONNX Runtime, int8 weights are multiplied out and the activations are not rounded.
    wanted = (scorer.in_keras() if stored.is_int8 and form.rebuilds_network else scorer).predict_proba(texts)
    scratch = partial_beside(out)
    try:
        scratch.mkdir(parents=True)
        staged = scratch / out.name
        form.write(scorer, staged)
        comparison = replace(_compare(stored, form, staged, texts, wanted), left_out=left_out)
        if staged.is_dir():
            record = {"format": form.name, "model_checksum": stored.checksum, **vars(comparison)}
            record |= {"opset": OPSET} if form.name == "onnx" else {}
            (staged / RECORD).write_text(json.dumps({**record, "files": _files(staged)}, indent=1))
        _move(staged, out, scratch / f"{out.name}.old")
    except OSError as error:
        raise write_error(out, error) from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    if left_out:
        advice = f"Only a model folder, or its int8 export, does. {SLIM_ADVICE}"
        warn("export_differs", f"This export does not apply {' or '.join(left_out)}. {advice}")
    return comparison


def _as_a_graph_holds_it(stored: StoredModel, form: ExportFormat) -> tuple[StoredModel, list[str]]:
    """The model without what only textclf's own code applies, and what that was."""
    left_out = []
    if stored.recalibration:
        left_out.append(f"the calibration{f' and the rule for {stored.targets.describe()}' * bool(stored.targets)}")
    if isinstance(stored.task, Hierarchy):
        left_out.append("the labels' parents, which decide close calls")
    if isinstance(stored.task, Ordered):
        left_out.append("the choice of the median label")
    if any(member.prototypes for member in stored.members):
        left_out += [] if form.takes_token_ids else ["the doubt of texts that are far from the training texts"]
        stored = replace(stored, members=[replace(member, prototypes=None) for member in stored.members], probes=[])
    stored = stored.as_trained()
    if isinstance(stored.task, Hierarchy | Ordered):
        stored = replace(stored, task=SingleLabel(stored.task.classes), probes=[])
    return stored, left_out


def _check_request(stored: StoredModel, folder: Path, form: ExportFormat, out: Path, overwrite: bool) -> None:
    if form.suffix and out.suffix != form.suffix:
        raise InputError(f"--out {out} must end in {form.suffix}. Choose another name.")
    if not form.suffix and out.suffix in (other.suffix for other in FORMATS.values()):
        raise InputError(f"--out {out} names a {out.suffix} file, but {form.name} is a folder. Choose another name.")
    if folder.resolve().is_relative_to(out.resolve()):
        raise InputError(f"--out {out} holds the model itself, which would be lost. Choose another place.")
    if stored.is_int8 and not (form.accepts_int8 or stored.settings.network.get("int8")):
        raise InputError("This model is int8 already. Export the original instead.")
    if stored.column_model and form.name != "int8":
        raise InputError(
            f"The {form.name} export takes only texts, and this model also reads {listed(stored.column_model.names)}. "
            f"Ship the model folder or its int8 export. {SLIM_ADVICE}"
        )
    if form.rebuilds_network and stored.settings.builder == OWN_BUILDER:
        raise InputError(
            "This network came from your own builder, which a model folder does not hold. Save "
            "textclf.load(folder, builder=...).keras_model_ yourself."
        )
    if not os.path.lexists(out) or (out.is_dir() and not any(out.iterdir())):
        return
    if not (out.is_file() if form.suffix else _holds_only_an_export(out)):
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


def _made_up_texts(stored: StoredModel) -> list[Text]:
    """Runs of the model's commonest words, with a long text and an empty one."""
    words = list(stored.novelty_detector.weights)[:2000] if stored.novelty_detector else []
    draw = random.Random(0)
    texts = [" ".join(draw.choices(words, k=draw.randint(1, 20))) for _ in range(_MADE_UP_TEXTS if words else 0)]
    paired = stored.takes_pairs
    return [*stored.probe_texts, *as_probes(texts if paired else [*texts, " ".join(texts * 2), ""], paired)]


def _untruncated_pairs(stored: StoredModel, pairs: list[Text]) -> list[Text]:
    """A tokenizer file cannot describe how textclf shortens a pair, so the comparison is of those that fit."""
    tokenizer = stored.members[0].tokenizer
    kept = [pair for pair in pairs if not tokenizer.encode([pair]).truncated_rows]
    if len(kept) < len(pairs):
        logging.getLogger("textclf").info(
            "%s of the %s pairs are over max_length. The export truncates them differently, so they are skipped.",
            f"{len(pairs) - len(kept):,}",
            f"{len(pairs):,}",
        )
    return kept or [("a", "a")]


def _compare(stored: StoredModel, form: ExportFormat, path: Path, texts: list[Text], wanted: np.ndarray) -> Comparison:
    """Run the export at `path`, and refuse it unless it gives the `wanted` probabilities."""
    found = form.run(path, texts)
    gaps = np.abs(wanted - found).max(axis=1)
    same = float(correct_rows(stored.task.decide(wanted), stored.task.decide(found)).mean())
    uses_sentencepiece = any(not getattr(member.tokenizer, "marks_continuations", True) for member in stored.members)
    if form.is_lossy:
        matches = same >= _LEAST_LOSSY_AGREEMENT and np.isfinite(gaps).all()
    elif form.has_own_tokenizer and uses_sentencepiece:
        # Where two ways to split a text are equally likely, as in "....", SentencePiece may take the other one.
        matches = np.quantile(gaps, 1 - _TIED_SHARE) <= _TOLERANCE
    else:
        matches = gaps.max() <= _TOLERANCE
    if not matches:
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
        batch_gap=_batch_gap(path, texts[:_TEXTS_ALONE]) if form.is_lossy else None,
    )


def _batch_gap(folder: Path, texts: list[Text]) -> float:
    scorer = Scorer(read_model(folder))
    alone = np.concatenate([scorer.predict_proba([text]) for text in texts])
    return float(np.abs(alone - scorer.predict_proba(texts)).max())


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
