"""The int8 export: a model folder whose members have 8-bit weights, with thresholds that suit their scores."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from textclf.data.examples import Examples
from textclf.data.rows import Rows
from textclf.data.targets import by_target
from textclf.errors import InputError
from textclf.export.formats import ExportOutput
from textclf.export.int8 import quantized
from textclf.findings import about_target, warn
from textclf.fitting.finished_model import calibrate, held_out_of, usable_rows, with_fitted_head
from textclf.model.model import Model
from textclf.model.scorer import Scorer
from textclf.model.storage.folder import read_model, write_model
from textclf.model.storage.lock import lock_folder

# Up to this mean change in a text's scores, a threshold means the same for the rounded weights.
_SAME_SCORES = 5e-3


def in_int8(scorer: Scorer, rows: Rows, labelled: Examples | None) -> Scorer:
    """`rows` show how far the scores move. If that is too far for the thresholds, `labelled` rows choose new ones."""
    model = scorer.model
    if any(member.is_network and not member.graph for member in model.members):
        raise InputError("int8 needs the network's ONNX form, and textclf cannot convert one of this model's layers.")
    small = Scorer(replace(model.with_heads(model.heads), members=[quantized(member) for member in model.members]))
    labelled_rows = {name: own.data for name, own in by_target(labelled).items()} if labelled else {}
    models = []
    for own, before, after in zip(small.by_target, scorer.answers(rows), small.answers(rows), strict=True):
        head, gap = own.model.head, np.abs(after.probabilities - before.probabilities).max(axis=1).mean()
        if gap <= _SAME_SCORES or not (head.validation or head.calibration):
            models.append(own.model)
            continue
        data = labelled_rows.get(head.target) if head.target else labelled
        with about_target(head.target):
            models.append(_with_own_thresholds(own, data, f"In 8 bits the scores move by {gap:.3f} on average"))
    return small.with_model(small.model.with_targets(models))


def write_int8(scorer: Scorer, path: Path) -> None:
    with lock_folder(path):
        write_model(path, scorer.probed())


def run_int8(path: Path, rows: Rows) -> ExportOutput:
    return ExportOutput.of_answers(Scorer(read_model(path)).answers(rows))


def _with_own_thresholds(small: Scorer, labelled: Examples | None, cause: str) -> Model:
    head, remedy = small.model.head, "Give --check labelled rows that the model has not seen"
    has_thresholds = bool(replace(head.goals, fallback=None))
    if labelled and has_thresholds:
        return calibrate(small, labelled, head.goals)[0]
    if labelled:
        return with_fitted_head(small, head, held_out_of(small, *usable_rows(small.model, labelled)))
    if has_thresholds:
        raise InputError(f"{cause}, so the rule for {head.goals.describe()} needs new thresholds. {remedy}.")
    warn("not_validated", f"{cause}, so the export has no validation report, and takes no --min-precision. {remedy}.")
    return small.model.with_head(head.without_validation())
