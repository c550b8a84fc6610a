"""The `svm` trainer: fits the n-gram model with scikit-learn's linear SVM."""

import numpy as np
import psutil
from scipy.sparse import csr_matrix
from scipy.special import logit
from sklearn.svm import LinearSVC

from textclf.budget import TimeBudget
from textclf.errors import InputError
from textclf.findings import warn, warn_all
from textclf.runtime.engines.linear import LinearEngine, weigh
from textclf.runtime.stored_model import Member
from textclf.stop import Stop
from textclf.text.ngrams import CHARACTERS, KIND_SHIFT, NgramHasher, NgramStore
from textclf.text.truncation import Truncation
from textclf.training.context import Interrupted, RunContext
from textclf.training.planning.plan import Plan
from textclf.training.result import TrainerOutput
from textclf.training.trainers.linear import cross_fit, sample_findings, solve, usable_rows

Weights = dict[str, np.ndarray]

_PILOT_ROWS = 1000
# Fitting takes longer than in proportion to the rows, as the weights outgrow the processor's caches.
_PILOT_MARGIN = 2.0
# For one n-gram of one text: the store, the matrix, the solver's copy, and the arrays in between.
_BYTES_PER_CELL = 80
_MEMORY_SHARE = 0.6
_MIN_WEIGHT = 0.25
_FEW_NGRAMS_PER_LABEL = 100


def train_ngrams(plan: Plan, context: RunContext) -> TrainerOutput:
    settings, clock = plan.settings, TimeBudget(plan.settings.time_budget)
    sizes = settings.network["word_ngrams"], tuple(settings.network["character_ngrams"])
    hasher = NgramHasher(*sizes, Truncation.of(settings), plan.initialization.paired)
    try:
        limit, cause = _row_limit(plan, context, hasher, context.allowance or clock)
        usable = usable_rows(plan, limit)
        needed = np.union1d(usable, plan.validation_rows)
        store = hasher.encode(plan.texts_of(needed))
        findings = warn_all(hasher.truncation_findings(store.truncated_rows, len(store)))
        fitted = cross_fit(
            plan,
            usable,
            lambda rows: _fit(plan, context, store.subset(np.searchsorted(needed, rows)), rows),
            lambda weights, rows: _engine(plan, weights).logits(store, np.searchsorted(needed, rows)),
        )
    except Interrupted:
        return TrainerOutput(Stop("interrupted", "Interrupted before the solver was done."))
    features, labels = fitted.model["kernel"].shape
    if features == max(1, settings.network["max_weights"] // labels) < _FEW_NGRAMS_PER_LABEL * labels:
        message = f"max_weights leaves room for only {features:,} n-grams for {labels:,} labels, which costs accuracy."
        findings.append(warn("few_ngrams", f"{message} Raise it, or use --model cnn."))
    used = settings.model_copy(update={"max_rows": limit})
    return TrainerOutput(
        Stop("solved", f"Fitted a linear model over {len(fitted.model['keys']):,} n-grams."),
        members=[Member(used, hasher, fitted.model, plan.initialization.architecture)],
        engines=[_engine(plan, fitted.model)],
        logits=fitted.logits,
        rows=fitted.rows,
        seconds=clock.elapsed,
        findings=[*findings, *sample_findings(plan, usable, cause)],
        details={"refitted": fitted.refitted},
    )


def _row_limit(plan: Plan, context: RunContext, hasher: NgramHasher, budget: TimeBudget) -> tuple[int | None, str]:
    """The most rows that fit the settings, the memory and the time, judged by a pilot fit; and what limits them."""
    settings, total = plan.settings, len(plan.final_rows)
    limits = {"as max_rows says": settings.max_rows or total}
    if total > 2 * _PILOT_ROWS:
        pilot_clock, rows = TimeBudget(), usable_rows(plan, _PILOT_ROWS)
        store = hasher.encode(plan.texts_of(rows))
        room = _MEMORY_SHARE * psutil.virtual_memory().total / _BYTES_PER_CELL
        limits["since more would not fit in memory"] = max(len(rows), int(room * len(rows) / (len(store.keys) + 1)))
        if budget.is_limited:
            _fit(plan, context, store, rows)
            fits = len(plan.folds) + (not np.array_equal(plan.final_rows, plan.training_rows) or not plan.folds)
            per_row = _PILOT_MARGIN * fits * pilot_clock.elapsed / len(rows)
            limits["to keep within time_budget"] = max(len(rows), budget.affords(per_row))
    cause = min(limits, key=limits.__getitem__)
    return limits[cause] if limits[cause] < total else settings.max_rows, cause


def _fit(plan: Plan, context: RunContext, store: NgramStore, rows: np.ndarray) -> Weights:
    settings = plan.settings
    keys, places, document_counts = np.unique(store.keys, return_inverse=True, return_counts=True)
    if not len(keys):
        raise InputError(f"{plan.sources[0].name}: the training texts have no words. Check the text column.")
    common = np.flatnonzero((document_counts >= settings.min_count) | (keys >> KIND_SHIFT != CHARACTERS))
    room = max(1, settings.network["max_weights"] // len(plan.task.classes))
    kept = (
        common if len(common) <= room else np.sort(common[_most_informative(plan, store, rows, places, common)[:room]])
    )
    # The last value is for n-grams that are not kept, which count as if seen once.
    idf = 1 + np.log((1 + len(store)) / (1 + np.append(document_counts[kept], 1)))
    if settings.network["ngram_weights"] == "auto" and plan.targets.ndim == 1 and len(plan.task.classes) == 2:
        in_second = np.bincount(places, np.repeat(plan.targets[rows], np.diff(store.offsets)))
        idf = _log_count_ratios(in_second[kept], document_counts[kept])
    idf = idf.astype(np.float32)
    features = csr_matrix(weigh(store, keys[kept], idf), shape=(len(store), len(kept)), dtype=np.float64)
    solver = LinearSVC(C=settings.inverse_penalty, dual=True, tol=0.01, random_state=settings.seed)
    kernel, bias = solve(solver, features, plan, rows, context)
    return {"keys": keys[kept], "idf": idf, "kernel": kernel, "bias": bias}


def _most_informative(
    plan: Plan, store: NgramStore, rows: np.ndarray, places: np.ndarray, among: np.ndarray
) -> np.ndarray:
    """The positions in `among`, starting with the n-grams that are both frequent and tied to one label."""
    truth, ones = plan.truth.subset(rows), np.ones(len(places), np.float32)
    labels = csr_matrix(
        (np.ones(len(truth.rows), np.float32), (truth.labels, truth.rows)), (len(truth.names), len(rows))
    )
    together = (labels @ csr_matrix((ones, places, store.offsets))).tocoo()
    expected = np.bincount(places)[together.col] * (truth.counts() / len(rows))[together.row]
    evidence = np.zeros(together.shape[1])
    np.maximum.at(evidence, together.col, together.data * np.log(together.data / expected) - together.data + expected)
    return np.argsort(-evidence[among], kind="stable")


def _log_count_ratios(in_second: np.ndarray, in_both: np.ndarray) -> np.ndarray:
    """How strongly each n-gram leans to one of two labels (Wang and Manning 2012), and last an unseen one."""
    usual = (in_second.sum() + 1) / (in_both.sum() + 2)
    shares = (in_second + 2 * usual) / (in_both + 2)
    return _MIN_WEIGHT + np.append(np.abs(logit(shares) - logit(usual)), 1)


def _engine(plan: Plan, weights: Weights) -> LinearEngine:
    return LinearEngine(weights, len(plan.task.classes))
