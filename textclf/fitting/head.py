"""`fit_head`: the one function that fits a head to held-out rows and validates it, for every command."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from textclf.evaluation.metrics import Evaluation
from textclf.fitting.blend import fit_blend
from textclf.fitting.calibration import Calibrator
from textclf.fitting.columns import ColumnRegression, fit_columns
from textclf.fitting.folds import folds_of
from textclf.fitting.held_out import Answered, HeldOut
from textclf.fitting.saturation import with_saturation
from textclf.fitting.sharpening import with_sharpening
from textclf.model.goals import Command, RuleGoals
from textclf.model.head import Head
from textclf.model.labels.space import LabelSpace
from textclf.model.records import ColumnGain
from textclf.model.stages.blend import Blend
from textclf.model.stages.columns import Columns

_FOLDS = 5


class FittedHead(NamedTuple):
    head: Head
    validation: Evaluation
    column_gain: ColumnGain | None


def fit_head(
    head: Head,
    held_out: HeldOut,
    *,
    refit_blend: bool = False,
    columns: ColumnRegression | None = None,
    goals: RuleGoals | None = None,
    command: Command = "calibrate",
) -> FittedHead:
    """The head with a validation report. Each keyword fits more of it, and whatever is not fitted stays as it is.

    Args:
        head: Where to start from.
        held_out: The rows to fit on.
        refit_blend: Fit the members' shares, the bias, any saturation, and the thresholds of a head without a rule.
        columns: Weigh this regression on the feature columns against the texts.
        goals: Fit a rescaling, and the rule for these goals.
        command: What to record as the origin of that.
    """
    rows, truth, space, gain = held_out.rows, held_out.truth, head.member_space, None
    if refit_blend:
        head = with_saturation(head.with_stage(_fitted_blend(head, held_out)), held_out)
    scores = (head.without(Columns) if columns else head).split()[0].score(rows, held_out.members)
    if columns:
        stage, logits, gain = fit_columns(space, rows, truth, scores.logits, columns, held_out.untested_labels(space))
        head, scores = head.with_stage(stage), replace(scores, logits=logits)
    if refit_blend and held_out.misspelt:
        head = with_sharpening(head, held_out.misspelt)
    if goals is not None:
        head, parts = Calibrator(head, goals, rows, truth, held_out.members, scores).fit(command)
    else:
        is_fitted = refit_blend and head.calibration is None
        if is_fitted:
            head = _with_thresholds(head, held_out, scores.logits)
            held_out = replace(held_out, used_for=[*held_out.used_for, "the calibration"])
        answers = head.answers(head.split()[1].score(rows, held_out.members, scores))
        head = replace(head, precision_curve=answers.precision_curve(head.space.renumbered(truth)))
        parts = [Answered(np.arange(len(rows)), answers)]
        if is_fitted and head.decision.label_thresholds:
            parts = _cross_validated(head, held_out, scores.logits if columns else None)
    result = held_out.full_report(head, parts)
    return FittedHead(replace(head, validation=result.to_dict(), baseline=held_out.baseline(head, parts)), result, gain)


def calibrated_blend(space: LabelSpace, held_out: HeldOut, logits: list[np.ndarray]) -> Blend:
    # Biases that ignored the rows' weights would undo class_weight. Thresholds for each label do so anyway.
    weights = held_out.rows.weights if space.calibrates_bias and space.labels_compete else None
    return fit_blend(space, held_out.truth, logits, weights=weights, untested=held_out.untested_labels(space))


def _fitted_blend(head: Head, held_out: HeldOut) -> Blend:
    """A member that only serves the cascade keeps its share of 0."""
    numbers, shares = np.flatnonzero(head.blend.shares), np.zeros(len(head.blend.shares))
    fitted = calibrated_blend(head.member_space, held_out, held_out.members(numbers.tolist(), slice(None)).logits)
    shares[numbers] = fitted.shares
    return replace(head.blend, shares=shares.tolist(), bias=fitted.bias)


def _with_thresholds(head: Head, held_out: HeldOut, logits: np.ndarray) -> Head:
    decision = head.decision.with_fitted_thresholds(held_out.truth, head.member_space.probabilities(logits))
    return replace(head, decision=decision)


def _cross_validated(head: Head, held_out: HeldOut, blind_logits: np.ndarray | None) -> list[Answered]:
    """A bias and a threshold for each label would flatter their own rows, so each row is answered without itself.

    `blind_logits` are cross-validated already.
    """
    parts, everything = [], np.arange(len(held_out.rows))
    for own in folds_of(held_out.rows, _FOLDS):
        others = np.setdiff1d(everything, own)
        blind = head if blind_logits is not None else head.with_stage(_fitted_blend(head, held_out.take(others)))
        scores = blind.split()[0].score(held_out.rows, held_out.members)
        scores = scores if blind_logits is None else replace(scores, logits=blind_logits)
        blind, some = _with_thresholds(blind, held_out.take(others), scores.logits[others]), held_out.take(own)
        parts.append(Answered(own, blind.answers(blind.split()[1].score(some.rows, some.members, scores.take(own)))))
    return parts
