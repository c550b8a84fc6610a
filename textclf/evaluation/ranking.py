"""How well each label's scores rank its rows: its precision-recall curve, and the average precision under it."""

from dataclasses import replace

import numpy as np

from textclf.data.label_matrix import LabelMatrix
from textclf.evaluation.metrics import Evaluation


def precision_recall(truth: LabelMatrix, probabilities: np.ndarray, label: int) -> tuple[np.ndarray, np.ndarray]:
    """The precision and the recall at each score that a row of the label has, from the highest down."""
    scores = np.sort(probabilities[:, label])
    steps, counts = np.unique(probabilities[truth.rows[truth.labels == label], label], return_counts=True)
    hits = np.cumsum(counts[::-1])
    return hits / (len(scores) - np.searchsorted(scores, steps[::-1])), hits / max(1, counts.sum())


def with_average_precision(result: Evaluation, truth: LabelMatrix, probabilities: np.ndarray) -> Evaluation:
    """It is None for a label that has no rows, or that the model does not know."""
    per_label, counts = dict(result.per_label), truth.counts()
    for label, name in enumerate(truth.names):
        average = None
        if counts[label] and label < probabilities.shape[1]:
            precision, recall = precision_recall(truth, probabilities, label)
            average = float(np.diff(recall, prepend=0) @ precision)
        per_label[name] = {**per_label[name], "average_precision": average}
    return replace(result, per_label=per_label)
