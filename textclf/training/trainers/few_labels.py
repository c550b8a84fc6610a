"""What helps a frozen encoder's head where labelled rows are few: the labels' descriptions, and unlabelled texts."""

import numpy as np
from scipy.special import softmax

from textclf.model.prototypes import unit_rows

# From this many rows a label on, an encoder's inner layers count in full. With few, they are mostly noise.
_ROWS_FOR_INNER_LAYERS = 100
_ROWS_TO_TRUST_THE_MEAN, _ROWS_TO_TRUST_THE_COUNTS = 10, 20
_ROUNDS, _TEMPERATURE, _PULL_OF_THE_ROWS, _CENTRING = 5, 0.028, 0.22, 0.5
# What the cosine with a label's centre adds to its logit where there are no rows.
_CENTRE_WEIGHT = 60.0


def inner_layer_weight(rows_per_label: float) -> float:
    return float(np.clip((rows_per_label / _ROWS_FOR_INNER_LAYERS) ** 0.25, 0.01, 1))


def among_the_texts(features: np.ndarray, is_described: np.ndarray) -> np.ndarray:
    """Descriptions differ from real texts in style, all alike. That is removed, or labels without rows would lose."""
    if is_described.all() or not is_described.any():
        return features
    real = features[~is_described]
    gap = (real.mean(axis=0) - features[is_described].mean(axis=0)) * len(real) / (len(real) + _ROWS_TO_TRUST_THE_MEAN)
    return features + is_described[:, None] * gap


def balancing_weights(targets: np.ndarray, rows_per_label: float) -> np.ndarray:
    """A few rows, least of all chosen ones, do not tell how common each label is. `targets` are 0/1 rows."""
    counts = np.maximum(targets @ targets.sum(axis=0) / np.maximum(targets.sum(axis=1), 1), 1)
    weights = counts ** (-1 / (1 + (rows_per_label / _ROWS_TO_TRUST_THE_COUNTS) ** 2))
    return weights / weights.mean()


def centre_head(
    vectors: np.ndarray, targets: np.ndarray, pool: np.ndarray, rows_per_label: float
) -> tuple[np.ndarray, np.ndarray]:
    """A kernel and a bias that score a text by its cosine with each label's centre among the `pool`'s vectors.

    A centre starts at the label's rows, and moves to the texts that are nearest to it, as in soft k-means. A label may
    have any share of the texts. Three things keep a common label from being split among the rare ones: the pull back
    to a label's rows grows with its share, the origin is the mean of the labels and not of the texts, and the fewer
    the labels, the more a text keeps to its first one.
    """
    counts = targets.sum(axis=0)
    means = targets.T @ vectors / np.maximum(counts, 1)[:, None]
    anchors = unit_rows(means - _CENTRING * means.mean(axis=0)) * (_PULL_OF_THE_ROWS * np.sqrt(counts))[:, None]
    shares = first = softmax(_scaled(unit_rows(pool)) @ unit_rows(means).T / _TEMPERATURE, axis=1)
    for _ in range(_ROUNDS):
        sizes = shares.sum(axis=0)
        origin = _CENTRING * (shares.T @ pool / (sizes + 2)[:, None]).sum(axis=0) / (sizes / (sizes + 2)).sum()
        texts = unit_rows(pool - origin)
        centres = unit_rows(shares.T @ texts + (sizes + 1)[:, None] * anchors)
        shares = softmax(_scaled(texts) @ centres.T / _TEMPERATURE + np.log(sizes + 1) / 2, axis=1)
        shares += (first - shares) * min(1, 2 / len(counts))
    usual_length = max(np.linalg.norm(pool - origin, axis=1).mean() * texts.var(axis=0).sum(), 1e-6)
    kernel = centres.T * _CENTRE_WEIGHT / (1 + rows_per_label) ** 1.6 / usual_length
    return kernel.astype(np.float32), (-origin @ kernel).astype(np.float32)


def _scaled(directions: np.ndarray) -> np.ndarray:
    """Some encoders put all texts close together, which would make every cosine alike."""
    return directions / max(directions.var(axis=0).sum(), 1e-6)
