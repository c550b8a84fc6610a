"""The forms in which `TextClassifier` and `Predictor` give a model's answers, for one target or several."""

from collections.abc import Callable
from typing import Any

import numpy as np

from textclf.data.arguments import Texts
from textclf.errors import MissingLibraryError
from textclf.model.labels.space import LabelSpace
from textclf.model.model import Model
from textclf.model.scorer import Scorer


def of_each_space(model: Model, value_of: Callable[[LabelSpace], Any]) -> Any:
    """For several targets a list, as scikit-learn gives `classes_` for several outputs."""
    values = [value_of(head.space) for head in model.heads]
    return values if model.target_names else values[0]


def labels(scorer: Scorer, texts: Texts) -> Any:
    """For several targets, a DataFrame with a column for each."""
    by_target = scorer.predict(scorer.rows_of(texts))
    if not (names := scorer.model.target_names):
        return by_target[0]
    try:
        import pandas
    except ImportError:
        raise MissingLibraryError(
            "For several targets, predict gives a DataFrame. Install pandas, or use classify."
        ) from None
    index = texts.index if isinstance(texts, pandas.Series | pandas.DataFrame) else None
    return pandas.DataFrame(dict(zip(names, by_target, strict=True)), index=index)


def probabilities(scorer: Scorer, texts: Texts) -> Any:
    """In the order of `classes_`. For several targets, a list with an array for each."""
    spaces, found = [head.space for head in scorer.model.heads], scorer.predict_proba(scorer.rows_of(texts))
    by_target = np.split(found, np.cumsum([len(space.classes) for space in spaces])[:-1], axis=1)
    arrays = [own[:, space.python_columns()] for own, space in zip(by_target, spaces, strict=True)]
    return arrays if scorer.model.target_names else arrays[0]


def abstention(scorer: Scorer, min_precision: float) -> Any:
    """For several targets, a list with one for each."""
    found = [own.abstention(min_precision) for own in scorer.by_target]
    return found if scorer.model.target_names else found[0]
