"""A network's tokens, and the runs of tokens of its linear branch, as sparse features."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import csr_matrix, diags
from sklearn.preprocessing import normalize

from textclf.text.ngrams import NgramHasher
from textclf.text.token_ngrams import run_rows
from textclf.text.token_store import TokenStore
from textclf.text.tokenizer import Tokenizer
from textclf.text.truncation import Truncation
from textclf.training.replay.groups import Groups
from textclf.training.replay.ngram_summary import NgramSummary
from textclf.training.trainers.linear import ngram_weights

_CHARACTER_LENGTHS = (2, 3, 4, 5)
#: What the logits of a network and of its solved branch are multiplied by, unless validation rows know better.
USUAL_SHARES = (0.6, 2.5)
#: A network's summary takes at most this share of its weights' size in int8.
SUMMARY_SHARE = 0.2


def run_counts(store: TokenStore, rows: np.ndarray, vocabulary_size: int, buckets: int) -> csr_matrix:
    """For each of these rows, how often it has each token; and with `buckets`, each hashed run of tokens."""
    sequences = store.sequences(rows)
    starts, lengths = store.offsets[sequences], store.offsets[sequences + 1] - store.offsets[sequences]
    ids = store.ids[np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())]
    owners, texts, columns = store.owners(rows).repeat(lengths), [], []
    for extra, found in enumerate(run_rows(ids, vocabulary_size, buckets) if buckets else [ids]):
        within = owners[extra:] == owners[: len(owners) - extra]
        texts.append(owners[extra:][within])
        columns.append(found[within])
    cells = np.concatenate(texts), np.concatenate(columns)
    return csr_matrix((np.ones(len(cells[0])), cells), (len(rows), vocabulary_size + buckets))


def character_ngrams(tokenizer: Tokenizer) -> csr_matrix:
    """For each token, how often it has each character n-gram. One of a single character has none."""
    spelled = [tokenizer.token(index).strip("#▁Ġ") for index in range(tokenizer.vocabulary_size)]
    special = tokenizer.special_ids
    spelled = [word if len(word) > 1 and index not in special else "" for index, word in enumerate(spelled)]
    store = NgramHasher(0, _CHARACTER_LENGTHS, Truncation(64)).encode(spelled)
    distinct, columns = np.unique(store.keys, return_inverse=True)
    return csr_matrix((store.counts.astype(float), columns, store.offsets), (len(spelled), len(distinct)))


def token_features(store: TokenStore, rows: np.ndarray, vocabulary_size: int, norms: np.ndarray | None) -> csr_matrix:
    """What the linear branch with these `norms` reads. Without one, the tokens alone, the rarer counting more."""
    if norms is None:
        counts = run_counts(store, rows, vocabulary_size, 0)
        return normalize(counts @ diags(ngram_weights(counts.getnnz(axis=0), len(rows), None)[:-1]))
    counts = run_counts(store, rows, vocabulary_size, len(norms) - vocabulary_size)
    return (diags(1 / np.sqrt(np.maximum(counts @ norms, 1e-12))) @ counts @ diags(np.sqrt(norms))).tocsr()


def branch_norms(weights: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """Those of the solved linear branch among a network's weights, if it has one."""
    return next((array for name, array in weights.items() if name.endswith("solved_ngrams/norms")), None)


def network_summary(
    features: csr_matrix,
    rows: Groups,
    weights: Mapping[str, np.ndarray],
    branch_shares: Sequence[float],
    earlier: NgramSummary | None = None,
) -> dict[str, np.ndarray]:
    """What a network keeps of `rows`. `branch_shares` are what its own logits and its branch's were multiplied by."""
    summary = NgramSummary.of(features, rows, SUMMARY_SHARE * sum(array.size for array in weights.values()), earlier)
    return summary.arrays() | {"branch_shares": np.array(branch_shares, np.float32)}
