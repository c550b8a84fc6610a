"""How much each row counts in the loss."""

import numpy as np

from textclf.data.arguments import Labels
from textclf.data.examples import Examples
from textclf.data.label_matrix import LabelMatrix
from textclf.errors import InputError, SettingsError
from textclf.model.labels.space import LabelSpace
from textclf.settings import Settings


def normalized_weights(settings: Settings, data: Examples, space: LabelSpace, truth: LabelMatrix) -> np.ndarray:
    """Each row's weight: its sample weight, times the mean weight of its labels. The mean over rows is 1."""
    # Each of several targets has class weights of its own.
    by_class = None if data.labels.targets else class_weights(settings, data.name, space, truth.counts())
    weights = row_weights(by_class, truth)
    weights *= data.rows.weights_or_ones
    if not weights.any():
        raise InputError(f"{data.name}: every row has weight 0, so nothing would be learned. Check the weights.")
    weights /= weights.max()
    return (weights / weights.mean()).astype(np.float32)


def class_weights(settings: Settings, data_name: str, space: LabelSpace, counts: np.ndarray) -> np.ndarray | None:
    if settings.class_weight == "none":
        return None
    if settings.class_weight == "balanced":
        return counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1))
    by_class, named = np.ones(len(counts)), space.encode(Labels(list(settings.class_weight)))
    if unknown := named.names[len(space.classes) :]:
        raise SettingsError(f"class_weight names {unknown[0]!r}, which is not a label in {data_name}. Remove it.")
    by_class[named.labels] = list(settings.class_weight.values())
    return by_class


def row_weights(by_class: np.ndarray | None, truth: LabelMatrix) -> np.ndarray:
    if by_class is None:
        return np.ones(truth.row_count)
    label_counts = np.bincount(truth.rows, minlength=truth.row_count)
    sums = np.bincount(truth.rows, weights=by_class[truth.labels], minlength=truth.row_count)
    return np.where(label_counts > 0, sums / np.maximum(label_counts, 1), 1)
