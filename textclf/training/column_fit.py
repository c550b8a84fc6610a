"""Fits the feature columns on top of a model of the text.

A logistic regression on the columns alone learns from every training row. Only how much it counts beside the text
comes from the validation rows, since the text's logits on its own training rows would look too good.
"""

import math
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import block_diag, csr_matrix, hstack, identity

from textclf.evaluation.calibration import Blend, fit_blend
from textclf.evaluation.metrics import score
from textclf.readers.corpus import FeatureColumn
from textclf.readers.features import Value, column_name, features_of
from textclf.runtime.column_model import Column, ColumnModel
from textclf.runtime.label_matrix import LabelMatrix
from textclf.runtime.records import ColumnGain
from textclf.runtime.tasks import Task
from textclf.training.logistic import fit_change
from textclf.training.planning.plan import Plan

_QUANTILES, _MOST_CATEGORIES, _FEWEST_ROWS_OF_A_CATEGORY = 16, 1000, 2
_INVERSE_PENALTY = 1.0
# Of the logits from a number's lowest value to its highest, against 1 for a category's.
_NUMBER_SPREAD = 2.0
_FOLDS = 5
# A one-sided test at 5%.
_STANDARD_ERRORS = 1.645
_MOST_LABELS_TO_MIX, _INVERSE_PENALTY_OF_MIXING = 20, 0.03
# The regression holds this many logits at most.
_MOST_CELLS = 2**22


class FittedColumns(NamedTuple):
    model: ColumnModel
    # Those of the validation rows, each from a fit without that row.
    logits: np.ndarray
    gain: ColumnGain


class _Stack(NamedTuple):
    """A blend, and for each member a matrix by which its logit for one label also speaks for or against the others."""

    blend: Blend
    mixings: list[np.ndarray]

    def logits(self, members: list[np.ndarray]) -> np.ndarray:
        return self.blend.logits(members) + sum(map(np.matmul, members, self.mixings))


def fit_columns(plan: Plan, text_logits: np.ndarray) -> FittedColumns:
    """`text_logits` are the calibrated ones of the validation rows."""
    task, rows = plan.task, plan.validation_rows
    truth, weights = plan.truth.subset(rows), plan.weights[rows]
    held_out = [
        _regression(plan, np.setdiff1d(plan.training_rows, fold)).column_logits(plan.texts_of(fold))
        for fold in plan.folds
    ]
    both = [text_logits, plan.in_row_order(held_out)]

    def cross_validated(members: list[np.ndarray]) -> np.ndarray:
        folds, logits = np.random.default_rng(0).permutation(len(rows)) % _FOLDS, np.zeros(text_logits.shape)
        for fold in range(_FOLDS):
            others, own = np.flatnonzero(folds != fold), folds == fold
            some = [member[others] for member in members]
            stack = _fit_stack(task, truth.subset(others), some, weights[others])
            logits[own] = stack.logits([member[own] for member in members])
        return logits

    def losses(logits: np.ndarray) -> np.ndarray:
        known, targets = task.soft_targets(truth)
        return weights[known] * task.log_losses(logits[known], targets)

    def main_metric(logits: np.ndarray) -> float:
        probabilities = task.probabilities(logits)
        return score(task.with_thresholds(truth, probabilities), truth, probabilities)[task.main_metric] or 0.0

    logits = cross_validated(both)
    before, after = losses(cross_validated(both[:1])), losses(logits)
    gains = before - after
    is_used = bool(gains.mean() > _STANDARD_ERRORS * gains.std() / math.sqrt(len(gains)))
    figures = {"text_alone": main_metric(text_logits), "with_columns": main_metric(logits)}
    figures["log_loss_saved"] = float(gains.sum() / max(before.sum(), 1e-9))
    gain = ColumnGain(metric=task.main_metric, used=is_used, **figures)  # type: ignore[typeddict-item]
    if not is_used:
        return FittedColumns(without_weight(plan), text_logits, gain)
    (blend, mixings), model = _fit_stack(task, truth, both, weights), _regression(plan, plan.final_rows)
    table = blend.shares[1] * model.table + (model.table @ mixings[1] if mixings else 0)
    model = ColumnModel(model.columns, table.astype(np.float32), blend.shares[0], blend.bias, *mixings[:1])
    return FittedColumns(model, logits, gain)


def _fit_stack(task: Task, truth: LabelMatrix, members: list[np.ndarray], weights: np.ndarray) -> _Stack:
    blend, count = fit_blend(task, truth, members, bias_for_each_label=True, weights=weights), len(task.classes)
    known, targets = task.soft_targets(truth)
    if count > _MOST_LABELS_TO_MIX or not len(known):
        return _Stack(blend, [])
    # Under a softmax, what all of a row's logits share means nothing.
    centring = np.eye(count) - (0 if task.multi_label else 1 / count)
    kernel, bias = fit_change(
        task,
        np.hstack([member[known] @ centring for member in members]),
        start=blend.logits(members)[known],
        targets=targets,
        weights=weights[known],
        inverse_penalty=_INVERSE_PENALTY_OF_MIXING,
    )
    mixings = [centring @ part for part in np.split(kernel, len(members))]
    return _Stack(replace(blend, bias=blend.bias + bias), mixings)


def without_weight(plan: Plan) -> ColumnModel:
    """A model that takes the plan's columns, and gives the text's logits."""
    columns, count = [_column(item, []) for item in plan.layout["feature_columns"]], len(plan.task.classes)
    return ColumnModel(columns, np.zeros((2 * len(columns), count), np.float32), 1.0, np.zeros(count))


def _regression(plan: Plan, rows: np.ndarray) -> ColumnModel:
    """Each column's logits have a mean of 0 over these rows, which is also what an unknown value gets."""
    task, count = plan.task, len(plan.task.classes)
    # Descriptions are in no table.
    rows = np.array([row for row in rows.tolist() if plan.weights[row] and features_of(plan.texts[row])], int)
    rows = np.sort(np.random.default_rng(plan.settings.seed).permutation(rows)[: _MOST_CELLS // count])
    if not len(rows):
        return without_weight(plan)
    columns, shares = [], []
    for item in plan.layout["feature_columns"]:
        values = [(features_of(text) or {})[column_name(item["column"])] for text in plan.texts_of(rows)]
        columns.append(_column(item, values))
        shares.append(_shares(columns[-1], values))
    basis, targets = block_diag(list(map(_basis, columns)), "csr"), plan.truth.subset(rows).dense(count)
    prior = task.initial_logits(targets) if task.multi_label else np.log(targets.sum(axis=0) + 0.5)
    features = hstack(shares, "csr") @ basis
    kernel, _ = fit_change(
        task,
        features,
        start=np.broadcast_to(prior, targets.shape),
        targets=targets,
        weights=plan.weights[rows],
        inverse_penalty=_INVERSE_PENALTY,
    )
    tables = np.split(basis @ kernel, np.cumsum([column.size for column in columns])[:-1])
    for table, own in zip(tables, shares, strict=True):
        table -= (own @ table).mean(axis=0)
        table[-1] = 0
        table[-2] *= own[:, -2].nnz > 0
    return ColumnModel(columns, np.concatenate(tables), 1.0, np.zeros(count))


def _column(feature: FeatureColumn, values: list[Value]) -> Column:
    name, filled = column_name(feature["column"]), [value for value in values if value is not None]
    if feature["kind"] == "number":
        quantiles = np.quantile(np.array(filled, float), np.linspace(0, 1, _QUANTILES + 1)) if filled else []
        return Column(name, True, np.unique(quantiles).tolist())
    common = Counter(filled).most_common(_MOST_CATEGORIES)
    return Column(name, False, [value for value, rows in common if rows >= _FEWEST_ROWS_OF_A_CATEGORY])


def _shares(column: Column, values: list[Value]) -> csr_matrix:
    """For each value, its share of each row of the column's table."""
    lower, upper, fraction = column.positions(values)
    cells = np.tile(np.arange(len(values)), 2), np.append(lower, upper)
    return csr_matrix((np.append(1 - fraction, fraction), cells), (len(values), column.size))


def _basis(column: Column) -> csr_matrix:
    """From the weights that are penalized to the table. A number's are steps, so that near values get near logits."""
    if not (column.is_number and column.points):
        return identity(column.size, format="csr")[:, :-1]
    steps = len(column.points) - 1
    ramps = (np.tri(steps + 1, steps, -1) - 0.5) * _NUMBER_SPREAD / math.sqrt(max(steps, 1))
    return block_diag([ramps, [[1.0], [0.0]]], "csr")
