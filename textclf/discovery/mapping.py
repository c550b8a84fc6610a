"""Lays the texts out in a plane: the categories by t-SNE, and each text near its own."""

import numpy as np
from scipy.special import softmax
from sklearn.manifold import TSNE

# How far a text is drawn towards the other categories that it is near, and how far a category's texts spread.
_TEMPERATURE, _PULL, _SPREAD = 0.1, 0.35, 0.16


def places_of(vectors: np.ndarray, groups: np.ndarray, centres: np.ndarray, seed: int) -> np.ndarray:
    """From 0 to 1. Mapping every text by t-SNE would take longer than finding the categories."""
    used, groups = np.unique(groups, return_inverse=True)
    centres, count = centres[used], len(used)
    if count < 5:
        angles = 2 * np.pi * np.arange(count) / count
        anchors = np.c_[np.cos(angles), np.sin(angles)] * (count > 1)
    else:
        anchors = TSNE(perplexity=min(10, (count - 1) / 2), metric="cosine", random_state=seed).fit_transform(centres)
    anchors = _within_the_square(anchors)
    places = (1 - _PULL) * anchors[groups] + _PULL * softmax(vectors @ centres.T / _TEMPERATURE, axis=1) @ anchors
    for group in range(count):
        own = vectors[groups == group] - vectors[groups == group].mean(axis=0)
        if len(own) > 2:
            offsets = np.linalg.svd(own, full_matrices=False)[0][:, :2] * np.sqrt(len(own))
            places[groups == group] += _SPREAD * np.sqrt(len(own) / len(vectors)) * offsets
    return _within_the_square(places)


def _within_the_square(places: np.ndarray) -> np.ndarray:
    extent = np.ptp(places, axis=0)
    return 0.5 + (places - places.min(axis=0) - extent / 2) / np.maximum(extent, 1e-9)
