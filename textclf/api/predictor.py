"""`Predictor`: prediction from a model folder, without the training libraries."""

import os
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from textclf.api import answers
from textclf.data.arguments import Label, Texts
from textclf.model.abstention import Abstention
from textclf.model.labels.space import LabelSpace
from textclf.model.records import Prediction
from textclf.model.scorer import Scorer
from textclf.model.storage import old_pickles
from textclf.model.storage.folder import read_model
from textclf.recipe import machine_settings

if TYPE_CHECKING:
    import keras


class Predictor:
    """Classifies texts with the model in a folder. Threads may share it, and it survives a fork.

    Args:
        path: The model folder.
        device: `"auto"` and `"cpu"` run on ONNX Runtime, without TensorFlow. `"gpu"` runs the Keras network.
        threads: The number of CPU threads. By default, all that the process may use.
        builder: For a model made by your own builder that has no ONNX form, that function.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        device: str = "auto",
        threads: int | None = None,
        builder: "Callable[..., keras.Model] | None" = None,
    ) -> None:
        machine = machine_settings(device=device, threads=threads)
        self._scorer = Scorer(read_model(Path(path)), machine, builder=builder).open()
        self.classes_ = answers.of_each_space(self._scorer.model, LabelSpace.python_classes)

    @property
    def targets_(self) -> list[str] | None:
        """The names of several targets. `predict` then gives a DataFrame, and `classes_` and the like are lists."""
        return self._scorer.model.target_names or None

    @property
    def scale_(self) -> np.ndarray | None:
        """Ordered labels from the lowest up, or None."""
        return answers.of_each_space(self._scorer.model, attrgetter("scale"))

    @property
    def no_answer_(self) -> Label | None:
        """What `predict` gives where a rule withholds the label."""
        return answers.of_each_space(self._scorer.model, attrgetter("no_answer"))

    def predict(self, texts: Texts) -> Any:
        """The label of each text. Multi-label answers are lists of labels or a 0/1 array, as in training."""
        return answers.labels(self._scorer, texts)

    def predict_proba(self, texts: Texts) -> np.ndarray:
        """One row for each text, and one column for each entry of `classes_`."""
        return answers.probabilities(self._scorer, texts)

    def classify(self, texts: Texts, top_k: int = 1, min_precision: float | None = None) -> list[Prediction]:
        """One dict for each text: `label` and `score`, or `labels` and `scores`; and `top` if `top_k` is above 1.

        With `min_precision`, the label is None where the validation rows do not support that precision.
        """
        return self._scorer.classify(self._scorer.rows_of(texts), top_k, min_precision)

    def explain(self, texts: Texts, top_k: int = 1, min_precision: float | None = None) -> list[Prediction]:
        """The dicts of `classify`, each with `explained`, its first label, and the `spans` of its text.

        A span has `start`, `end`, `text` and `weight`: how much the label's log-odds fall without it.
        """
        return self._scorer.classify(self._scorer.rows_of(texts), top_k, min_precision, explain=True)

    def abstention(self, min_precision: float) -> Abstention:
        """The `threshold` that `min_precision` leads to, with its `expected_coverage` and `expected_precision`."""
        return answers.abstention(self._scorer, min_precision)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_scorer": self._scorer.get_state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = old_pickles.upgrade_predictor(state)
        vars(self).update(state, _scorer=Scorer.from_state(state["_scorer"]))
