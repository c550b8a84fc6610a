"""`from_keras`: a Keras model that you trained, as a fitted `TextClassifier`."""

from contextlib import nullcontext
from dataclasses import asdict, replace

import keras
import numpy as np
from numpy.typing import ArrayLike

from textclf.api.classifier import TextClassifier
from textclf.api.tokenizer import Tokenizer
from textclf.data.arguments import Texts, as_labels, as_texts
from textclf.data.checks import check_overlap
from textclf.data.examples import Examples
from textclf.data.row_facts import text_keys
from textclf.errors import InputError
from textclf.export.onnx_network import with_graph
from textclf.findings import Finding, warn_all
from textclf.fitting.finished_model import held_out_of, with_fitted_head
from textclf.layers.ops.fast_ops import for_the_cpu
from textclf.model.head import Head
from textclf.model.labels.kinds import space_of
from textclf.model.labels.space import LabelSpace
from textclf.model.member import Member
from textclf.model.model import Model, Probes, Seen
from textclf.model.records import TrainerDetails
from textclf.model.scorer import Scorer
from textclf.model.stages.blend import Blend
from textclf.networks.build import weight_arrays
from textclf.networks.imported import EagerEngine, ending_in_logits, functional
from textclf.networks.keras_config import config_of, from_config
from textclf.networks.probing import fitting_tokenizer, output_activation, probe_outputs
from textclf.settings import FROM_KERAS, Architecture, Settings
from textclf.support.stop import Stop
from textclf.text.normalizer import choose_rules
from textclf.text.novelty import NoveltyDetector
from textclf.text.token_store import TokenStore
from textclf.training.spec import MIN_VALIDATION_ROWS

_TRAINED_ELSEWHERE = Stop("from_keras", "The network was trained in Keras.")


def from_keras(
    model: keras.Model,
    tokenizer: Tokenizer,
    classes: ArrayLike,
    *,
    validation_data: tuple[Texts, ArrayLike] | None = None,
    training_texts: Texts | None = None,
    multi_label: bool | None = None,
    activation: str | None = None,
    padded_length: int | None = None,
) -> TextClassifier:
    """A fitted classifier with the model's weights as they are now. Its folder opens without your code.

    Args:
        model: A trained model, from the tokenizer's inputs or its `token_ids` alone, to logits or probabilities.
        tokenizer: The one that made its inputs.
        classes: The label of each output, in order. For a single output, the labels for 0 and for 1.
        validation_data: `(texts, labels)` that it was not trained on. They calibrate the scores, and allow
            `min_precision`.
        training_texts: With them it lowers its scores for out-of-scope text, and `evaluate` warns of overlap.
        multi_label: By default true if there are several outputs, and they are sigmoids or have a binary loss.
        activation: What the model ends in: `"softmax"`, `"sigmoid"` or `"linear"`. By default it is detected.
        padded_length: For a model whose results depend on padding, the length that it was trained on. By default
            the length of its input, or else that to which the tokenizer pads.
    """
    if not isinstance(model, keras.Model) or not isinstance(tokenizer, Tokenizer):
        raise InputError(
            f"from_keras takes a keras.Model and a textclf.Tokenizer (got {type(model).__name__} and "
            f"{type(tokenizer).__name__})."
        )
    if not model.built:
        raise InputError("The model has no weights yet. Train it first.")
    inner, findings = fitting_tokenizer(model, tokenizer._inner, padded_length)
    fixed_length = inner.padded_length if inner.padded_length > 1 else None
    bare = functional(model, inner.paired, fixed_length)
    outputs = probe_outputs(bare, inner)
    activation = output_activation(model, outputs, activation)
    if multi_label is None:
        multi_label = outputs.shape[1] > 1 and (activation == "sigmoid" or _has_binary_loss(model, activation))
    space = _label_space(classes, outputs.shape[1], multi_label, activation)

    network = ending_in_logits(bare, activation)
    architecture = Architecture(final_activation=activation)
    architecture |= Architecture(paired=True) if inner.paired else {}
    architecture |= Architecture(padded_length=fixed_length) if fixed_length else {}
    settings = Settings(builder=FROM_KERAS, **asdict(inner.truncation))
    member = Member(settings, inner, weight_arrays(network), architecture)
    member, engine, conversion_findings = _portable(member, network)

    stored = _model(member, space, training_texts, [*findings, *conversion_findings])
    # With a graph it predicts as the saved model will.
    scorer = Scorer(stored, engines=None if member.graph else [engine])
    if validation_data is None:
        return TextClassifier(FROM_KERAS)._set_fitted(scorer.with_model(scorer.probed()), [engine])
    data = _validation_rows(validation_data, space)
    leaks = warn_all(check_overlap(data.facts().keys, stored.seen.training_keys, data.name, "the training data"))
    stored = with_fitted_head(scorer, stored.head, held_out_of(scorer, data, leaks), refit_blend=True)
    return TextClassifier(FROM_KERAS)._set_fitted(scorer.with_model(stored), [engine])


def _has_binary_loss(model: keras.Model, activation: str) -> bool:
    loss = getattr(model, "loss", None)
    name = loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
    return activation == "linear" and name.lower().startswith(("binary", "bce"))


def _label_space(classes: ArrayLike, output_count: int, multi_label: bool, activation: str) -> LabelSpace:
    labels = as_labels(classes, len(classes) if hasattr(classes, "__len__") else 0, "classes")  # type: ignore[arg-type]
    if labels.are_lists or len(space_of(labels).classes) < len(labels.values):
        raise InputError("classes must name each label once, in the order of the model's outputs.")
    if len(labels.values) != max(2, output_count):
        raise InputError(
            f"The model has {output_count} output{'s' * (output_count > 1)}, but classes has {len(labels.values)} "
            "labels. Give one for each output, or for a single output the labels for 0 and for 1."
        )
    if multi_label and (activation == "softmax" or output_count == 1):
        raise InputError("The model chooses one label for each text, so it is not multi-label. Leave multi_label out.")
    return replace(space_of(labels, multi_label), classes=labels.values)


def _portable(member: Member, network: keras.Model) -> tuple[Member, EagerEngine, list[Finding]]:
    """The member with its Keras config and its ONNX graph, as far as it has them, and an engine for it."""
    config, copy = config_of(network), None
    if config:
        store = member.tokenizer.encode(member.tokenizer.probe_texts())
        assert isinstance(store, TokenStore)
        rows = np.arange(len(store))
        try:
            with for_the_cpu():
                copy = from_config(config)
                copy.set_weights(network.get_weights())
                found = EagerEngine(copy).logits(store, rows)
            # The user's model may be on a GPU, which is good to only three digits.
            copy = copy if np.allclose(found, EagerEngine(network).logits(store, rows), 1e-2, 1e-2) else None
        except Exception:
            # A layer of the user's whose config is incomplete may raise anything. The graph needs no config.
            copy = None
    if config and copy is not None:
        architecture: Architecture = {**member.architecture, "keras_config": config}
        member = replace(member, architecture=architecture, weights=weight_arrays(copy))
    engine = EagerEngine(network if copy is None else copy)
    with nullcontext() if copy is None else for_the_cpu():
        member, findings = with_graph(member, engine)
    return member, engine, findings


def _model(member: Member, space: LabelSpace, training_texts: Texts | None, findings: list[Finding]) -> Model:
    texts = [] if training_texts is None else as_texts(training_texts, "training_texts")
    detector = NoveltyDetector.fit(texts, choose_rules(member.settings, texts)) if texts else None
    details = TrainerDetails(epochs_run=None, best_epoch=None, refitted=False, fallbacks=[], history={})
    return Model(
        settings=member.settings,
        members=[member],
        heads=[Head.of(space, Blend.even(1, len(space.classes))).with_novelty(detector)],
        data={},
        training={**_TRAINED_ELSEWHERE.record(0, findings), **details},
        seen=Seen(np.unique(text_keys(texts)), text_keys([])),
        probes=Probes(member.tokenizer.probe_texts()),
    )


def _validation_rows(validation_data: tuple[Texts, ArrayLike], space: LabelSpace) -> Examples:
    if not (isinstance(validation_data, list | tuple) and len(validation_data) == 2):
        raise InputError("validation_data must be a pair (texts, labels).")
    words = [label for label in space.classes if isinstance(label, str)]
    data = Examples.from_python(*validation_data, layout={"label_spellings": words}, prefix="validation ")
    if unknown := data.encode_labels(space).names[len(space.classes) :]:
        raise InputError(
            f"validation_data has the label {unknown[0]!r}, which is not in classes. Give labels as classes names "
            "them, not their numbers."
        )
    if len(data) < MIN_VALIDATION_ROWS:
        raise InputError(f"Calibrating needs {MIN_VALIDATION_ROWS} validation rows or more (got {len(data)}).")
    return data
