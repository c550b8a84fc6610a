"""Chooses the rows that are held out for validation."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from textclf.data.label_matrix import LabelMatrix

_MIN_CLUSTERS = 3


def held_out_rows(
    truth: LabelMatrix,
    links: list[np.ndarray],
    fraction: float,
    seed: int,
    barred: np.ndarray | None = None,
    *,
    like: np.ndarray | None = None,
) -> np.ndarray:
    """About `fraction` of each label's rows, in rising order. No `barred` row is among them.

    Where `like` flags the rows that stand for real use, the labels have the shares that they have among those.

    Rows that share a value in any array of `links` stay on one side, and every label keeps a row in training.
    scikit-learn's grouped splitters promise neither the latter nor a result for labels with few rows.
    """
    clusters = cluster_numbers(links)
    sizes = np.bincount(clusters)
    # Rows without a label form one more stratum.
    unlabelled = np.setdiff1d(np.arange(truth.row_count), truth.rows)
    rows = np.concatenate([truth.rows, unlabelled])
    labels = np.concatenate([truth.labels, np.full(len(unlabelled), len(truth.names))])
    table = csr_array((np.ones(len(rows), np.int64), (clusters[rows], labels)))
    totals = np.bincount(labels)
    wanted, share = totals, fraction
    if like is not None and like.any():
        wanted = np.bincount(labels[like[rows]], minlength=len(totals))
        share = min(1.0, fraction * (truth.row_count / like.sum()))
    # Rounding the running total gives some of many tiny labels a row, where rounding each would give none any.
    quotas = np.diff(np.floor(np.cumsum(wanted) * share + 0.5), prepend=0).tolist()
    left, totals_list = totals.tolist(), totals.tolist()
    bounds, table_labels, table_counts = table.indptr.tolist(), table.indices.tolist(), table.data.tolist()

    def members(cluster: int) -> list[tuple[int, int]]:
        span = slice(bounds[cluster], bounds[cluster + 1])
        return list(zip(table_labels[span], table_counts[span], strict=True))

    def leaves_every_label(cluster: int) -> bool:
        return all(count < left[label] for label, count in members(cluster))

    order = _allowed(np.random.default_rng(seed).permutation(len(sizes)), clusters, barred).tolist()
    chosen, room = [], fraction * truth.row_count
    for cluster in order:
        rarest, count = min(members(cluster), key=lambda member: totals_list[member[0]])
        # A cluster is taken if that brings its rarest label, and the whole, nearer to their shares.
        if count / 2 <= quotas[rarest] and sizes[cluster] / 2 <= room and leaves_every_label(cluster):
            chosen.append(cluster)
            room -= sizes[cluster]
            for label, count in members(cluster):
                quotas[label] -= count
                left[label] -= count
    if not chosen and fraction * truth.row_count >= 1:
        # Every group is far larger than the share asked for, so the smallest one will have to do.
        fitting = [
            cluster for cluster in order if 2 * sizes[cluster] <= truth.row_count and leaves_every_label(cluster)
        ]
        chosen = sorted(fitting, key=sizes.__getitem__)[:1]
    return np.flatnonzero(np.isin(clusters, chosen))


def fold_rows(
    truth: LabelMatrix,
    links: list[np.ndarray],
    count: int,
    seed: int,
    barred: np.ndarray | None = None,
    *,
    described: bool = False,
) -> list[np.ndarray]:
    """`count` sets of rows, each with its share of every label, and with linked rows in one set.

    The rows of a very rare label are in no set: without one of them, the label would nearly always lose. That is not so
    if the labels are `described`.
    """
    clusters = cluster_numbers(links)
    pairs = np.unique(np.stack([truth.labels, clusters[truth.rows]], axis=1), axis=0)
    spread = np.bincount(pairs[:, 0])
    # Each cluster goes with its rarest label, which is assigned last.
    pairs = pairs[np.argsort(-spread[pairs[:, 0]], kind="stable")]
    rarest = np.full(clusters.max() + 1, -1)
    rarest[pairs[:, 1]] = pairs[:, 0]
    order = _allowed(np.random.default_rng(seed).permutation(len(rarest)), clusters, barred)
    order = order[np.argsort(rarest[order], kind="stable")]
    order = order[~np.isin(order, pairs[spread[pairs[:, 0]] < (0 if described else _MIN_CLUSTERS), 1])]
    return [np.flatnonzero(np.isin(clusters, order[fold::count])) for fold in range(count)]


def latest_rows(
    times: np.ndarray, clusters: np.ndarray, fraction: float, barred: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """About the latest `fraction` of the rows, and the earlier ones to train on. The times must not all be equal.

    A cluster that began earlier is held out only if too few are new, since its earlier rows are then lost to training.
    """
    moments, counts = np.unique(times, return_counts=True)
    later_rows = len(times) - np.cumsum(counts)[:-1]
    is_late = times >= moments[1 + np.abs(np.log(later_rows / (fraction * len(times)))).argmin()]
    early, late = (np.bincount(clusters, flags) for flags in (~is_late, is_late & ~barred))
    order = np.flatnonzero(late)
    order = order[np.argsort(early[order] / late[order], kind="stable")]
    is_needed = (early[order] == 0) | (np.cumsum(late[order]) - late[order] < late.sum() / 2)
    is_chosen = np.isin(clusters, order[is_needed & (np.cumsum(early[order]) <= early.sum() / 2)])
    return np.flatnonzero(is_chosen & is_late & ~barred), np.flatnonzero(~is_chosen & ~is_late)


def rows_never_held_out(
    truth: LabelMatrix, links: list[np.ndarray], among: np.ndarray, *, cross_validates: bool
) -> np.ndarray:
    """The rows that no seed would validate, since training needs them for a rare label that is marked in `among`."""
    clusters = cluster_numbers(links)
    labels, owners = np.unique(np.stack([truth.labels, clusters[truth.rows]], axis=1), axis=0).T
    rare = among & (np.bincount(labels, minlength=len(among)) < (_MIN_CLUSTERS if cross_validates else 2))
    return np.flatnonzero(np.isin(clusters, owners[rare[labels]]))


def _allowed(order: np.ndarray, clusters: np.ndarray, barred: np.ndarray | None) -> np.ndarray:
    return order if barred is None else order[~np.isin(order, clusters[barred])]


def cluster_numbers(links: list[np.ndarray]) -> np.ndarray:
    """For each row, a number that it shares with every row that it is linked to."""
    count = len(links[0])
    firsts = []
    for values in links:
        _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
        firsts.append(first[inverse])
    edges = (np.tile(np.arange(count), len(links)), np.concatenate(firsts))
    return connected_components(csr_array((np.ones(len(edges[0])), edges), shape=(count, count)), directed=False)[1]
