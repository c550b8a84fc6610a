"""`compare`: the Python form of `textclf compare`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from numpy.typing import ArrayLike

from textclf.api.predictor import Predictor
from textclf.data import targets
from textclf.data.arguments import Texts
from textclf.data.examples import Examples
from textclf.data.tables import as_rows
from textclf.errors import InputError
from textclf.evaluation import comparing
from textclf.evaluation.by_target import ByTarget, as_one
from textclf.evaluation.comparison import Comparison
from textclf.evaluation.reporting import check_report, folder_names, write_comparison
from textclf.model.scorer import Scorer

if TYPE_CHECKING:
    from textclf.api.classifier import TextClassifier

Model: TypeAlias = "TextClassifier | Predictor | str | os.PathLike[str]"


def compare(
    old: Model,
    new: Model,
    X: Texts,
    y: ArrayLike | None = None,
    *,
    report: str | os.PathLike[str] | None = None,
    target: str | None = None,
) -> "Comparison | ByTarget[Comparison]":
    """Compare two fitted classifiers, predictors or model folders on the same texts. `report` is a page to write.

    With `y`, they are judged on the rows that neither has seen, or on all rows if there are none.
    The result has the keys of `textclf compare --json` as attributes, and `changed_rows`. For several targets,
    `targets` has one by name for each, unless `target` names the only one to compare.
    """
    if report is not None:
        check_report(Path(report))
    before, after = (comparing.with_only(own, target) for own in (scorer_of(old, "old"), scorer_of(new, "new")))
    layout = comparing.joint_layout(before, after)
    data = (
        Examples.unlabelled(as_rows(X, layout), "the data") if y is None else targets.from_python(X, y, layout=layout)
    )
    if not len(data):
        raise InputError("There are no rows to compare on. Pass at least one text.")
    results = comparing.compare_targets(before, after, data, labelled=y is not None)
    if report is not None:
        old_name, new_name = "the old model", "The new model"
        if isinstance(old, str | os.PathLike) and isinstance(new, str | os.PathLike):
            old_name, new_name = folder_names(old, new)
        write_comparison(Path(report), results, old_name=old_name, new_name=new_name, data_name="the data")
    return as_one({name: result for name, (result, _) in results.items()})


def scorer_of(model: Model, name: str) -> Scorer:
    if isinstance(model, str | os.PathLike):
        return Predictor(model)._scorer
    if not hasattr(model, "_scorer"):
        raise InputError(f"{name} must be a fitted TextClassifier, a Predictor or a model folder (got {model!r:.60}).")
    return model._scorer
