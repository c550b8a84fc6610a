"""Fits a finished model's scores and its decision rule to labelled rows that it has not seen."""

import logging
from dataclasses import replace

import numpy as np

from textclf.datasets.in_memory import Examples
from textclf.errors import InputError
from textclf.evaluation.assessment import baseline_findings
from textclf.evaluation.calibration import fit_blend
from textclf.evaluation.data_checks import check_overlap
from textclf.evaluation.metrics import Evaluation, MetricTotals, score
from textclf.evaluation.ranking import with_average_precision
from textclf.evaluation.rule_fitting import answering_task, with_rule
from textclf.findings import Finding, warn, warn_all
from textclf.runtime.abstention import PrecisionCurve
from textclf.runtime.decision_rule import Targets
from textclf.runtime.label_matrix import LabelMatrix
from textclf.runtime.recalibration import Evidence, Recalibration
from textclf.runtime.scorer import Scorer
from textclf.runtime.stored_model import StoredModel
from textclf.runtime.tasks import Task

_MIN_ROWS, _FOLDS = 20, 10
# Every score of the rows is held in memory, several times over.
_MAX_SCORES = 2**24
_ROWS_TO_LEARN_THE_FALLBACK = 3


def calibrate(scorer: Scorer, data: Examples, targets: Targets) -> tuple[StoredModel, float]:
    """The scorer's model fitted to `data`, in place of any earlier calibration, and its accuracy there before."""
    before, model = scorer.model, scorer.model.as_trained()
    task, targets = answering_task(model.task, targets)
    keys = data.facts().keys
    rows, findings = _usable_rows(model, data, keys)
    if len(rows) < len(data):
        data, keys = data.take(rows), keys[rows]
    evidence = Evidence.joined([part.evidence for part in scorer.score_in_parts(data.texts)])
    model = recalibrated(model, targets, data.encode_labels(task), evidence, keys, findings)
    if model.validation and before.validation and np.isin(keys, before.validation_keys).mean() > 0.5:
        model.validation["used_for"] = [item for item in before.validation["used_for"] if item != "the calibration"]
    probes = scorer.with_model(model).unchecked_proba(model.probe_texts).tolist()
    accuracy = score(before.task, data.encode_labels(before.task), before.probabilities(evidence)).accuracy
    return replace(model, validation_keys=np.unique(keys), probes=probes, checksum=None), accuracy


def recalibrated(
    model: StoredModel,
    targets: Targets,
    truth: LabelMatrix,
    evidence: Evidence,
    keys: np.ndarray,
    findings: list[Finding],
) -> StoredModel:
    """The model with a rule for `targets`, and a validation report of what that rule is expected to give.

    `truth` is in the classes of `answering_task`, and `keys` are the hashes of the texts.
    """
    trained, (task, targets) = model.task, answering_task(model.task, targets)
    model = replace(model, task=task, targets=targets, recalibration=Recalibration(trained, 1.0, []))
    _require_rows(model, truth, keys)
    fitted = _fitted(model, truth, evidence, strict=True)
    _require_no_conflict(fitted, truth, evidence)
    result = _cross_validated(model, truth, evidence, keys, fitted)
    findings = [*findings, *warn_all([*result.warnings, *baseline_findings(result)])]
    return replace(fitted, validation=replace(result, warnings=findings).to_dict())


def _usable_rows(model: StoredModel, data: Examples, keys: np.ndarray) -> tuple[np.ndarray, list[Finding]]:
    rows, findings = np.flatnonzero(~np.isin(keys, model.training_keys)), []
    if seen := len(data) - len(rows):
        message = f"The model was trained on {seen:,} of the {len(data):,} rows of {data.name}, which would flatter it"
        if len(rows) < _MIN_ROWS:
            raise InputError(f"{message}. Give at least {_MIN_ROWS} labelled rows that it has not seen.")
        findings.append(warn("rows_left_out", f"{message}. They are left out."))
    if len(rows) > (most := _MAX_SCORES // len(model.task.classes)):
        findings.append(warn("rows_sampled", f"Calibrating uses a random {most:,} of the {len(rows):,} rows."))
        rows = np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
    return rows, findings


def _require_rows(model: StoredModel, truth: LabelMatrix, keys: np.ndarray) -> None:
    if (count := len(np.unique(keys))) < _MIN_ROWS:
        raise InputError(f"Calibrating needs at least {_MIN_ROWS} different labelled texts (got {count}). Label more.")
    counts, fallback = truth.counts()[: len(model.task.classes)], model.fallback
    if np.count_nonzero(counts) < 2 and not model.task.multi_label:
        raise InputError(
            "Fewer than two of the model's labels occur in these rows, so they cannot calibrate it. Check the label "
            "column, and give a random sample of real use."
        )
    if fallback is not None and counts[fallback] < _ROWS_TO_LEARN_THE_FALLBACK:
        logging.getLogger("textclf").info(
            "%d of the rows have the label %r, too few to learn it from. It goes to texts that are unlike the training "
            "texts, or that miss a target.",
            counts[fallback],
            model.task.classes[fallback],
        )


def _fitted(model: StoredModel, truth: LabelMatrix, evidence: Evidence, *, strict: bool) -> StoredModel:
    """`model` has the task and the targets of `answering_task`."""
    trained = model.trained_task
    blend = fit_blend(trained, _in_classes_of(trained, truth), [evidence.logits], bias_for_each_label=True)
    weights = _fallback_weights(model.fallback, truth, evidence)
    model = replace(model, recalibration=Recalibration(trained, blend.shares[0], blend.bias.tolist(), weights))
    # Doubt takes no label from a multi-label model, whatever its thresholds.
    certain = replace(evidence, doubt=0 * evidence.doubt) if trained.multi_label else evidence
    model = replace(
        model, task=with_rule(model.task, model.targets, truth, model.probabilities(certain), strict=strict)
    )
    curve = PrecisionCurve.of(model.task, truth, model.probabilities(evidence), model.in_scope(evidence))
    return replace(model, precision_curve=curve)


def _in_classes_of(trained: Task, truth: LabelMatrix) -> LabelMatrix:
    """Any other label, such as the fallback, gets the number after the classes."""
    numbers = {label: number for number, label in enumerate(trained.classes)}
    renumbered = np.array([numbers.get(name, len(numbers)) for name in truth.names])
    return LabelMatrix(truth.rows, renumbered[truth.labels], truth.row_count, [*trained.classes, ""])


def _fallback_weights(fallback: int | None, truth: LabelMatrix, evidence: Evidence) -> list[float] | None:
    """A logistic regression on the signals, with a standard normal prior on each one's standardized weight."""
    from scipy.optimize import minimize
    from scipy.special import expit

    is_fallback = truth.labels == fallback
    if min(is_fallback.sum(), (~is_fallback).sum()) < _ROWS_TO_LEARN_THE_FALLBACK:
        return None
    signals = evidence.signals()
    centre, spread = signals.mean(axis=0), signals.std(axis=0)
    spread[spread < 1e-6] = 1
    columns = np.column_stack([(signals - centre) / spread, np.ones(len(signals))])

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds, penalized = columns @ values, np.append(values[:-1], 0)
        loss = (np.logaddexp(0, log_odds) - is_fallback * log_odds).sum() + penalized @ penalized / 2
        return loss, (expit(log_odds) - is_fallback) @ columns + penalized

    fitted = minimize(loss_and_gradient, np.zeros(columns.shape[1]), jac=True, method="L-BFGS-B").x
    weights = fitted[:-1] / spread
    return [*weights.tolist(), float(fitted[-1] - centre @ weights)]


def _require_no_conflict(model: StoredModel, truth: LabelMatrix, evidence: Evidence) -> None:
    """Each threshold was chosen for its own target. Together they must still meet them all."""
    targets, min_scores = model.targets, model.min_scores(model.abstention_for(None), evidence)
    totals = MetricTotals(model.task, truth.names).add(truth, model.probabilities(evidence), min_scores)
    scores = totals.per_label_answered() if min_scores is not None else totals.evaluation().per_label
    found = [("recall", label, scores[label]["recall"], wanted) for label, wanted in targets.label_recall]
    found += [("precision", label, scores[label]["precision"], wanted) for label, wanted in targets.label_precision]
    for measure, label, value, wanted in found:
        # A recall's threshold lies between two rows, so the rows themselves may fall short by one.
        slack = 1 / scores[label]["support"] if measure == "recall" else 0
        if (value or 0) < wanted - slack - 1e-9:
            raise InputError(
                f"The targets conflict: with {targets.describe()}, the {measure} of {label!r} on these rows is only "
                f"{value or 0:.1%}. Lower one of them, or train a better model."
            )


def _cross_validated(
    model: StoredModel, truth: LabelMatrix, evidence: Evidence, keys: np.ndarray, fitted: StoredModel
) -> Evaluation:
    """Each row is answered by a rule that was fitted without it, and without its copies."""
    distinct, texts = np.unique(keys, return_inverse=True)
    folds = np.random.default_rng(0).permutation(len(distinct))[texts] % _FOLDS
    totals, abstention = MetricTotals(fitted.task, truth.names), fitted.abstention_for(None)
    probabilities = np.zeros((len(keys), len(model.task.classes)))
    for fold in range(_FOLDS):
        others, own = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        blind, some = _fitted(model, truth.subset(others), evidence.take(others), strict=False), evidence.take(own)
        probabilities[own], min_scores = blind.probabilities(some), None
        if abstention and blind.precision_curve:
            best = float(blind.precision_curve.supported_precision().max(initial=0))
            nearest = blind.abstention(min(best, abstention.min_precision)) if best > 0 else abstention
            min_scores = blind.min_scores(nearest, some)
        totals.add(truth.subset(own), probabilities[own], min_scores, task=blind.task)
    result = with_average_precision(totals.evaluation(), truth, probabilities)
    if abstention is None:
        return result
    figures = {**abstention.to_dict(), **totals.above_threshold()}
    return replace(result, abstention=figures, per_label_answered=totals.per_label_answered())


def calibrated(model: StoredModel, data: Examples, logits: np.ndarray) -> StoredModel:
    """A model of one member, with the calibration that training would have given it on its `logits` for `data`."""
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
    evidence = model.evidence(model.blend([logits]), data.texts, None)
    probabilities = model.probabilities(evidence)
    used_for = ["the calibration", *(["the thresholds"] if task.thresholds else [])]
    result = replace(with_average_precision(score(task, truth, probabilities), truth, probabilities), used_for=used_for)
    leaks = check_overlap(keys, model.training_keys, data.name, "the training data")
    warn_all([*leaks, *baseline_findings(result)])
    curve = PrecisionCurve.of(task, truth, probabilities, model.in_scope(evidence))
    return replace(model, validation=result.with_warnings(leaks).to_dict(), precision_curve=curve)
