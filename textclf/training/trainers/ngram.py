"""The `svm` trainer: fits the n-gram model with scikit-learn's linear SVM."""

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator
from sklearn.linear_model import SGDClassifier
from sklearn.svm import LinearSVC

from textclf.data.label_matrix import LabelMatrix
from textclf.devices.memory import available_memory
from textclf.errors import InputError, option
from textclf.findings import Finding, warn, warn_all
from textclf.model.engines.linear import KeyIndex, LinearEngine, weigh
from textclf.model.member import Member, arrays_by_target, joined_arrays
from textclf.support.budget import TimeBudget
from textclf.support.stop import Stop
from textclf.text.ngrams import CHARACTERS, KIND_SHIFT, NgramHasher, NgramStore
from textclf.text.truncation import Truncation
from textclf.training.context import Interrupted, RunContext
from textclf.training.planning.plan import Plan
from textclf.training.replay.groups import rows_to_summarize
from textclf.training.replay.relabelling import refuse_relabelling
from textclf.training.replay.retention import Retention
from textclf.training.trainers.linear import (
    cross_fit,
    ngram_weights,
    sample_findings,
    side_logits,
    solve,
    usable_rows,
)
from textclf.training.trainers.many_labels import has_many_labels, rows_for_many_labels, solve_on_shortlists
from textclf.training.trainers.ngram_update import NgramUpdate, Weights, features_of, ngram_summary, stored_sparsely
from textclf.training.trainers.output import TrainerOutput

_PILOT_ROWS = 1000
# Fitting takes longer than in proportion to the rows, as the weights outgrow the processor's caches.
_PILOT_MARGIN = 2.0
# Beyond this many n-grams in all texts, the solver is one that needs no copy of them.
_EXACT_SOLVER_CELLS = 2**25
# For one n-gram of one text: the store and the matrix, and for the exact solver its own copy too.
_BYTES_PER_CELL, _EXACT_BYTES_PER_CELL = 18, 38
_BYTES_PER_WEIGHT = 16
_CELLS_TO_SORT = 2**22
_MEMORY_SHARE = 0.8
_SGD_RATE, _SGD_EPOCHS = 0.2, 5
_FEW_NGRAMS_PER_LABEL = 100
# A sparse kernel has room for this many times the n-grams. An update still holds all its cells in memory.
_SPARSE_CELLS_PER_WEIGHT = 8


def train_ngrams(plan: Plan, context: RunContext) -> TrainerOutput:
    settings, clock = plan.settings, TimeBudget(plan.settings.time_budget)
    sizes = settings.network["word_ngrams"], tuple(settings.network["character_ngrams"])
    hasher = NgramHasher(*sizes, Truncation.of(settings), plan.initialization.paired, plan.initialization.text_rules)
    if (earlier := plan.initialization.earlier) and isinstance(earlier.tokenizer, NgramHasher):
        hasher = earlier.tokenizer
    try:
        limit, cause = _row_limit(plan, context, hasher, context.allowance or clock)
        usable = usable_rows(plan, limit)
        needed = np.union1d(usable, plan.validation_rows)
        store = hasher.encode(plan.texts_of(needed))
        findings = warn_all(hasher.truncation_findings(store.truncated_rows, len(store)))
        solvers = [_Solver(own, context, store, needed, usable) for own in plan.by_target]
        fitted = cross_fit(
            plan,
            usable,
            lambda rows: joined_arrays([solver.fit(rows) for solver in solvers]),
            lambda weights, rows: _engine(plan, weights).logits(store, needed.searchsorted(rows)),
        )
    except Interrupted:
        return TrainerOutput(Stop("interrupted", "Interrupted before the solver was done."))
    tables = list(zip(solvers, arrays_by_target(fitted.model), strict=True))
    findings += [item for solver, weights in tables for item in solver.findings(weights, fitted.rows)]
    summary = joined_arrays([solver.summary(weights, fitted.rows) for solver, weights in tables])
    retentions = [solver.update.retention(weights) for solver, weights in tables if solver.update]
    used, count = settings.model_copy(update={"max_rows": limit}), max(len(weights["keys"]) for _, weights in tables)
    return TrainerOutput(
        Stop("solved", f"Fitted a linear model over {count:,} n-grams."),
        members=[Member(used, hasher, fitted.model, plan.initialization.architecture, summary=summary)],
        engines=[_engine(plan, fitted.model)],
        logits=fitted.logits,
        side_logits=side_logits(
            plan,
            fitted,
            lambda weights, texts: _engine(plan, weights).logits(hasher.encode(texts), np.arange(len(texts))),
        ),
        rows=fitted.rows,
        seconds=clock.elapsed,
        findings=[*findings, *sample_findings(plan, usable, cause)],
        details={"refitted": fitted.refitted},
        retention=Retention.concat(retentions) if retentions else None,
    )


class _Solver:
    """Fits one target's table. `store` has the `stored` rows of the plan, and the `usable` ones are to be learned."""

    def __init__(
        self, plan: Plan, context: RunContext, store: NgramStore, stored: np.ndarray, usable: np.ndarray
    ) -> None:
        self._plan, self._context, self._store, self._stored = plan, context, store, stored
        self.update, usable = None, self._own(usable)
        if (earlier := plan.initialization.earlier) and plan.replays:
            self.update = NgramUpdate(plan, earlier, *_document_counts(store, stored.searchsorted(usable)), len(usable))

    def fit(self, rows: np.ndarray) -> Weights:
        """With all the earlier rows there is no need to go on from the weights: the solver's result is unique."""
        places = self._stored.searchsorted(rows := self._own(rows))
        if self.update:
            return self.update.fit(self._store.subset(places), rows, self._context)
        return _fit(self._plan, self._context, self._store, places, rows)

    def findings(self, weights: Weights, rows: np.ndarray) -> list[Finding]:
        count, labels = len(weights["keys"]), len(self._plan.space.classes)
        if not count == _room_for_ngrams(self._plan, self._own(rows)) < _FEW_NGRAMS_PER_LABEL * labels:
            return []
        message = f"max_weights leaves room for only {count:,} n-grams for {labels:,} labels, which costs accuracy."
        return [warn("few_ngrams", f"{message} Raise it, or use {option('model', 'cnn')}.")]

    def summary(self, weights: Weights, rows: np.ndarray) -> Weights:
        sample, groups = rows_to_summarize(self._plan, rows)
        features = features_of(self._store.subset(self._stored.searchsorted(sample)), weights)
        if update := self.update:
            refuse_relabelling(self._plan, update.summary.groups, update.summary.means, groups, features)
        return ngram_summary(features, groups, weights, update)

    def _own(self, rows: np.ndarray) -> np.ndarray:
        return rows[self._plan.weights[rows] > 0] if self._plan.target else rows


def _row_limit(plan: Plan, context: RunContext, hasher: NgramHasher, budget: TimeBudget) -> tuple[int | None, str]:
    """The most rows that fit the settings, the memory and the time, judged by a pilot fit; and what limits them."""
    settings, total = plan.settings, len(plan.final_rows)
    limits = {"as max_rows says": settings.max_rows or total}
    # The pilot must be large enough to get the solver that all rows will.
    if total > 2 * (pilot_rows := max(_PILOT_ROWS, rows_for_many_labels(plan))):
        pilot_clock, rows = TimeBudget(), usable_rows(plan, pilot_rows)
        store = hasher.encode(plan.texts_of(rows))
        room = _affordable_cells(plan)
        limits["since more would not fit in memory"] = max(len(rows), int(room * len(rows) / (len(store.keys) + 1)))
        if budget.is_limited:
            for own in plan.by_target:
                is_own = own.weights[rows] > 0
                _fit(own, context, store, np.flatnonzero(is_own), rows[is_own])
            fits = len(plan.folds) + (not np.array_equal(plan.final_rows, plan.training_rows) or not plan.folds)
            per_row = (1 if has_many_labels(plan, rows) else _PILOT_MARGIN) * fits * pilot_clock.elapsed / len(rows)
            limits["to keep within time_budget"] = max(len(rows), budget.affords(per_row))
    cause = min(limits, key=limits.__getitem__)
    return limits[cause] if limits[cause] < total else settings.max_rows, cause


def _affordable_cells(plan: Plan) -> float:
    """How many n-grams, over all texts, fit in the memory that is free now."""
    free = _MEMORY_SHARE * available_memory()
    free -= min(free / 2, _BYTES_PER_WEIGHT * plan.settings.network["max_weights"])
    exact = free / _EXACT_BYTES_PER_CELL
    return exact if exact < _EXACT_SOLVER_CELLS else free / _BYTES_PER_CELL


def _fit(plan: Plan, context: RunContext, store: NgramStore, places: np.ndarray, rows: np.ndarray) -> Weights:
    """Fit the plan's `rows`, which are at these `places` in the store."""
    settings = plan.settings
    keys, document_counts = _document_counts(store, places)
    if not len(keys):
        raise InputError(f"{plan.datasets[0].name}: the training texts have no words. Check the text column.")
    common = (document_counts >= settings.min_count) | (keys >> KIND_SHIFT != CHARACTERS)
    keys, document_counts = keys[common], document_counts[common]
    if len(keys) > (room := _room_for_ngrams(plan, rows)):
        truth = plan.truth.subset(rows)
        kept = np.sort(_most_informative(_counts_by_label(store, places, truth, keys), document_counts, truth)[:room])
        keys, document_counts = keys[kept], document_counts[kept]
    in_second = None
    if settings.network["ngram_weights"] == "auto" and plan.space.is_binary:
        found, counts = _document_counts(store, places[plan.y[rows] == 1])
        in_second = np.bincount(KeyIndex(keys).columns(found), counts, len(keys) + 1)[:-1]
    idf, cells = ngram_weights(document_counts, len(rows), in_second), int(document_counts.sum())
    if has_many_labels(plan, rows):
        features, solver = _features(store, places, keys, idf, cells, np.float32), _solver(plan, len(rows), True)
        kernel, bias = solve_on_shortlists(solver, features, plan, rows, context)
        return {"keys": keys, "idf": idf, **stored_sparsely(kernel, settings), "bias": bias}
    is_exact = cells <= _EXACT_SOLVER_CELLS
    features = _features(store, places, keys, idf, cells, np.float64 if is_exact else np.float32)
    kernel, bias = solve(_solver(plan, len(rows), is_exact), features, plan, rows, context)
    return {"keys": keys, "idf": idf, "kernel": kernel, "bias": bias}


def _room_for_ngrams(plan: Plan, rows: np.ndarray) -> int:
    cells = plan.settings.network["max_weights"] * (_SPARSE_CELLS_PER_WEIGHT if has_many_labels(plan, rows) else 1)
    return max(1, cells // len(plan.space.classes))


def _solver(plan: Plan, row_count: int, is_exact: bool) -> BaseEstimator:
    settings = plan.settings
    if is_exact:
        return LinearSVC(C=settings.inverse_penalty, dual=True, tol=0.01, random_state=settings.seed)
    return SGDClassifier(
        "modified_huber",
        alpha=1 / (settings.inverse_penalty * row_count),
        learning_rate="constant",
        eta0=_SGD_RATE,
        max_iter=_SGD_EPOCHS,
        tol=None,
        average=True,
        random_state=settings.seed,
    )


def _document_counts(store: NgramStore, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys, and the number of texts that have each."""
    found = [np.unique(block.keys, return_counts=True) for _, block in store.blocks(places, _CELLS_TO_SORT)]
    if len(found) == 1:
        return found[0]
    keys = np.unique(np.concatenate([some for some, _ in found]))
    counts = np.zeros(len(keys), np.int64)
    for some, own in found:
        counts[np.searchsorted(keys, some)] += own
    return keys, counts


def _features(
    store: NgramStore, places: np.ndarray, keys: np.ndarray, idf: np.ndarray, cells: int, dtype: type
) -> csr_matrix:
    values: np.ndarray = np.empty(cells, dtype)
    columns = np.empty(cells, np.int32)
    offsets, index = np.zeros(len(places) + 1, np.int64), KeyIndex(keys)
    for span, block in store.blocks(places):
        own_values, own_columns, own_offsets = weigh(block, index, idf)
        start, stop = offsets[span.start], offsets[span.start] + len(own_values)
        values[start:stop], columns[start:stop] = own_values, own_columns
        offsets[span.start : span.stop + 1] = start + own_offsets
    return csr_matrix((values, columns, offsets), shape=(len(places), len(keys)))


def _counts_by_label(store: NgramStore, places: np.ndarray, truth: LabelMatrix, keys: np.ndarray) -> csr_matrix:
    """For each label and each of `keys`, the number of texts that have both."""
    ones = np.ones(len(truth.rows), np.float32)
    labels = csr_matrix((ones, (truth.rows, truth.labels)), (truth.row_count, len(truth.names)))
    parts, index = [], KeyIndex(keys)
    for span, block in store.blocks(places):
        _, columns, offsets = weigh(block, index, np.ones(len(keys) + 1, np.float32))
        has_key = csr_matrix((np.ones(len(columns), np.float32), columns, offsets), (len(block), len(keys)))
        parts.append((labels[span].T @ has_key).tocsr())
        # Adding parts of like size keeps the sums from taking quadratic time.
        while len(parts) > 1 and parts[-2].nnz <= 2 * parts[-1].nnz:
            parts.append(parts.pop() + parts.pop())
    return sum(parts[1:], parts[0])


def _most_informative(by_label: csr_matrix, document_counts: np.ndarray, truth: LabelMatrix) -> np.ndarray:
    """The n-grams' positions, starting with those that are both frequent and tied to one label."""
    together = by_label.tocoo()
    expected = document_counts[together.col] * (truth.counts() / truth.row_count)[together.row]
    evidence = np.zeros(together.shape[1])
    np.maximum.at(evidence, together.col, together.data * np.log(together.data / expected) - together.data + expected)
    return np.argsort(-evidence, kind="stable")


def _engine(plan: Plan, weights: Weights) -> LinearEngine:
    return LinearEngine(weights, len(plan.space.classes))
