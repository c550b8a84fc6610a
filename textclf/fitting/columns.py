"""Fits the feature columns on top of a model of the text.

A logistic regression on the columns alone learns from every training row. Only how much it counts beside the text
comes from the validation rows, since the text's logits on its own training rows would look too good.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import block_diag, csr_matrix, hstack, identity

from textclf.data.label_matrix import LabelMatrix
from textclf.data.rows import Rows
from textclf.evaluation.metrics import score
from textclf.fitting.blend import fit_blend
from textclf.fitting.folds import folds_of
from textclf.fitting.logistic import fit_change
from textclf.model.labels.kinds import default_decision
from textclf.model.labels.space import LabelSpace
from textclf.model.records import ColumnGain
from textclf.model.stages.blend import Blend
from textclf.model.stages.columns import Column, Columns
from textclf.readers.corpus import FeatureColumn, Value, column_name
from textclf.readers.labels.keys import spelling_key

_QUANTILES, _MOST_CATEGORIES, _FEWEST_ROWS_OF_A_CATEGORY = 16, 1000, 2
_INVERSE_PENALTY = 1.0
# Of the logits from a number's lowest value to its highest, against 1 for a category's.
_NUMBER_SPREAD = 2.0
_FOLDS = 5
# A one-sided test at 5%.
_STANDARD_ERRORS = 1.645
# Noise passes that test one time in twenty, and then saves under this share of the log loss.
_LEAST_GAIN = 0.01
_MOST_LABELS_TO_MIX, _INVERSE_PENALTY_OF_MIXING = 20, 0.03
# The regression holds this many logits at most.
_MOST_CELLS = 2**22


class ColumnRegression(NamedTuple):
    """The columns alone: fitted on all rows, and the validation rows' logits from fits without them."""

    stage: Columns
    logits: np.ndarray


class FittedColumns(NamedTuple):
    stage: Columns
    # Those of the validation rows, each from a fit without that row.
    logits: np.ndarray
    gain: ColumnGain


class _Stack(NamedTuple):
    """A blend, and for each member a matrix by which its logit for one label also speaks for or against the others."""

    blend: Blend
    mixings: list[np.ndarray]

    def logits(self, members: list[np.ndarray]) -> np.ndarray:
        return self.blend.logits(members) + sum(map(np.matmul, members, self.mixings))


def fit_columns(
    space: LabelSpace,
    rows: Rows,
    truth: LabelMatrix,
    text_logits: np.ndarray,
    regression: ColumnRegression,
    untested: np.ndarray,
) -> FittedColumns:
    """`text_logits` are the calibrated ones of the validation rows. `untested` labels keep their share."""
    both, weights, folds = [text_logits, regression.logits], rows.weights_or_ones, folds_of(rows, _FOLDS)

    def cross_validated(members: list[np.ndarray]) -> np.ndarray:
        logits = np.zeros(text_logits.shape)
        for own in folds:
            others = np.setdiff1d(np.arange(len(rows)), own)
            some = [member[others] for member in members]
            stack = _fit_stack(space, truth.subset(others), some, weights[others], untested)
            logits[own] = stack.logits([member[own] for member in members])
        return logits

    def losses(logits: np.ndarray) -> np.ndarray:
        known, targets = space.soft_targets(truth)
        return weights[known] * space.log_losses(logits[known], targets)

    def main_metric(logits: np.ndarray) -> float:
        probabilities = space.probabilities(logits)
        decision = default_decision(space).with_fitted_thresholds(truth, probabilities)
        return score(truth, decision.answers(probabilities))[space.main_metric] or 0.0

    logits = cross_validated(both)
    before, after = losses(cross_validated(both[:1])), losses(logits)
    gains = before - after
    by_chance = _STANDARD_ERRORS * gains.std() / math.sqrt(len(gains))
    is_used = bool(gains.mean() > max(by_chance, _LEAST_GAIN * before.mean()))
    figures = {"text_alone": main_metric(text_logits), "with_columns": main_metric(logits)}
    figures["log_loss_saved"] = float(gains.sum() / max(before.sum(), 1e-9))
    gain = ColumnGain(metric=space.main_metric, used=is_used, **figures)  # type: ignore[typeddict-item]
    alone = regression.stage
    if not is_used:
        features = [
            FeatureColumn(column=item.name, kind="number" if item.is_number else "category") for item in alone.columns
        ]
        return FittedColumns(without_weight(space, features), text_logits, gain)
    blend, mixings = _fit_stack(space, truth, both, weights, untested)
    table = blend.shares[1] * alone.table + (alone.table @ mixings[1] if mixings else 0)
    mixing = mixings[0].tolist() if mixings else None
    return FittedColumns(
        Columns(alone.columns, table.astype(np.float32), blend.shares[0], blend.bias, mixing), logits, gain
    )


def _fit_stack(
    space: LabelSpace, truth: LabelMatrix, members: list[np.ndarray], weights: np.ndarray, untested: np.ndarray
) -> _Stack:
    blend = fit_blend(space, truth, members, bias_for_each_label=True, weights=weights, untested=untested)
    count, (known, targets) = len(space.classes), space.soft_targets(truth)
    if count > _MOST_LABELS_TO_MIX or untested.any() or not len(known):
        return _Stack(blend, [])
    # Under a softmax, what all of a row's logits share means nothing.
    centring = np.eye(count) - space.labels_compete / count
    kernel, bias = fit_change(
        space,
        np.hstack([member[known] @ centring for member in members]),
        start=blend.logits(members)[known],
        targets=targets,
        weights=weights[known],
        inverse_penalty=_INVERSE_PENALTY_OF_MIXING,
    )
    mixings = [centring @ part for part in np.split(kernel, len(members))]
    return _Stack(replace(blend, bias=(np.array(blend.bias) + bias).tolist()), mixings)


def without_weight(space: LabelSpace, features: list[FeatureColumn]) -> Columns:
    """A stage that takes these columns, and gives the text's logits."""
    columns, count = [_column(item, []) for item in features], len(space.classes)
    return Columns(columns, np.zeros((2 * len(columns), count), np.float32), 1.0, [0.0] * count)


def fit_regression(
    space: LabelSpace, features: list[FeatureColumn], rows: Rows, truth: LabelMatrix, seed: int
) -> Columns:
    """Each column's logits have a mean of 0 over these rows, which is also what an unknown value gets."""
    count, kept = len(space.classes), np.flatnonzero(rows.weights_or_ones)
    kept = np.sort(np.random.default_rng(seed).permutation(kept)[: _MOST_CELLS // count])
    if not len(kept):
        return without_weight(space, features)
    rows, columns, shares = rows.take(kept), [], []
    for item in features:
        values = rows.columns[column_name(item["column"])]
        columns.append(_column(item, values))
        shares.append(_shares(columns[-1], values))
    basis, targets = block_diag(list(map(_basis, columns)), "csr"), truth.subset(kept).dense(count)
    kernel, _ = fit_change(
        space,
        hstack(shares, "csr") @ basis,
        start=np.broadcast_to(space.prior_logits(targets), targets.shape),
        targets=targets,
        weights=rows.weights_or_ones,
        inverse_penalty=_INVERSE_PENALTY,
    )
    tables = np.split(basis @ kernel, np.cumsum([column.size for column in columns])[:-1])
    for table, own in zip(tables, shares, strict=True):
        table -= (own @ table).mean(axis=0)
        table[-1] = 0
        table[-2] *= own[:, -2].nnz > 0
    return Columns(columns, np.concatenate(tables), 1.0, [0.0] * count)


def _column(feature: FeatureColumn, values: Sequence[Value]) -> Column:
    name, filled = column_name(feature["column"]), [value for value in values if value is not None]
    if feature["kind"] == "number":
        quantiles = np.quantile(np.array(filled, float), np.linspace(0, 1, _QUANTILES + 1)) if filled else []
        return Column(name, True, np.unique(quantiles).tolist()).without_private_points()
    common = Counter(map(spelling_key, filled)).most_common(_MOST_CATEGORIES)
    return Column(name, False, [value for value, rows in common if rows >= _FEWEST_ROWS_OF_A_CATEGORY])


def _shares(column: Column, values: Sequence[Value]) -> csr_matrix:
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
