"""`TextClassifier`: textclf as a scikit-learn classifier."""

import inspect
import os
import secrets
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from textclf import recipe
from textclf.api import answers
from textclf.data import targets
from textclf.data.arguments import Label, Texts
from textclf.data.examples import Examples
from textclf.data.tables import as_rows, layout_from_read, layout_of
from textclf.devices.threads import limited_threads
from textclf.errors import InputError, ModelFolderError, SettingsError, TrainingError
from textclf.evaluation.assessment import assess
from textclf.evaluation.by_target import ByTarget, as_one, for_each_target
from textclf.evaluation.metrics import Evaluation, correct_rows
from textclf.evaluation.reporting import check_report, write_report
from textclf.findings import Finding, warn, warn_all
from textclf.fitting.finished_model import calibrate_targets
from textclf.model.abstention import Abstention
from textclf.model.engines.running import Engine
from textclf.model.goals import RuleGoals
from textclf.model.labels.space import LabelSpace
from textclf.model.member import arrays_by_target
from textclf.model.records import EarlierLabels, Prediction
from textclf.model.scorer import Scorer
from textclf.model.storage import old_pickles
from textclf.model.storage.folder import read_model, write_model
from textclf.model.storage.lock import MANIFEST, lock_folder
from textclf.model.storage.sharing import shareable
from textclf.readers.corpus import Layout, column_name
from textclf.readers.descriptions import GivenDescriptions
from textclf.settings import FROM_KERAS, OWN_BUILDER, MachineSettings, Settings
from textclf.support.bundled import model_names
from textclf.support.path_aliases import with_aliases, with_paths
from textclf.text.tokenizer import Tokenizer
from textclf.training.context import Progress, RunContext, UserObjects
from textclf.training.planning.column_checks import refuse_unfit_features
from textclf.training.planning.planner import plan_run
from textclf.training.result import with_graphs
from textclf.training.runs.folder import require_finished_to_replace
from textclf.training.spec import MIN_VALIDATION_ROWS, TrainSpec
from textclf.training.train import train_in_process
from textclf.training.user_callbacks import borrowed

if TYPE_CHECKING:
    import keras

    from textclf.api.suggesting import Suggestion
    from textclf.networks.custom import Builder
    from textclf.training.loop.losses import Loss

_OPTION = "options__"
Order = bool | Sequence[Label]


class _NotFittedError(NotFittedError, InputError):
    pass


class _NoNetworkError(AttributeError, InputError):
    pass


class TextClassifier(ClassifierMixin, BaseEstimator):
    """Learns to label texts. For each setting, `None` means the recipe's value.

    Args:
        model: `"cnn"`, `"rnn"`, `"ernie"`, `"frozen"`, `"ngram"`, `"auto"`, a recipe's path, or a `builder(spec)`. By
            default `"cnn"`, or with descriptions or unlabelled texts `"frozen"`.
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
        random_state: The seed. The same seed, data and settings give the same model. `"auto"` takes the recipe's,
            which is 0, and None a new one for each fit.
        verbose: Whether to show Keras's progress bar. `"auto"` shows it on a terminal and in a notebook.
        warm_start: Whether `fit` goes on from the fitted model, with any new labels, and does not start afresh.
        label_descriptions: A list of labels, a dict from label to descriptions, or a file. They are learned beside the
            rows, of which there may be none.
        text_column: If `X` is a DataFrame of several columns, the name of its text, or a list of names to join.
        feature_columns: The names of its columns to learn from beside the text; by default all, and then one that is an
            id or follows the rows' order is refused. `"zip:category"` or `"age:number"` sets a type.
        ordered: True for labels that are numbers on a scale, or a list of the labels from the lowest up. With several
            targets, a dict of that by name.
        merge_label_case: False keeps apart the labels that differ only in letter case or width.
        nan_labels: `"keep"` if a label such as `"nan"` is a real one. Otherwise it is refused.

    Attributes:
        classes_: The labels, sorted or as the columns of `y`; the columns of `predict_proba`.
        targets_: The names of several targets, or None. `predict` then gives a DataFrame. `classes_`, `scale_`,
            `no_answer_` and `predict_proba` are lists in this order, and `validation_` has `targets` by name.
        scale_: Ordered labels from the lowest up, or None.
        no_answer_: What `predict` gives where a rule withholds the label: `""`, or a negative number for numbers.
        history_: Each log name's value after each epoch.
        stop_reason_: Why the run ended, as a code. `stop_message_` says it in words.
        best_epoch_: The epoch whose weights were kept, counted from 1.
        validation_: The `Evaluation` on the validation rows, or None.
        warnings_: The run's findings, each with a `code` and a `message`.
        settings_: Every setting that was used.
        leaderboard_: For `"auto"`, how each candidate did. `recipe_` is the TOML that repeats its choices.
        earlier_labels_: After a `warm_start`, what it did to the labels that the model had, as a dict. Else None.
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
    ordered: "Order | Mapping[str, Order] | None" = None
    merge_label_case: bool | None = None
    nan_labels: Literal["keep"] | None = None

    def __init__(
        self,
        model: "str | os.PathLike[str] | Builder | None" = None,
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
        random_state: int | np.random.RandomState | Literal["auto"] | None = "auto",
        verbose: str | bool | int = "auto",
        warm_start: bool = False,
        label_descriptions: "GivenDescriptions | None" = None,
        text_column: str | Sequence[str] | None = None,
        feature_columns: Sequence[str] | None = None,
        ordered: "Order | Mapping[str, Order] | None" = None,
        merge_label_case: bool | None = None,
        nan_labels: Literal["keep"] | None = None,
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
        self.merge_label_case = merge_label_case
        self.nan_labels = nan_labels

    def fit(
        self,
        X: Texts,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        validation_data: tuple[Texts, ArrayLike] | None = None,
        groups: ArrayLike | None = None,
        times: ArrayLike | None = None,
        unlabelled: Texts | None = None,
        parents: ArrayLike | None = None,
        sources: ArrayLike | None = None,
    ) -> Self:
        """Train. Without `validation_data=(X, y)`, rows are held out; rows of one group stay together.

        A frame `y` has a column for each of several targets, unless it has only 0 and 1. A row may lack some.
        With `times`, each row's date, the latest rows validate, and the model then learns them too.
        `unlabelled` are more texts like `X`, which help `"frozen"` and `"auto"` where rows are few. `parents` has each
        row's parent label, or a column for each level from the coarsest down. `sources` says where each row came
        from, as `corpus.sources` does: only `"given"` and `"random"` rows validate.
        """
        spec = self._spec(has_unlabelled_texts=unlabelled is not None, has_times=times is not None)
        callbacks = self.callbacks or ()
        if spec.settings.tensorboard:
            raise SettingsError(
                "tensorboard needs a run folder. In Python, pass callbacks=[keras.callbacks.TensorBoard()]."
            )
        if not isinstance(callbacks, list | tuple):
            raise SettingsError(f"callbacks must be a list of Keras callbacks (got {type(callbacks).__name__}).")
        if validation_data is not None and not (
            isinstance(validation_data, list | tuple) and len(validation_data) == 2
        ):
            raise InputError("validation_data must be a pair (X, y). Validation rows take no weights.")
        layout = spec.base_model.layout if spec.base_model else layout_of(X, self.text_column, self.feature_columns)
        layout = layout | self._label_choices()
        data = targets.from_python(
            X, y, layout=layout, weights=sample_weight, groups=groups, times=times, sources=sources, parents=parents
        )
        # It now has the spellings of the labels, which the validation rows are to get.
        layout = data.about.layout
        if self.feature_columns is None and not (spec.base_model or layout_from_read(X)):
            refuse_unfit_features(data)
        validation = validation_data and targets.from_python(*validation_data, prefix="validation ", layout=layout)
        pool = None
        if unlabelled is not None:
            pool = Examples.unlabelled(
                as_rows(unlabelled, {**layout, "feature_columns": []}, "unlabelled"), "unlabelled"
            )
        with limited_threads(spec.settings.threads):
            plan = plan_run(spec, data, validation, pool)
        plan = replace(plan, findings=[*data.about.warnings, *plan.findings])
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
        return self._set_fitted(Scorer(model, spec.settings, builder=builder), result.engines)

    def calibrate(
        self,
        X: Texts,
        y: ArrayLike,
        *,
        min_precision: float | Mapping[Label | None, float] | None = None,
        min_recall: Mapping[Label, float] | None = None,
        fallback: Label | None = None,
        sources: ArrayLike | None = None,
    ) -> Self:
        """Fit the scores and a decision rule to rows from real use. `validation_` then has what to expect of it.

        Args:
            X: Texts that the model has not seen.
            y: Their labels.
            min_precision: For all answers, or a dict by label, in which the key None stands for all answers.
            min_recall: A dict by label.
            fallback: The answer for texts that belong to no label. It joins `classes_` if it is new.
            sources: As for `fit`. Only `"given"` and `"random"` rows are used.
        """
        if not isinstance(min_recall, Mapping | None):
            raise InputError(
                f"min_recall must be a dict from label to recall, such as {{'spam': 0.9}} (got {min_recall!r})."
            )
        precisions = min_precision if isinstance(min_precision, Mapping) else {None: min_precision}
        by_label = [(label, value) for label, value in precisions.items() if label is not None and value is not None]
        goals = RuleGoals(precisions.get(None), by_label, list((min_recall or {}).items()), fallback)
        self._take_edited_weights(drop_rule=True)
        with limited_threads(self._scorer.machine.threads):
            model, _ = calibrate_targets(self._scorer, self._examples(X, y, sources=sources), goals)
        return self._set_fitted(self._scorer.with_model(model), self._engines)

    def predict(self, X: Texts) -> Any:
        """The label of each text. Multi-label answers are lists of labels or a 0/1 array, as `y` was."""
        return answers.labels(self._fitted(), X)

    def predict_proba(self, X: Texts) -> np.ndarray:
        """One row for each text, and one column for each entry of `classes_`."""
        return answers.probabilities(self._fitted(), X)

    def classify(self, texts: Texts, top_k: int = 1, min_precision: float | None = None) -> list[Prediction]:
        """The dicts that `textclf predict` prints. With `min_precision`, a label that is not sure enough is None."""
        return self._fitted().classify(self._fitted().rows_of(texts), top_k, min_precision)

    def explain(self, texts: Texts, top_k: int = 1, min_precision: float | None = None) -> list[Prediction]:
        """The dicts of `classify`, each with `explained`, its first label, and its text's weighted `spans`."""
        return self._fitted().classify(self._fitted().rows_of(texts), top_k, min_precision, explain=True)

    def suggest(self, texts: Texts, count: int = 100) -> "list[Suggestion]":
        """The texts that are most worth labelling next: dicts with `index`, `text`, `reason`, `label` and `score`.

        Those whose reason is `"random"` are a fair sample, on which to measure the next model.
        """
        from textclf.api.suggesting import suggest

        scorer = self._fitted()
        with limited_threads(scorer.machine.threads):
            return suggest(scorer, scorer.rows_of(texts), count, seed=scorer.model.settings.seed)

    def abstention(self, min_precision: float) -> Abstention:
        """The `threshold` that `min_precision` leads to, with its `expected_coverage` and `expected_precision`."""
        return answers.abstention(self._fitted(), min_precision)

    def score(self, X: Texts, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy. For multi-label, the share of rows whose whole set of labels is right.

        An answer that a stored rule withholds counts as wrong. For several targets, it is the mean of their scores.
        """
        by_target = for_each_target(self._fitted(), self._examples(X, y, weights=sample_weight), _accuracy)
        return float(np.mean(list(by_target.values())))

    def evaluate(
        self,
        X: Texts,
        y: ArrayLike,
        min_precision: float | None = None,
        *,
        top_k: int | None = None,
        report: str | os.PathLike[str] | None = None,
        sources: ArrayLike | None = None,
    ) -> "Evaluation | ByTarget[Evaluation]":
        """The scores and warnings of `textclf evaluate`, as attributes or by key. `report` is a page to write.

        `sources` is as for `fit`: only `"given"` and `"random"` rows are scored. `top_k` adds `top_k_accuracy`.
        """
        scorer = self._fitted()
        if report is not None:
            check_report(Path(report))
        work = partial(assess, min_precision=min_precision, top_k=top_k, for_report=report is not None)
        results = for_each_target(scorer, self._examples(X, y, sources=sources), work)
        if report is not None:
            write_report(Path(report), results, scorer, model_name=scorer.model.settings.builder, data_name="the data")
        return as_one({name: result for name, (result, _) in results.items()})

    def encode(self, X: Texts) -> dict[str, np.ndarray]:
        """The input dict of `keras_model_`, padded to the longest text. Each window of a long text is a row."""
        store = self._network_tokenizer().encode(self._fitted().rows_of(X).texts)
        return store.padded(np.arange(len(store)))

    def summary(self, **options: Any) -> None:
        """Show each member: a network's layers, with the options of `keras.Model.summary`, or a linear model's size."""
        scorer = self._fitted()
        for member, network in zip(scorer.model.members, scorer.in_keras(self._engines).networks(), strict=True):
            if network is not None:
                network.summary(**options)
            elif member.is_network:
                count = member.architecture["graph_weights"]
                options.get("print_fn", print)(f"A publisher's ONNX graph: {count:,} weights in its matrix products")
            else:
                for table in arrays_by_target(member.weights):
                    size = f"{len(table['keys']):,} n-grams, {len(table['bias']):,} labels"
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
            require_finished_to_replace(folder, model)
            write_model(folder, model)

    @property
    def keras_model_(self) -> "keras.Model":
        self._network_tokenizer()
        scorer = self._fitted()
        if not scorer.model.members[0].runs_in_keras:
            raise _NoNetworkError("This encoder runs as its publisher's ONNX graph, and has no Keras form.")
        if scorer.model.heads[0].blend.cascade and not scorer.uses_keras:
            message = "The network gets only the texts that the cascade's first stage is unsure of."
            warn("behind_cascade", f"{message} For a model that is this network alone, train with cascade=false.")
        # From here on the user may change the network, so predictions come from it.
        self._scorer = scorer.in_keras(self._engines)
        network: keras.Model = self._scorer.networks()[0]
        if not scorer.model.target_names:
            return network
        from textclf.networks.build import with_an_output_for_each

        return with_an_output_for_each(network, {str(head.target): len(head.blend.bias) for head in scorer.model.heads})

    @property
    def targets_(self) -> list[str] | None:
        return self._fitted().model.target_names or None

    @property
    def earlier_labels_(self) -> EarlierLabels | dict[str, EarlierLabels] | None:
        training = self._fitted().model.training
        by_target = {
            name: own["earlier_labels"] for name, own in training.get("targets", {}).items() if "earlier_labels" in own
        }
        return by_target or training.get("earlier_labels")

    @property
    def scale_(self) -> np.ndarray | None:
        return answers.of_each_space(self._fitted().model, attrgetter("scale"))

    @property
    def no_answer_(self) -> Label | None:
        return answers.of_each_space(self._fitted().model, attrgetter("no_answer"))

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
        tags.target_tags.multi_output = True
        heads = self._scorer.model.heads if hasattr(self, "_scorer") else []
        space = heads[0].space if len(heads) == 1 else None
        if space and len(space.classes) == 2 and (space.indicator or not space.labels_compete):
            # Scorers take any classifier with two classes_ for a binary one, and would use only one of the columns.
            tags.estimator_type = None
        return tags

    def __getstate__(self) -> dict[str, object]:
        if not hasattr(self, "_scorer"):
            return super().__getstate__()
        self._take_edited_weights()
        # The attributes repeat the model's settings and warnings, so they are taken from it as it is shared.
        shared = object.__new__(type(self))._set_fitted(Scorer(shareable(self._scorer.model)))
        return {**with_aliases(super().__getstate__()), **vars(shared), "_scorer": self._scorer.get_state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = with_paths(old_pickles.upgrade_classifier(state))
        super().__setstate__({**state, "_scorer": Scorer.from_state(state["_scorer"])} if "_scorer" in state else state)

    def _examples(self, X: Texts, y: ArrayLike, **arrays: ArrayLike | None) -> Examples:
        layout = self._fitted().model.layout | self._label_choices()
        return targets.from_python(X, y, layout=layout, **arrays)  # type: ignore[arg-type]

    def _label_choices(self) -> Layout:
        if self.nan_labels not in (None, "keep"):
            raise SettingsError(f"nan_labels is 'keep' or None (got {self.nan_labels!r}). To skip rows, remove them.")
        choices = Layout(nan_labels=self.nan_labels) if self.nan_labels else Layout()
        if self.merge_label_case is not None:
            choices["merge_label_case"] = bool(self.merge_label_case)
        return choices

    def _spec(self, *, has_unlabelled_texts: bool, has_times: bool = False) -> TrainSpec:
        if not isinstance(self.options, dict | None):
            raise SettingsError(f"options must be a dict of settings (got {type(self.options).__name__}).")
        named = {name: getattr(self, name) for name in _named_settings()} | {"seed": _seed(self.random_state)}
        if not isinstance(self.optimizer, str):
            del named["optimizer"]
        if goes_on := self.warm_start and hasattr(self, "_scorer"):
            self._take_edited_weights()
        return TrainSpec(
            self.model,
            (self.options or {}) | {key: value for key, value in named.items() if value is not None},
            base_model=self._scorer.model if goes_on else None,
            base_name="the fitted model",
            label_descriptions=self.label_descriptions,
            has_unlabelled_texts=has_unlabelled_texts,
            has_times=has_times,
            labels_are_named=True,
            # Callbacks are promised validation logs, so for them even a few rows are held out.
            min_validation_rows=1 if self.callbacks else MIN_VALIDATION_ROWS,
        )

    def _shows_progress(self) -> bool:
        if self.verbose != "auto":
            return bool(self.verbose)
        return "ipykernel" in sys.modules or (sys.stdout is not None and sys.stdout.isatty())

    def _set_fitted(self, scorer: Scorer, engines: list[Engine] | None = None) -> Self:
        self._engines = engines
        self._scorer, stored, training = scorer, scorer.model, scorer.model.training
        self.classes_ = answers.of_each_space(stored, LabelSpace.python_classes)
        self.history_ = {
            name: [np.nan if value is None else value for value in values]
            for name, values in training["history"].items()
        }
        self.stop_reason_, self.stop_message_ = training["stop_reason"], training["stop_message"]
        self.best_epoch_ = training["best_epoch"]
        self.validation_ = as_one(
            {
                head.target: head.validation and Evaluation.from_dict(head.validation, head.space.classes)
                for head in stored.heads
            }
        )
        self.warnings_ = [Finding(**finding) for finding in training["warnings"]]
        self.settings_ = stored.settings.flat()
        self.leaderboard_, self.recipe_ = training.get("leaderboard"), training.get("recipe")
        return self

    def _fitted(self) -> Scorer:
        if not hasattr(self, "_scorer"):
            raise _NotFittedError("This TextClassifier is not fitted yet. Call fit, or use textclf.load.")
        return self._scorer

    def _network_tokenizer(self) -> Tokenizer:
        first, *others = self._fitted().model.blended_members
        if others or not isinstance(first.tokenizer, Tokenizer):
            what = f"a blend of {len(others) + 1} members" if others else "a linear model over n-grams"
            raise _NoNetworkError(f"This is {what}, not one Keras network. For that, train cnn, rnn or ernie.")
        return first.tokenizer

    def _take_edited_weights(self, *, drop_rule: bool = False) -> None:
        """Bring the stored model up to date, if the user has trained or edited `keras_model_`."""
        scorer = self._fitted()
        if not scorer.uses_keras or len(scorer.model.blended_members) > 1:
            return
        from textclf.networks.build import has_weights, weight_arrays

        (member, *first_stage), network = scorer.model.members, scorer.networks()[0]
        if network is not None and not has_weights(network, member):
            heads = scorer.model.heads
            if (goals := next((head.goals for head in heads if head.goals), None)) and not drop_rule:
                raise InputError(
                    f"The network has changed since the rule for {goals.describe()} was fitted, so that no longer "
                    "holds. Call calibrate again first."
                )
            if any(head.calibration for head in heads) and not drop_rule:
                warn(
                    "calibration_dropped",
                    "The network has changed since calibrate, which no longer holds. Call it again.",
                )
            # An encoder's summary is of vectors that it no longer gives.
            member = replace(member, summary=None) if member.settings.takes_encoder else member
            edited = replace(
                scorer.model.with_heads([head.without_calibration().without_validation() for head in heads]),
                members=[replace(member, weights=weight_arrays(network), graph=None, prototypes=None), *first_stage],
            )
            self.classes_ = answers.of_each_space(edited, LabelSpace.python_classes)
            scorer.model = with_graphs(scorer.with_model(edited).probed(), scorer.engines())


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
    named = {name: changed.pop(name, None) for name in _named_settings()}
    if features := stored.layout.get("feature_columns"):
        named["text_column"] = list(map(column_name, stored.layout.get("text_columns", ["text"])))
        named["feature_columns"] = [f"{column_name(item['column'])}:{item['kind']}" for item in features]
    named["merge_label_case"] = None if stored.layout.get("merge_label_case", True) else False
    named["nan_labels"] = "keep" if stored.layout.get("nan_labels") == "keep" else None
    classifier = TextClassifier(model, random_state=changed.pop("seed", "auto"), options=changed or None, **named)
    return classifier._set_fitted(scorer)


def _accuracy(scorer: Scorer, data: Examples) -> float:
    truth, rows = data.encode_labels(scorer.model.head.space), np.arange(len(data))
    correct = [
        correct_rows(truth.subset(rows[part.positions]), part.answers.labels) for part in scorer.parts(data.rows)
    ]
    return float(np.average(np.concatenate(correct), weights=data.rows.weights))


def _named_settings() -> list[str]:
    """The settings that have a parameter of their own."""
    return [name for name in inspect.signature(TextClassifier).parameters if name in Settings.model_fields]


def _seed(random_state: int | np.random.RandomState | str | None) -> object:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    return secrets.randbits(32) if random_state is None else None if random_state == "auto" else random_state
