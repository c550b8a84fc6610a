"""Finds the rows that a model has seen, on which it would score too high."""

import numpy as np

from textclf.data.row_facts import RowFacts, are_among, chunks
from textclf.model.model import Model


def trained_on(model: Model, facts: RowFacts) -> np.ndarray:
    """A flag for each row. The text alone decides, since a model remembers a text whatever its columns are."""
    return _are_among(facts, model.seen.training_keys)


def validated_on(model: Model, facts: RowFacts) -> np.ndarray:
    """Flags the rows that validated or calibrated the model."""
    return _are_among(facts, model.seen.validation_keys)


def seen_by(models: list[Model], facts: RowFacts) -> np.ndarray:
    """Flags the rows that have shaped any of the models. Empty texts alone are not left over as new rows."""
    is_seen = np.any([trained_on(model, facts) | validated_on(model, facts) for model in models], axis=0)
    return is_seen | facts.empty if is_seen.any() and (is_seen | facts.empty).all() else is_seen


def rows_to_judge(is_seen: np.ndarray) -> np.ndarray:
    """Flags the unseen rows, or all rows if none is unseen."""
    return is_seen if is_seen.all() else ~is_seen


def _are_among(facts: RowFacts, known: np.ndarray) -> np.ndarray:
    """An empty text is never among them. `np.isin` would copy all the keys of a file that is too large for memory."""
    known, found = np.sort(known), np.zeros(len(facts.keys), bool)
    for rows in chunks(len(found)):
        found[rows] = are_among(facts.keys[rows], known)
    return found & ~facts.empty
