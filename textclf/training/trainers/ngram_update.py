"""Goes on from an n-gram model without its rows, and keeps the summary of the rows that makes that possible."""

import numpy as np
from scipy.sparse import csr_matrix

from textclf.model.engines.linear import SPARSE_KERNEL, KeyIndex, weigh
from textclf.model.member import Member
from textclf.settings import Settings
from textclf.text.ngrams import CHARACTERS, KIND_SHIFT, NgramStore
from textclf.training.context import RunContext
from textclf.training.planning.plan import Plan
from textclf.training.replay.groups import Groups
from textclf.training.replay.ngram_summary import NgramSummary
from textclf.training.replay.retention import Retention
from textclf.training.replay.svm_update import Svm, SvmUpdate
from textclf.training.trainers.linear import ngram_weights

Weights = dict[str, np.ndarray]

#: The summary takes at most this share of the weights' size in int8.
SUMMARY_SHARE = 0.45
# Rare features that lie at random make a stand-in harder to fit than a real row.
_WEIGHT_WITH_RARE_FEATURES = 0.72
# So a sparse kernel, with its further n-grams, is no larger than a whole one of `max_weights` in int8.
_WEIGHTS_PER_SPARSE_ENTRY = 6


class NgramUpdate:
    """The earlier model with room for the n-grams that are `found` in so many `documents` of `row_count` new rows."""

    def __init__(self, plan: Plan, earlier: Member, found: np.ndarray, documents: np.ndarray, row_count: int) -> None:
        assert plan.base_model and earlier.summary
        old, settings = earlier.float_weights(), plan.settings
        is_new = ~np.isin(found, old["keys"]) & (
            (documents >= settings.min_count) | (found >> KIND_SHIFT != CHARACTERS)
        )
        room = max(
            settings.network["max_weights"] // len(plan.space.classes) - len(old["keys"]), len(old["keys"]) // 10
        )
        keys = np.union1d(old["keys"], found[is_new][np.argsort(-documents[is_new], kind="stable")[:room]])
        # A new n-gram starts with the weight that it had as an unknown one.
        idf, kernel = np.full(len(keys) + 1, old["idf"][-1]), np.zeros((len(keys), len(old["bias"])), np.float32)
        places = np.searchsorted(keys, old["keys"])
        idf[places], kernel[places] = old["idf"][:-1], _dense_kernel(old)
        self._settings, self._is_sparse = settings, "kernel" not in old
        self.summary = NgramSummary.from_arrays(earlier.summary, plan.base_model.labels, places, len(keys))
        self.scale, rare = float(earlier.summary["scale"][0]), None
        if _weighs_by_idf(old["idf"]):
            (earlier_rows, earlier_documents), counts = _counts_behind(old["idf"]), np.zeros(len(keys))
            counts[places] = earlier_documents
            if len(plan.base_model.labels.new_columns):
                rare = self.summary.rare_features(counts / earlier_rows, idf[:-1], np.random.default_rng(settings.seed))
            is_kept = np.isin(found, keys)
            counts[keys.searchsorted(found[is_kept])] += documents[is_kept]
            idf = ngram_weights(counts, earlier_rows + row_count, None)
        self._vocabulary, start = {"keys": keys, "idf": idf}, Svm(kernel, old["bias"], self.scale)
        self._solver = SvmUpdate(
            plan,
            start,
            self.summary,
            settings.inverse_penalty,
            weight_against_new_labels=1 if rare is None else _WEIGHT_WITH_RARE_FEATURES,
            rare_features=rare,
        )

    def fit(self, store: NgramStore, rows: np.ndarray, context: RunContext) -> Weights:
        """`store` has these rows of the plan."""
        kernel, bias, self.scale = self._solver.fit(features_of(store, self._vocabulary), rows, context.check_in)
        stored = stored_sparsely(kernel, self._settings) if self._is_sparse else {"kernel": kernel}
        return {**self._vocabulary, **stored, "bias": bias}

    def retention(self, weights: Weights) -> Retention:
        return self._solver.retention(Svm(_dense_kernel(weights), weights["bias"]))


def stored_sparsely(kernel: np.ndarray | csr_matrix, settings: Settings) -> Weights:
    """The largest weights of a kernel for many labels, as far as `max_weights` leaves room."""
    kernel, most = csr_matrix(kernel), max(1, settings.network["max_weights"] // _WEIGHTS_PER_SPARSE_ENTRY)
    if kernel.nnz > most:
        kernel.data[np.argpartition(np.abs(kernel.data), -most)[:-most]] = 0
        kernel.eliminate_zeros()
    labels = kernel.indices.astype(np.min_scalar_type(kernel.shape[1]))
    return dict(zip(SPARSE_KERNEL, (kernel.data.astype(np.float16), labels, kernel.indptr), strict=True))


def _dense_kernel(weights: Weights) -> np.ndarray:
    if "kernel" in weights:
        return weights["kernel"]
    (values, labels, starts), shape = (
        (weights[name] for name in SPARSE_KERNEL),
        (len(weights["keys"]), len(weights["bias"])),
    )
    return csr_matrix((values.astype(np.float32), labels, starts), shape).toarray()


def _weighs_by_idf(weights: np.ndarray) -> bool:
    """Under the other rule of `ngram_weights`, for two labels, n-grams that lean to neither weigh less than any idf."""
    return bool(weights.min() >= 1 and weights.max() <= weights[-1])


def _counts_behind(idf: np.ndarray) -> tuple[int, np.ndarray]:
    """The number of rows, and how many of them had each n-gram."""
    row_count = round(2 * np.exp(float(idf[-1]) - 1) - 1)
    return row_count, ((1 + row_count) / np.exp(idf[:-1].astype(float) - 1) - 1).round()


def features_of(store: NgramStore, weights: Weights) -> csr_matrix:
    return csr_matrix(weigh(store, KeyIndex(weights["keys"]), weights["idf"]), (len(store), len(weights["keys"])))


def ngram_summary(features: csr_matrix, rows: Groups, weights: Weights, update: NgramUpdate | None = None) -> Weights:
    """What a member keeps of the `rows` with these `features`, and of the earlier ones of an `update`."""
    room = SUMMARY_SHARE * sum(array.size if name == "kernel" else array.nbytes for name, array in weights.items())
    summary = NgramSummary.of(features, rows, room, update.summary if update else None)
    return summary.arrays() | {"scale": np.array([update.scale if update else 1], np.float32)}
