"""Fits the linear branch of `cnn` and `rnn` with the solver and the weighting of `ngram`, and adds it to the network.

Character n-grams count too. Those of a token are the same wherever it stands, so their weights fold into its row.
"""

from typing import NamedTuple

import keras
import numpy as np
from scipy.sparse import csr_matrix, diags, hstack
from sklearn.svm import LinearSVC

from textclf.fitting.blend import fit_blend
from textclf.settings import Architecture
from textclf.text.token_store import TokenStore
from textclf.text.tokenizer import Tokenizer
from textclf.training.context import RunContext
from textclf.training.planning.plan import Plan
from textclf.training.trainers.linear import ngram_weights, solve
from textclf.training.trainers.token_features import USUAL_SHARES, character_ngrams, run_counts

# Beyond these, the solver would take too much memory, and the branch is trained with the network.
_MAX_TEXT_BYTES, _MAX_LABELS = 8_000_000, 160
# The table has at most this many numbers for each of `ngram_buckets`, and this many rows for each byte of text.
_NUMBERS_PER_BUCKET, _ROWS_PER_BYTE = 24, 2
# How much all of a text's character n-grams count, beside its tokens and runs.
_CHARACTER_WEIGHT = 0.7
INVERSE_PENALTY = 0.7
# So many validation rows count as much as the usual shares do.
_ROWS_TO_TRUST, _LEAST_SHARE = 30, 0.05


class LinearBranch(NamedTuple):
    """The weights of `NgramLogits`, and its logits for all of the plan's rows."""

    table: np.ndarray
    norms: np.ndarray
    bias: np.ndarray
    logits: np.ndarray


def network_architecture(plan: Plan, context: RunContext) -> Architecture:
    """The plan's architecture, with `solved_buckets` if its linear branch is to come from the solver."""
    settings, labels, architecture = plan.settings, len(plan.space.classes), plan.initialization.architecture
    if plan.initialization.earlier or not (
        settings.solve_ngrams and settings.builder in ("cnn", "rnn") and settings.network["ngram_buckets"]
    ):
        return architecture
    size = sum(len("".join(text).encode(errors="replace")) for text in plan.texts)
    # The solver knows neither windows, nor which text of a pair a word is in, nor the user's loss.
    if (
        plan.stream
        or size > _MAX_TEXT_BYTES
        or labels > _MAX_LABELS
        or settings.long_text == "windows"
        or plan.initialization.paired
        or context.user.loss
    ):
        return architecture
    buckets = min(_NUMBERS_PER_BUCKET * settings.network["ngram_buckets"] // (labels + 1), _ROWS_PER_BYTE * size)
    # The hash mixes best under an odd number.
    return {**architecture, "solved_buckets": buckets | 1}


def solve_branch(
    plan: Plan, context: RunContext, tokenizer: Tokenizer, store: TokenStore, rows: np.ndarray, buckets: int
) -> LinearBranch:
    """Fit these of the plan's rows, whose tokens are in `store`."""
    size, rows = tokenizer.vocabulary_size, rows[plan.weights[rows] > 0]
    runs, spellings = run_counts(store, np.arange(len(store)), size, buckets), character_ngrams(tokenizer)
    tokens = runs[:, :size]
    run_weights = _weights(runs[rows], plan, rows)
    spellings = spellings @ diags(_weights(tokens[rows] @ spellings, plan, rows))
    norms, token_norms = np.square(run_weights), np.asarray(spellings.power(2).sum(axis=1)).ravel()
    balance = _CHARACTER_WEIGHT * (runs @ norms).sum() / max((tokens @ token_norms).sum(), 1e-9)
    # In a script whose tokens are single characters, the few longer ones must not outweigh the rest.
    balance = min(balance, _CHARACTER_WEIGHT)
    spellings, norms[:size] = spellings * np.sqrt(balance), norms[:size] + balance * token_norms
    lengths = np.sqrt(np.maximum(runs @ norms, 1e-12))

    used = np.flatnonzero(runs[rows].getnnz(axis=0))
    features = hstack([runs[rows][:, used] @ diags(run_weights[used]), tokens[rows] @ spellings], format="csr")
    solver = LinearSVC(C=INVERSE_PENALTY, dual=True, tol=0.01, random_state=plan.settings.seed)
    features, solved = (diags(1 / lengths[rows]) @ features).tocsr(), []
    for own in plan.by_target:
        is_own = own.weights[rows] > 0
        solved.append(solve(solver, features if is_own.all() else features[is_own], own, rows[is_own], context))
    kernel, bias = map(np.hstack, zip(*solved, strict=True))
    table = np.zeros((size + buckets, kernel.shape[1]), np.float32)
    table[used] = run_weights[used, None] * kernel[: len(used)]
    table[:size] += spellings @ kernel[len(used) :]
    return LinearBranch(table, norms, bias, runs @ table / lengths[:, None] + bias)


def branch_shares(plan: Plan, network_logits: np.ndarray | None, branch: LinearBranch) -> list[float]:
    """For each target, what the network's and the branch's logits are multiplied by.

    `network_logits` are the validation rows'.
    """
    if network_logits is None or not plan.has_enough_validation:
        return list(USUAL_SHARES) * len(plan.by_target)
    rows, shares = plan.validation_rows, []
    for own in plan.by_target:
        logits = own.own_logits([network_logits, branch.logits[rows]], rows)
        fitted = fit_blend(own.space, own.validation_truth, logits).shares
        trust = len(own.validation_rows) / (len(own.validation_rows) + _ROWS_TO_TRUST)
        shares += (np.maximum(fitted, _LEAST_SHARE) ** trust * np.array(USUAL_SHARES) ** (1 - trust)).tolist()
    return shares


def for_each_logit(plan: Plan, shares: list[float]) -> np.ndarray:
    """The network's share of each logit, and below it the branch's."""
    widths = [len(own.space.classes) for own in plan.by_target]
    return np.array(shares, np.float32).reshape(-1, 2).repeat(widths, axis=0).T


def add_branch(network: keras.Model, branch: LinearBranch, shares: np.ndarray) -> None:
    head = network.get_layer("logits")
    head.set_weights([shares[0] * array for array in head.get_weights()])
    network.get_layer("solved_ngrams").set_weights([shares[1] * branch.table, branch.norms, shares[1] * branch.bias])


def clear_branch(network: keras.Model) -> None:
    """A network that goes on from another has that one's branch."""
    layer = network.get_layer("solved_ngrams")
    layer.set_weights([np.zeros_like(array) for array in layer.get_weights()])


def _weights(counts: csr_matrix, plan: Plan, rows: np.ndarray) -> np.ndarray:
    """One weight for each column of `counts`, whose rows are these of the plan."""
    documents = counts.getnnz(axis=0)
    seen = documents > 0
    in_second = counts[plan.y[rows] == 1].getnnz(axis=0)[seen] if plan.space.is_binary else None
    known = ngram_weights(documents[seen], len(rows), in_second)
    weights = np.full(len(documents), known[-1], float)
    weights[seen] = known[:-1]
    return weights
