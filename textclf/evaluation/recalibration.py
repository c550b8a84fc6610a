"""Calibrates a finished model of one member on labelled rows that it has not seen."""

from dataclasses import replace

import numpy as np

from textclf.datasets.in_memory import Examples
from textclf.evaluation.assessment import baseline_findings
from textclf.evaluation.calibration import fit_blend
from textclf.evaluation.data_checks import check_overlap
from textclf.evaluation.metrics import score
from textclf.findings import warn_all
from textclf.runtime.abstention import PrecisionCurve
from textclf.runtime.stored_model import StoredModel


def calibrated(model: StoredModel, data: Examples, logits: np.ndarray) -> StoredModel:
    """The model with the calibration, thresholds and validation report of its member's `logits` for `data`."""
    truth, keys = data.encode_labels(model.task), data.facts().keys
    blend = fit_blend(model.task, truth, [logits])
    task = model.task.with_thresholds(truth, model.task.probabilities(blend.logits([logits])))
    model = replace(
        model,
        members=[replace(model.members[0], share=blend.shares[0])],
        bias=blend.bias.tolist(),
        task=task,
        validation_keys=np.unique(keys),
    )
    probabilities = model.probabilities([logits], data.texts)
    used_for = ["the calibration", *(["the thresholds"] if task.thresholds else [])]
    result = replace(score(task, truth, probabilities), used_for=used_for)
    leaks = check_overlap(keys, model.training_keys, data.name, "the training data")
    warn_all([*leaks, *baseline_findings(result)])
    curve = PrecisionCurve.of(task, truth, probabilities, model.in_scope(data.texts))
    return replace(model, validation=result.with_warnings(leaks).to_dict(), precision_curve=curve)
