"""`TextClassifier`: textclf as a scikit-learn classifier."""

import os
import secrets
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from textclf import recipe
from textclf.bundled import model_names
from textclf.datasets.in_memory import Examples
from textclf.errors import InputError, ModelFolderError, SettingsError, TrainingError
from textclf.evaluation import recalibration
from textclf.evaluation.assessment import assess
from textclf.evaluation.metrics import Evaluation, correct_rows
from textclf.evaluation.reporting import check_report, write_report
from textclf.findings import Finding, warn, warn_all
from textclf.readers.descriptions import GivenDescriptions, read_descriptions
from textclf.readers.features import column_name
from textclf.runtime import old_pickles
from textclf.runtime.abstention import Abstention
from textclf.runtime.arguments import Label, Texts
from textclf.runtime.decision_rule import Targets
from textclf.runtime.folder_lock import MANIFEST, lock_folder
from textclf.runtime.members import Engine
from textclf.runtime.model_folder import read_model, write_model
from textclf.runtime.records import Prediction
from textclf.runtime.scorer import Scorer
from textclf.runtime.tables import layout_of, texts_to_predict
from textclf.settings import FROM_KERAS, OWN_BUILDER, MachineSettings, Settings
from textclf.text.tokenizer import Tokenizer
from textclf.training.context import Progress, RunContext, UserObjects
from textclf.training.planning.column_checks import refuse_labels_among_features
from textclf.training.planning.parent import WarmStart
from textclf.training.planning.planner import MIN_VALIDATION_ROWS, OtherSources, plan_run
from textclf.training.result import with_graphs
from textclf.training.train import train_in_process
from textclf.training.user_callbacks import borrowed

if TYPE_CHECKING:
    import keras

    from textclf.networks.custom import Builder
    from textclf.suggesting import Suggestion
    from textclf.training.loop.losses import Loss

_NAMED_SETTINGS = ("pretrained", "epochs", "batch_size", "learning_rate", "max_length", "class_weight", "ordered")
_OPTION = "options__"


class _NotFittedError(NotFittedError, InputError):
    pass


class _NoNetworkError(AttributeError, InputError):
    pass


class TextClassifier(ClassifierMixin, BaseEstimator):
    """Learns to label texts. For each setting, `None` means the recipe's value.

    Args:
        model: `"cnn"`, `"rnn"`, `"ernie"`, `"frozen"`, `"ngram"`, `"auto"`, a recipe's path, or a `builder(spec)`.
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
        warm_start: Whether `fit` goes on from the fitted model, with any new labels, and does not start afresh.
        label_descriptions: A list of labels, a dict from label to descriptions, or a file. They are learned beside the
            rows, of which there may be none. With them, `"cnn"` and no rows gives way to `"frozen"`.
        text_column: If `X` is a DataFrame of several columns, the name of its text, or a list of names to join.
        feature_columns: The names of its columns to learn from beside the text; by default all. `"zip:category"` or
            `"age:number"` sets a type.
        ordered: True for labels that are numbers on a scale, or a list of the labels from the lowest up.

    Attributes:
        classes_: The labels, sorted or in their order; the columns of `predict_proba`.
        history_: Each log name's value after each epoch.
        stop_reason_: Why the run ended, as a code. `stop_message_` says it in words.
        best_epoch_: The epoch whose weights were kept, counted from 1.
        validation_: The `Evaluation` on the validation rows, or None.
        warnings_: The run's findings, each with a `code` and a `message`.
        settings_: Every setting that was used.
        leaderboard_: For `"auto"`, how each candidate did. `recipe_` is the TOML that repeats its choices.
        keras_model_: The network, if the model is a single one. Its logits are not calibrated. Once it has been
            read, predictions run in Keras and follow changes to it; until then they run as `Predictor`'s do.
    """

    # What training left open: the networks that its callbacks saw. `keras_model_` is among them.
    _engines: list[Engine] | None = None
    # An older pickle lacks the newer parameters.
    warm_start = False
    label_descriptions: "GivenDescriptions | None" = None
    text_column: str | Sequence[str] | None = None
    feature_columns: Sequence[str] | None = None
    ordered: bool | Sequence[Label] | None = None

    def __init__(
        self,
        model: "str | os.PathLike[str] | Builder" = "cnn",
        *,
        pretrained: str | os.PathLike[str] | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        max_length: int | None = None,
        class_weight: str | dict[Label, float] | None = None,
        loss: "Loss | None" = None,
        optimizer: "str | keras.optimizers.Optimizer | None" = None,
        options: dict[str, Any] | None = None,
        callbacks: "Sequence[keras.callbacks.Callback] | None" = None,
        random_state: int | np.random.RandomState | None = 0,
        verbose: str | bool | int = "auto",
        warm_start: bool = False,
        label_descriptions: "GivenDescriptions | None" = None,
        text_column: str | Sequence[str] | None = None,
        feature_columns: Sequence[str] | None = None,
        ordered: bool | Sequence[Label] | None = None,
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
        self.warm_start = warm_start
        self.label_descriptions = label_descriptions
        self.text_column = text_column
        self.feature_columns = feature_columns
        self.ordered = ordered

    def fit(
        self,
        X: Texts,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        validation_data: tuple[Texts, ArrayLike] | None = None,
        groups: ArrayLike | None = None,
        unlabelled: Texts | None = None,
        parents: ArrayLike | None = None,
    ) -> Self:
        """Train. Without `validation_data=(X, y)`, rows are held out; rows of one group stay together.

        `unlabelled` are more texts like `X`, which help `"frozen"` and `"auto"` where rows are few. `parents` has each
        row's parent label, or a column for each level from the coarsest down.
        """
        start = self._warm_start()
        settings, callbacks = start.settings() if start else self._settings(), self.callbacks or ()
        if not isinstance(callbacks, list | tuple):
            raise SettingsError(f"callbacks must be a list of Keras callbacks (got {type(callbacks).__name__}).")
        if validation_data is not None and not (
            isinstance(validation_data, list | tuple) and len(validation_data) == 2
        ):
            raise InputError("validation_data must be a pair (X, y). Validation rows take no weights.")
        layout = start.model.layout if start else layout_of(X, self.text_column, self.feature_columns)
        data = Examples.from_python(X, y, sample_weight, groups, layout=layout, parents=parents)
        if self.feature_columns is None and not start:
            refuse_labels_among_features(data)
        if self.label_descriptions is not None and not (len(data) or start) and self.model == "cnn":
            # That is only the default, and it cannot learn from descriptions alone.
            settings = recipe.resolve("frozen", self._overrides())
        validation = validation_data and Examples.from_python(*validation_data, prefix="validation ", layout=layout)
        # Callbacks are promised validation logs, so for them even a few rows are held out.
        least = 1 if callbacks else MIN_VALIDATION_ROWS
        descriptions, findings = (
            ({}, []) if self.label_descriptions is None else read_descriptions(self.label_descriptions)
        )
        pool = None
        if unlabelled is not None:
            texts = texts_to_predict(unlabelled, {**layout, "feature_columns": []}, "unlabelled")
            pool = Examples.unlabelled(texts, "unlabelled")
        others = OtherSources(warm_start=start, descriptions=descriptions, unlabelled=pool)
        plan = plan_run(settings, data, validation, others, min_validation_rows=least, column_is_named=True)
        plan = replace(plan, findings=[*data.about.warnings, *findings, *plan.findings])
        warn_all(plan.findings)

        builder = self.model if callable(self.model) else None
        optimizer = None if isinstance(self.optimizer, str) else self.optimizer
        user = UserObjects(builder=builder, loss=self.loss, optimizer=optimizer, callbacks=callbacks)
        with borrowed(callbacks):
            result = train_in_process(plan, RunContext(user, Progress(keras_bar=self._shows_progress())))
        if result.model is None:
            raise TrainingError(result.stop.message)
        if result.stop.failed:
            warn(result.stop.code, f"{result.stop.message} The best model so far was kept.")
        model = with_graphs(result.model, result.engines)
        return self._set_fitted(Scorer(model, settings, builder=builder), result.engines)

    def calibrate(
        self,
        X: Texts,
        y: ArrayLike,
        *,
        min_precision: float | Mapping[Label | None, float] | None = None,
        min_recall: Mapping[Label, float] | None = None,
        fallback: Label | None = None,
    ) -> Self:
        """Fit the scores and a decision rule to rows from real use. `validation_` then has what to expect of it.

        Args:
            X: Texts that the model has not seen.
            y: Their labels.
            min_precision: For all answers, or a dict by label, in which the key None stands for all answers.
            min_recall: A dict by label.
            fallback: The answer for texts that belong to no label. It joins `classes_` if it is new.
        """
        if not isinstance(min_recall, Mapping | None):
            raise InputError(
                f"min_recall must be a dict from label to recall, such as {{'spam': 0.9}} (got {min_recall!r})."
            )
        precisions = min_precision if isinstance(min_precision, Mapping) else {None: min_precision}
        by_label = [(label, value) for label, value in precisions.items() if label is not None and value is not None]
        targets = Targets(precisions.get(None), by_label, list((min_recall or {}).items()), fallback)
        self._take_edited_weights()
        model, _ = recalibration.calibrate(self._scorer, self._examples(X, y), targets)
        return self._set_fitted(self._scorer.with_model(model), self._engines)

    def predict(self, X: Texts) -> Any:
        """The label of each text. Multi-label answers are lists of labels or a 0/1 array, as `y` was."""
        return self._fitted().predict(self._fitted().texts_of(X))

    def predict_proba(self, X: Texts) -> np.ndarray:
        """One row for each text, and one column for each entry of `classes_`."""
        return self._fitted().predict_proba(self._fitted().texts_of(X))

    def classify(self, texts: Texts, top_k: int = 1, min_precision: float | None = None) -> list[Prediction]:
        """The dicts that `textclf predict` prints. With `min_precision`, a label that is not sure enough is None."""
        return self._fitted().classify(self._fitted().texts_of(texts), top_k, min_precision)

    def explain(self, texts: Texts, top_k: int = 1, min_precision: float | None = None) -> list[Prediction]:
        """The dicts of `classify`, each with `explained`, its likeliest label, and its text's weighted `spans`."""
        return self._fitted().classify(self._fitted().texts_of(texts), top_k, min_precision, explain=True)

    def suggest(self, texts: Texts, count: int = 100) -> "list[Suggestion]":
        """The texts that are most worth labelling next: dicts with `index`, `text`, `reason`, `label` and `score`.

        Those whose reason is `"random"` are a fair sample, on which to measure the next model.
        """
        from textclf.suggesting import suggest

        return suggest(self._fitted(), self._fitted().texts_of(texts), count, seed=self._fitted().model.settings.seed)

    def abstention(self, min_precision: float) -> Abstention:
        """The `threshold` that `min_precision` leads to, with its `expected_coverage` and `expected_precision`."""
        return self._fitted().abstention(min_precision)

    def score(self, X: Texts, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy. For multi-label, the share of rows whose whole set of labels is right.

        An answer that a stored rule withholds counts as wrong.
        """
        data, scorer = self._examples(X, y, sample_weight), self._fitted()
        model, truth, rows = scorer.model, data.encode_labels(scorer.model.task), np.arange(len(data))
        abstention, correct = scorer.abstention_for(None), []
        for part in scorer.score_in_parts(data.texts):
            given = model.task.answered(part.probabilities, model.min_scores(abstention, part.evidence))
            correct += correct_rows(truth.subset(rows[part.rows]), given).tolist()
        return float(np.average(correct, weights=data.weights))

    def evaluate(
        self,
        X: Texts,
        y: ArrayLike,
        min_precision: float | None = None,
        *,
        report: str | os.PathLike[str] | None = None,
    ) -> Evaluation:
        """The scores and warnings of `textclf evaluate`, as attributes or by key. `report` is a page to write."""
        scorer = self._fitted()
        if report is not None:
            check_report(Path(report))
        result, scored = assess(scorer, self._examples(X, y), min_precision, for_report=report is not None)
        if report is not None:
            write_report(
                Path(report), result, scorer, scored, model_name=scorer.model.settings.builder, data_name="the data"
            )
        return result

    def encode(self, X: Texts) -> dict[str, np.ndarray]:
        """The input dict of `keras_model_`, padded to the longest text. Each window of a long text is a row."""
        store = self._network_tokenizer().encode(self._fitted().texts_of(X))
        return store.padded(np.arange(len(store)))

    def summary(self, **options: Any) -> None:
        """Show each member: a network's layers, with the options of `keras.Model.summary`, or a linear model's size."""
        scorer = self._fitted()
        for member, network in zip(scorer.model.members, scorer.in_keras(self._engines).networks(), strict=True):
            if network is not None:
                network.summary(**options)
            else:
                size = "{:,} n-grams, {:,} labels".format(*member.weights["kernel"].shape)
                options.get("print_fn", print)(f"Linear model: {size}")

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = True) -> None:
        """Write a model folder. A model that is there stays whole until the new one is; other folders are refused."""
        self._take_edited_weights()
        model, folder = self._scorer.model, Path(path)
        # A classifier that the first release pickled has no graph yet.
        lacks_graph = any(member.is_network and member.graph is None for member in model.members)
        known_reasons = [finding for finding in self.warnings_ if finding.code == "no_onnx_graph"]
        if lacks_graph and not warn_all(known_reasons):
            model = with_graphs(model, self._scorer.engines())
        with lock_folder(folder):
            if not overwrite and (folder / MANIFEST).exists():
                raise ModelFolderError(f"{folder} already holds a model. Pass overwrite=True, or choose another path.")
            write_model(folder, model)

    @property
    def keras_model_(self) -> "keras.Model":
        self._network_tokenizer()
        scorer = self._fitted()
        if scorer.model.cascade and not scorer.uses_keras:
            message = "The network gets only the texts that the cascade's first stage is unsure of."
            warn("behind_cascade", f"{message} For a model that is this network alone, train with cascade=false.")
        # From here on the user may change the network, so predictions come from it.
        self._scorer = scorer.in_keras(self._engines)
        return self._scorer.networks()[0]

    def get_params(self, deep: bool = True) -> dict[str, object]:
        options = self.options if deep and isinstance(self.options, dict) else {}
        return {**super().get_params(deep), **{_OPTION + key: value for key, value in options.items()}}

    def set_params(self, **params: object) -> Self:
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

    def __getstate__(self) -> dict[str, object]:
        if not hasattr(self, "_scorer"):
            return super().__getstate__()
        self._take_edited_weights()
        return {**super().__getstate__(), "_scorer": self._scorer.get_state(), "_engines": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = old_pickles.upgrade_classifier(state)
        super().__setstate__({**state, "_scorer": Scorer.from_state(state["_scorer"])} if "_scorer" in state else state)

    def _examples(self, X: Texts, y: ArrayLike, weights: ArrayLike | None = None) -> Examples:
        return Examples.from_python(X, y, weights, layout=self._fitted().model.layout)

    def _warm_start(self) -> WarmStart | None:
        if not (self.warm_start and hasattr(self, "_scorer")):
            return None
        self._take_edited_weights()
        model = self._scorer.model
        if model.settings.builder != FROM_KERAS and (builder := self._settings().builder) != model.settings.builder:
            raise SettingsError(
                f"The fitted model is {model.settings.builder}, so it cannot go on as {builder}. Set warm_start=False."
            )
        return WarmStart(model, "the fitted model", recipe.plain(self._overrides()))

    def _overrides(self) -> dict[str, object]:
        if not isinstance(self.options, dict | None):
            raise SettingsError(f"options must be a dict of settings (got {type(self.options).__name__}).")
        named = {name: getattr(self, name) for name in _NAMED_SETTINGS}
        named["optimizer"] = self.optimizer if isinstance(self.optimizer, str) else None
        named["seed"] = _seed(self.random_state)
        return {**(self.options or {}), **{key: value for key, value in named.items() if value is not None}}

    def _settings(self) -> Settings:
        settings = recipe.resolve(self.model, self._overrides())
        if settings.tensorboard:
            raise SettingsError(
                "tensorboard needs a run folder. In Python, pass callbacks=[keras.callbacks.TensorBoard()]."
            )
        return settings

    def _shows_progress(self) -> bool:
        if self.verbose != "auto":
            return bool(self.verbose)
        return "ipykernel" in sys.modules or (sys.stdout is not None and sys.stdout.isatty())

    def _set_fitted(self, scorer: Scorer, engines: list[Engine] | None = None) -> Self:
        self._engines = engines
        self._scorer, stored, training = scorer, scorer.model, scorer.model.training
        self.classes_ = stored.task.class_array()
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

    def _fitted(self) -> Scorer:
        if not hasattr(self, "_scorer"):
            raise _NotFittedError("This TextClassifier is not fitted yet. Call fit, or use textclf.load.")
        return self._scorer

    def _network_tokenizer(self) -> Tokenizer:
        first, *others = self._fitted().model.without_cascade().members
        if others or not isinstance(first.tokenizer, Tokenizer):
            what = f"a blend of {len(others) + 1} members" if others else "a linear model over n-grams"
            raise _NoNetworkError(f"This is {what}, not one Keras network. For that, train cnn, rnn or ernie.")
        return first.tokenizer

    def _take_edited_weights(self) -> None:
        """Bring the stored model up to date, if the user has trained or edited `keras_model_`."""
        scorer = self._fitted()
        if not scorer.uses_keras or len(scorer.model.without_cascade().members) > 1:
            return
        from textclf.networks.build import has_weights, weight_arrays

        (member, *first_stage), network = scorer.model.members, scorer.networks()[0]
        if network is not None and not has_weights(network, member):
            edited = replace(
                scorer.model.as_trained(),
                members=[replace(member, weights=weight_arrays(network), graph=None, prototypes=None), *first_stage],
                validation=None,
                precision_curve=None,
            )
            if scorer.model.recalibration:
                warn(
                    "calibration_dropped",
                    "The network has changed since calibrate, which no longer holds. Call it again.",
                )
                self.classes_ = edited.task.class_array()
            probes = scorer.with_model(edited).predict_proba(edited.made_up(edited.probe_texts))
            edited = replace(edited, probes=probes.tolist())
            scorer.model = with_graphs(edited, scorer.engines())


def load(path: str | os.PathLike[str], *, builder: "Builder | None" = None) -> TextClassifier:
    """The fitted classifier in a model folder. A model made by your own builder needs that `builder` again."""
    stored = read_model(Path(path))
    settings = stored.settings
    if builder is not None and settings.builder not in (OWN_BUILDER, FROM_KERAS):
        raise InputError(f"{path} holds a {settings.builder} model, which needs no builder. Leave builder out.")
    scorer = Scorer(stored, builder=builder).open()
    if settings.builder == FROM_KERAS:
        return TextClassifier(FROM_KERAS)._set_fitted(scorer)
    if settings.builder not in model_names():
        # The graph would predict, but a missing or wrong builder would go unnoticed until the next fit.
        scorer.in_keras().engines()
    model = builder or settings.builder
    defaults = recipe.resolve(model, {"pretrained": settings.pretrained}).flat()
    defaults["pretrained"] = recipe.resolve(model, {}).pretrained
    changed: dict[str, Any] = {
        key: value
        for key, value in settings.flat().items()
        if (key not in defaults or defaults[key] != value) and key not in MachineSettings.model_fields
    }
    named = {name: changed.pop(name, None) for name in (*_NAMED_SETTINGS, "optimizer")}
    if features := stored.layout.get("feature_columns"):
        named["text_column"] = list(map(column_name, stored.layout.get("text_columns", ["text"])))
        named["feature_columns"] = [f"{column_name(item['column'])}:{item['kind']}" for item in features]
    classifier = TextClassifier(model, random_state=changed.pop("seed", 0), options=changed or None, **named)
    return classifier._set_fitted(scorer)


def _seed(random_state: int | np.random.RandomState | None) -> int | None:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    # The default of 0 is also the recipes' own, so it gives way to a seed in `options` or in a recipe file.
    return secrets.randbits(32) if random_state is None else random_state or None
