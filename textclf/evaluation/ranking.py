"""How well scores rank: a label's rows, by precision against recall; and a row's labels, by the top few."""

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


def top_k_hits(truth: LabelMatrix, probabilities: np.ndarray, top_k: int) -> int:
    """How many true labels are among their row's likeliest. Of equal scores the first wins, as in a prediction."""
    is_known = truth.labels < probabilities.shape[1]
    scores, labels = probabilities[truth.rows[is_known]], truth.labels[is_known, None]
    own = np.take_along_axis(scores, labels, axis=1)
    is_ahead = (scores > own) | ((scores == own) & (np.arange(scores.shape[1]) < labels))
    return int((is_ahead.sum(axis=1) < top_k).sum())
