"""Goes on from a `cnn`, an `rnn` or a user's network without its rows.

The network rehearses bags of tokens that are drawn from its summary, and learns to answer them as it did. Its linear
branch is updated as `ngram` is.
"""

from dataclasses import replace
from itertools import product
from typing import cast

import keras
import numpy as np
from scipy.sparse import csr_matrix, diags, hstack, vstack
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from textclf.networks.growing import carry_over
from textclf.networks.keras_engine import KerasEngine
from textclf.text.token_store import TokenStore
from textclf.text.tokenizer import Tokenizer
from textclf.training.loop.batches import InMemoryBatches
from textclf.training.planning.plan import Plan
from textclf.training.replay.groups import StandIns
from textclf.training.replay.ngram_summary import NgramSummary
from textclf.training.replay.retention import Retention
from textclf.training.replay.svm_update import Svm, SvmUpdate
from textclf.training.trainers.linear import ngram_weights
from textclf.training.trainers.linear_branch import INVERSE_PENALTY, for_each_logit
from textclf.training.trainers.token_features import USUAL_SHARES, character_ngrams, run_counts, token_features

# About the share of a word's squared weight in the branch that is its character n-grams'.
_SPELLING_SHARE = 0.75
# Where a bag of a pair's tokens is cut in two.
_FIRST_TEXT_SHARE = 0.75
# The network learns less from stand-ins than its branch does. So its share of the logits is multiplied by that of the
# earlier rows among all, to this power.
_FADING = 1.5
# Stand-ins lack most runs of tokens, which makes them easier to tell from a new label than real rows are.
_WEIGHT_AGAINST_NEW_LABELS = 1.6


def start_from_earlier(network: keras.Model, plan: Plan, tokenizer: Tokenizer) -> None:
    assert plan.base_model and plan.initialization.earlier
    earlier = plan.initialization.earlier
    tokens = cast(Tokenizer, earlier.tokenizer).vocabulary_size, tokenizer.vocabulary_size
    carry_over(network, earlier, plan.base_model.labels.columns, len(plan.space.classes), tokens)


class NetworkUpdate:
    """Gives `network` the earlier weights. `engine` runs it without its branch, and `store` has the plan's rows."""

    def __init__(
        self, plan: Plan, network: keras.Model, engine: KerasEngine, tokenizer: Tokenizer, store: TokenStore
    ) -> None:
        earlier = plan.initialization.earlier
        assert plan.base_model and earlier and earlier.summary
        start_from_earlier(network, plan, tokenizer)
        self._plan, self._engine, self._tokenizer, self._store = plan, engine, tokenizer, store
        self._labels, self._random = plan.base_model.labels, np.random.default_rng(plan.settings.seed)
        buckets, size = earlier.architecture.get("solved_buckets", 0), tokenizer.vocabulary_size
        self._branch = network.get_layer("solved_ngrams") if buckets else None
        old_size = cast(Tokenizer, earlier.tokenizer).vocabulary_size
        places = np.append(np.arange(old_size), size + np.arange(buckets))
        self.summary = NgramSummary.from_arrays(earlier.summary, self._labels, places, size + buckets)
        self.shares, self.retention = earlier.summary["branch_shares"].tolist(), cast(Retention | None, None)
        if self._branch is not None:
            # The network trains at its own scale.
            self._head = network.get_layer("logits")
            kernel, bias = (array / for_each_logit(plan, self.shares)[0] for array in self._head.get_weights())
            # A new label starts as the average of the others.
            for own, whole in product(plan.by_target, (kernel, bias)):
                assert own.base_model
                array, labels = whole[..., own.logit_span], own.base_model.labels
                array[..., labels.new_columns] = array[..., labels.columns].mean(axis=-1, keepdims=True)
            self._head.set_weights([kernel, bias])
        else:
            # Only the network can forget, so it is tried on other bags than those that it rehearses.
            self._tried, self._tried_store = self._bags()
            self._before = self._earlier_logits(self._tried_store)

    def batches(self, rows: np.ndarray) -> InMemoryBatches:
        """These rows of the plan with their labels, and stand-ins with the earlier answers."""
        plan, store, (stand_ins, bags) = self._plan, self._store, self._bags()
        # The new labels are to get none of the probability.
        answers = plan.space.probabilities(self._labels.widened(self._earlier_logits(bags), -np.inf))
        # A correction must not drown among the stand-ins of many rows, but a new label must get only its share.
        weights = np.minimum(stand_ins.weights, 1)
        if len(self._labels.new_columns):
            # Otherwise the network would learn that any text whose words are in order has a new label.
            store, weights = _shuffled(store, self._random), stand_ins.weights
        weights = np.append(plan.weights, weights)
        rows = np.append(rows, len(store) + np.arange(len(bags)))
        return InMemoryBatches(
            store=store.followed_by(bags),
            rows=rows,
            targets=plan.with_target_weights(np.vstack([plan.truth.dense(self._labels.count), answers])),
            weights=(weights / weights[rows].mean()).astype(np.float32),
            place=lambda row: plan.place(row) if row < len(plan.texts) else "a stand-in for the earlier rows",
        )

    def finish(self, rows: np.ndarray) -> None:
        """Once the network is trained on `rows`: update its branch, and measure what it has kept."""
        if self._branch is None:
            after = self._engine.logits(self._tried_store, np.arange(len(self._tried_store)))
            self.retention = Retention.of(self._plan, self._tried.labels, self._tried.weights, self._before, after)
            return
        table, norms, bias = self._branch.get_weights()
        old, spellings = self._labels.columns, self._spellings(rows)
        kernel = table[:, old] / np.sqrt(np.where(norms, norms, 1))[:, None]
        is_new = norms[: spellings.shape[0]] == 0
        if is_new.any() and spellings.nnz:
            # A new token starts with what its character n-grams mean in the earlier ones.
            ridge = Ridge(1 / _SPELLING_SHARE - 1, fit_intercept=False, solver="sparse_cg", tol=0.01)
            ridge.fit(spellings[~is_new], kernel[: len(is_new)][~is_new])
            kernel[np.flatnonzero(is_new)] = ridge.predict(spellings[is_new])
        norms = _with_new_tokens(norms, spellings.getnnz(axis=1) > 0)
        features, lengths = token_features(self._store, rows, len(is_new), norms), np.sqrt(norms)[:, None]
        basis, earlier_rows = _spelling_basis(spellings, len(norms)), self.summary.groups.weights.sum()
        fading, tables, retentions, shares = float(earlier_rows / (earlier_rows + len(rows))) ** _FADING, [], [], []
        for own, network_share, branch_share in zip(
            self._plan.by_target, self.shares[::2], self.shares[1::2], strict=True
        ):
            assert own.base_model
            span = own.base_model.model.logit_span
            solver = SvmUpdate(
                own,
                Svm(kernel[:, span], bias[old][span], branch_share),
                replace(self.summary, groups=self.summary.groups.for_labels(own.logit_span)),
                INVERSE_PENALTY,
                weight_against_new_labels=_WEIGHT_AGAINST_NEW_LABELS,
                basis=basis,
            )
            updated = solver.fit(features, rows, lambda: None)
            retentions.append(solver.retention(updated))
            # The branch takes over what the network gives up, so that the calibration still holds.
            gain = 1 + network_share * (1 - fading) * USUAL_SHARES[1] / USUAL_SHARES[0] / branch_share
            tables.append((gain * updated.kernel * lengths, gain * updated.bias))
            shares += [network_share * fading, gain * updated.scale]
        table, bias = map(np.hstack, zip(*tables, strict=True))
        self._head.set_weights([for_each_logit(self._plan, shares)[0] * array for array in self._head.get_weights()])
        self._branch.set_weights([table, norms, bias])
        self.shares, self.retention = shares, Retention.concat(retentions)

    def _earlier_logits(self, bags: TokenStore) -> np.ndarray:
        return self._engine.logits(bags, np.arange(len(bags)))[:, self._labels.columns]

    def _bags(self) -> tuple[StandIns, TokenStore]:
        """Stand-ins, and their tokens in a random order."""
        stand_ins, tokenizer = self.summary.stand_ins(self._random), self._tokenizer
        tokens = csr_matrix(stand_ins.features[:, : tokenizer.vocabulary_size])
        # No sequence may be empty.
        bags = [
            self._random.permutation(ids)[: tokenizer.truncation.max_length] if len(ids) else [self._store.pad_id]
            for ids in np.split(tokens.indices, tokens.indptr[1:-1])
        ]
        lengths = np.array(list(map(len, bags)))
        pair_starts = np.ceil(_FIRST_TEXT_SHARE * lengths).astype(np.int64) if tokenizer.paired else None
        ids, offsets = np.concatenate(bags).astype(self._store.ids.dtype), np.append(0, np.cumsum(lengths))
        return stand_ins, replace(self._store, ids=ids, offsets=offsets, row_starts=None, pair_starts=pair_starts)

    def _spellings(self, rows: np.ndarray) -> csr_matrix:
        """Each token's character n-grams, weighted by their idf among the earlier rows and these, at length 1."""
        spellings, groups, size = (
            character_ngrams(self._tokenizer),
            self.summary.groups,
            self._tokenizer.vocabulary_size,
        )
        earlier, row_count = np.maximum(groups.weights @ self.summary.rates, 1)[:size], groups.weights.sum() + len(rows)
        documents = (earlier + run_counts(self._store, rows, size, 0).getnnz(axis=0)) @ spellings
        return normalize(spellings @ diags(ngram_weights(np.minimum(documents, row_count), row_count, None)[:-1]))


def _with_new_tokens(norms: np.ndarray, is_spelled: np.ndarray) -> np.ndarray:
    """A new token gets the usual norm of one with character n-grams, or of one without."""
    grown, tokens = norms.copy(), norms[: len(is_spelled)]
    for kind in (is_spelled, ~is_spelled):
        grown[np.flatnonzero(kind & (tokens == 0))] = np.median(np.append(tokens[kind & (tokens > 0)], norms.max()))
    return grown


def _spelling_basis(spellings: csr_matrix, table_rows: int) -> csr_matrix:
    """Each row of the table as itself and its character n-grams, so that similar words change together."""
    spelled = vstack([spellings, csr_matrix((table_rows - spellings.shape[0], spellings.shape[1]))], "csr")
    own = np.sqrt(1 - _SPELLING_SHARE * (spelled.getnnz(axis=1) > 0))
    return hstack([diags(own), np.sqrt(_SPELLING_SHARE) * spelled], "csr", np.float32)


def _shuffled(store: TokenStore, random: np.random.Generator) -> TokenStore:
    """Each text's tokens in a random order."""
    starts = (
        store.offsets[:-1]
        if store.pair_starts is None
        else np.union1d(store.offsets[:-1], store.offsets[:-1] + store.pair_starts)
    )
    texts = np.searchsorted(starts, np.arange(len(store.ids)), side="right")
    return replace(store, ids=store.ids[np.lexsort([random.random(len(texts)), texts])])
