"""`TextClassifier`: textclf as a scikit-learn classifier."""

import os
import secrets
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from textclf import recipe
from textclf.errors import InputError, ModelFolderError, SettingsError, TrainingError
from textclf.evaluation.assessment import assess
from textclf.evaluation.metrics import Evaluation, right_rows
from textclf.evaluation.reporting import check_report, write_report
from textclf.findings import Finding, reported
from textclf.runtime.abstention import Abstention
from textclf.runtime.arguments import as_texts
from textclf.runtime.examples import Examples
from textclf.runtime.folder_claim import MANIFEST, claim
from textclf.runtime.model_folder import read_model, write_model
from textclf.runtime.predictor import Predictor
from textclf.runtime.stored_model import StoredModel
from textclf.settings import OWN_BUILDER, MachineSettings, Settings
from textclf.text.tokenizer import Tokenizer
from textclf.training.extras import Extras
from textclf.training.in_process import train_here
from textclf.training.plan import MIN_VALIDATION_ROWS, plan_run
from textclf.training.saving import with_graphs

_NAMED_SETTINGS = ("pretrained", "epochs", "batch_size", "learning_rate", "max_length", "class_weight")
_OPTION = "options__"


class _NotFittedError(NotFittedError, InputError):
    pass


class _NoNetworkError(AttributeError, InputError):
    pass


class TextClassifier(ClassifierMixin, BaseEstimator):
    """Learns to label texts. For each setting, `None` means the recipe's value.

    Args:
        model: `"cnn"`, `"rnn"`, `"ernie"`, `"ngram"`, `"auto"`, the path of a recipe, or your own `builder(spec)`.
        pretrained: The hub name or folder of a checkpoint, a file of word vectors, or `"scratch"`.
        epochs: An upper limit on passes over the data.
        batch_size: Rows in a step.
        learning_rate: The peak of the schedule.
        max_length: The tokens of a text that are read.
        class_weight: `"balanced"`, or a dict from label to weight.
        loss: A Keras loss, or a function of `(y_true, logits)`.
        optimizer: `"adam"`, `"adamw"`, `"momentum"`, or a Keras optimizer, which keeps its own learning rate.
        options: Any recipe settings. `set_params(options__filters=64)` reaches into it.
        callbacks: Keras callbacks. Your early stopping replaces ours, and setting the learning rate ends the schedule.
        random_state: The seed. The same seed, data and settings give the same model.
        verbose: Whether to show Keras's progress bar. `"auto"` shows it on a terminal and in a notebook.

    Attributes:
        classes_: The sorted labels; the columns of `predict_proba`.
        history_: Each log name's value after each epoch.
        stop_reason_: Why the run ended, as a code. `stop_message_` says it in words.
        best_epoch_: The epoch whose weights were kept, counted from 1.
        validation_: The `Evaluation` on the validation rows, or None.
        warnings_: The run's findings, each with a `code` and a `message`.
        settings_: Every setting that was used.
        leaderboard_: For `"auto"`, how each candidate did. `recipe_` is the TOML that repeats its choices.
        keras_model_: The network, if the model is a single one. Its logits are not calibrated.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Callable[..., Any] = "cnn",
        *,
        pretrained: str | os.PathLike[str] | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        max_length: int | None = None,
        class_weight: str | dict[Any, float] | None = None,
        loss: Any = None,
        optimizer: Any = None,
        options: dict[str, Any] | None = None,
        callbacks: Sequence[Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        verbose: str | bool | int = "auto",
    ) -> None:
        self.model = model
        self.pretrained = pretrained
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.max_length = max_length
        self.class_weight = class_weight
        self.loss = loss
        self.optimizer = optimizer
        self.options = options
        self.callbacks = callbacks
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, validation_data: Any = None, groups: Any = None
    ) -> Self:
        """Train afresh. Without `validation_data=(X, y)`, rows are held out; rows of one group stay together."""
        settings, callbacks = self._settings(), self.callbacks or ()
        if not isinstance(callbacks, list | tuple):
            raise SettingsError(f"callbacks must be a list of Keras callbacks (got {type(callbacks).__name__}).")
        if validation_data is not None and not (
            isinstance(validation_data, list | tuple) and len(validation_data) == 2
        ):
            raise InputError("validation_data must be a pair (X, y). Validation rows take no weights.")
        data = Examples.from_python(X, y, sample_weight, groups)
        validation = None if validation_data is None else Examples.from_python(*validation_data, prefix="validation ")
        # Callbacks are promised validation logs, so for them even a few rows are held out.
        plan = plan_run(settings, data, validation, 1 if callbacks else MIN_VALIDATION_ROWS)
        for finding in plan.findings:
            reported(finding.code, finding.message)

        builder = self.model if callable(self.model) else None
        optimizer = None if isinstance(self.optimizer, str) else self.optimizer
        try:
            outcome = train_here(plan, Extras(builder, self.loss, optimizer, callbacks, self._shows_progress()))
        finally:
            for callback in callbacks:
                if hasattr(callback, "set_model"):
                    # A callback that kept the network would drag it into every clone and pickle.
                    callback.set_model(None)
        if outcome.model is None:
            raise TrainingError(outcome.stop.message)
        if outcome.stop.failed:
            reported(outcome.stop.code, f"{outcome.stop.message} The best model so far was kept.")
        return self._adopt(Predictor._from_stored(outcome.model, settings, builder, outcome.engines, in_keras=True))

    def predict(self, X: Any) -> Any:
        """The label of each text. Multi-label answers are lists of labels or a 0/1 array, as `y` was."""
        return self._fitted().predict(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """One row for each text, and one column for each entry of `classes_`."""
        return self._fitted().predict_proba(X)

    def classify(self, texts: Any, top_k: int = 1, min_precision: float | None = None) -> list[dict[str, Any]]:
        """The records that `textclf predict` prints. With `min_precision`, a label that is not sure enough is None."""
        return self._fitted().classify(texts, top_k, min_precision)

    def explain(self, texts: Any, top_k: int = 1, min_precision: float | None = None) -> list[dict[str, Any]]:
        """The records of `classify`, each with `explained`, its likeliest label, and its text's weighted `spans`."""
        return self._fitted().explain(texts, top_k, min_precision)

    def abstention(self, min_precision: float) -> Abstention:
        """The `threshold` that `min_precision` leads to, with its `expected_coverage` and `expected_precision`."""
        return self._fitted().abstention(min_precision)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. For multi-label, the share of rows whose whole set of labels is right."""
        data, task = Examples.from_python(X, y, sample_weight), self._fitted()._stored.task
        right = right_rows(task.assign(data.labels), task.decide(self.predict_proba(data.texts)))
        return float(np.average(right, weights=data.weights))

    def evaluate(
        self, X: Any, y: Any, min_precision: float | None = None, *, report: str | os.PathLike[str] | None = None
    ) -> Evaluation:
        """The scores and warnings of `textclf evaluate`, as attributes or by key. `report` is a page to write."""
        predictor = self._fitted()
        if report is not None:
            check_report(Path(report))
        result, scored = assess(predictor, Examples.from_python(X, y), min_precision)
        if report is not None:
            write_report(Path(report), result, predictor, scored, predictor._stored.settings.builder, "the data")
        return result

    def encode(self, X: Any) -> dict[str, np.ndarray]:
        """The input dict of `keras_model_`, padded to the longest text. Each window of a long text is a row."""
        store = self._network_tokenizer().encode(as_texts(X))
        return store.padded(np.arange(len(store)))

    def summary(self, **options: Any) -> None:
        """Show each member: a network's layers, with the options of `keras.Model.summary`, or a linear model's size."""
        predictor = self._fitted()
        for member, network in zip(predictor._stored.members, predictor._networks(), strict=True):
            if network is not None:
                network.summary(**options)
            else:
                size = "{:,} n-grams, {:,} labels".format(*member.weights["kernel"].shape)
                options.get("print_fn", print)(f"Linear model: {size}")

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = True) -> None:
        """Write a model folder. A model that is there stays whole until the new one is; other folders are refused."""
        stored, folder = with_graphs(self._current_model(), self._fitted()._open_engines()), Path(path)
        with claim(folder):
            if not overwrite and (folder / MANIFEST).exists():
                raise ModelFolderError(f"{folder} already holds a model. Pass overwrite=True, or choose another path.")
            write_model(folder, stored)

    @property
    def keras_model_(self) -> Any:
        self._network_tokenizer()
        return self._fitted()._networks()[0]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        options = self.options if deep and isinstance(self.options, dict) else {}
        return {**super().get_params(deep), **{_OPTION + key: value for key, value in options.items()}}

    def set_params(self, **params: Any) -> Self:
        options = {key.removeprefix(_OPTION): params.pop(key) for key in list(params) if key.startswith(_OPTION)}
        super().set_params(**params)
        if options:
            self.options = {**(self.options or {}), **options}
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = tags.classifier_tags.multi_label = True
        tags.input_tags.two_d_array = False
        return tags

    def __getstate__(self) -> dict[str, Any]:
        if hasattr(self, "_predictor"):
            self._current_model()
        return super().__getstate__()

    def _settings(self) -> Settings:
        if not isinstance(self.options, dict | None):
            raise SettingsError(f"options must be a dict of settings (got {type(self.options).__name__}).")
        named = {name: getattr(self, name) for name in _NAMED_SETTINGS}
        named["optimizer"] = self.optimizer if isinstance(self.optimizer, str) else None
        named["seed"] = _seed(self.random_state)
        overrides = {**(self.options or {}), **{key: value for key, value in named.items() if value is not None}}
        settings = recipe.resolve(self.model, overrides)
        if settings.tensorboard:
            raise SettingsError(
                "tensorboard needs a run folder. In Python, pass callbacks=[keras.callbacks.TensorBoard()]."
            )
        return settings

    def _shows_progress(self) -> bool:
        if self.verbose != "auto":
            return bool(self.verbose)
        return "ipykernel" in sys.modules or (sys.stdout is not None and sys.stdout.isatty())

    def _adopt(self, predictor: Predictor) -> Self:
        stored, self._predictor = predictor._stored, predictor
        training = stored.training
        self.classes_ = predictor.classes_
        self.history_ = {
            name: [np.nan if value is None else value for value in values]
            for name, values in training["history"].items()
        }
        self.stop_reason_, self.stop_message_ = training["stop_reason"], training["stop_message"]
        self.best_epoch_ = training["best_epoch"]
        self.validation_ = stored.validation and Evaluation.from_dict(stored.validation, stored.task.classes)
        self.warnings_ = [Finding(**finding) for finding in training["warnings"]]
        self.settings_ = stored.settings.flat()
        self.leaderboard_, self.recipe_ = training.get("leaderboard"), training.get("recipe")
        return self

    def _fitted(self) -> Predictor:
        if not hasattr(self, "_predictor"):
            raise _NotFittedError("This TextClassifier is not fitted yet. Call fit, or use textclf.load.")
        return self._predictor

    def _network_tokenizer(self) -> Tokenizer:
        first, *others = self._fitted()._stored.members
        if others or not isinstance(first.tokenizer, Tokenizer):
            what = f"a blend of {len(others) + 1} members" if others else "a linear model over n-grams"
            raise _NoNetworkError(f"This is {what}, not one Keras network. For that, train cnn, rnn or ernie.")
        return first.tokenizer

    def _current_model(self) -> StoredModel:
        """The stored model, brought up to date if the user has trained or edited `keras_model_`."""
        predictor = self._fitted()
        if predictor._engines is not None and hasattr(self, "keras_model_"):
            from textclf.training.network import weight_arrays

            stored, weights = predictor._stored, weight_arrays(self.keras_model_)
            old = stored.members[0].float_weights()
            if not all(map(np.array_equal, weights.values(), (old[key] for key in sorted(old)))):
                probes = predictor.predict_proba(stored.probe_texts).tolist()
                members = [replace(stored.members[0], weights=weights, graph=None)]
                predictor._stored = replace(stored, members=members, probes=probes, validation=None, claims=None)
        return predictor._stored


def load(path: str | os.PathLike[str], *, builder: Callable[..., Any] | None = None) -> TextClassifier:
    """The fitted classifier in a model folder. A model made by your own builder needs that `builder` again."""
    stored = read_model(Path(path))
    settings = stored.settings
    if builder is not None and settings.builder != OWN_BUILDER:
        raise InputError(f"{path} holds a {settings.builder} model, which needs no builder. Leave builder out.")
    predictor = Predictor._from_stored(stored, MachineSettings(), builder, in_keras=True)
    predictor._open()
    model = builder or settings.builder
    defaults = recipe.resolve(model, {"pretrained": settings.pretrained}).flat()
    defaults["pretrained"] = recipe.resolve(model, {}).pretrained
    changed = {
        key: value
        for key, value in settings.flat().items()
        if (key not in defaults or defaults[key] != value) and key not in MachineSettings.model_fields
    }
    named = {name: changed.pop(name, None) for name in (*_NAMED_SETTINGS, "optimizer")}
    return TextClassifier(model, random_state=changed.pop("seed", 0), options=changed or None, **named)._adopt(
        predictor
    )


def _seed(random_state: int | np.random.RandomState | None) -> int | None:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    # The default of 0 is also the recipes' own, so it gives way to a seed in `options` or in a recipe file.
    return secrets.randbits(32) if random_state is None else random_state or None
