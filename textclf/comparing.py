"""`compare`: the Python form of `textclf compare`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from numpy.typing import ArrayLike

from textclf.datasets.in_memory import Examples
from textclf.errors import InputError
from textclf.evaluation import comparison
from textclf.evaluation.reporting import check_report, write_comparison
from textclf.runtime.arguments import Texts
from textclf.runtime.predictor import Predictor
from textclf.runtime.scorer import Scorer
from textclf.runtime.tables import texts_to_predict

if TYPE_CHECKING:
    from textclf.classifier import TextClassifier

Model: TypeAlias = "TextClassifier | Predictor | str | os.PathLike[str]"


def compare(
    old: Model, new: Model, X: Texts, y: ArrayLike | None = None, *, report: str | os.PathLike[str] | None = None
) -> comparison.Comparison:
    """Compare two fitted classifiers, predictors or model folders on the same texts. `report` is a page to write.

    The result has the keys of `textclf compare --json` as attributes, and `changed_rows`.
    """
    if report is not None:
        check_report(Path(report))
    before, after = _scorer(old, "old"), _scorer(new, "new")
    texts = texts_to_predict(X, comparison.joint_layout(before, after))
    data = Examples.unlabelled(texts, "the data") if y is None else Examples.from_python(texts, y)
    if not len(data):
        raise InputError("There are no rows to compare on. Pass at least one text.")
    result = comparison.compare(before, after, data, labelled=y is not None)
    if report is not None:
        write_comparison(
            Path(report), result, data, old_name="the old model", new_name="The new model", data_name="the data"
        )
    return result


def _scorer(model: Model, name: str) -> Scorer:
    if isinstance(model, str | os.PathLike):
        return Predictor(model)._scorer
    if not hasattr(model, "_scorer"):
        raise InputError(f"{name} must be a fitted TextClassifier, a Predictor or a model folder (got {model!r:.60}).")
    return model._scorer
