"""Writes a SavedModel that takes raw strings."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from textclf.errors import InputError
from textclf.installs import SLIM_ADVICE
from textclf.layers.fast_ops import for_the_cpu
from textclf.networks.inputs import structure_inputs
from textclf.readers import Text
from textclf.runtime.scorer import Scorer
from textclf.runtime.stored_model import StoredModel
from textclf.text.ngrams import NgramHasher

TextFunction = Callable[[tf.Tensor], tf.Tensor]

_TEXTS_PER_BATCH = 32


def write_savedmodel(scorer: Scorer, path: Path) -> None:
    _require_exportable(scorer.model)
    # Traced on a GPU, the graph would hold cuDNN's operators, which no CPU can run.
    with for_the_cpu():
        _write(scorer, path)


def _write(scorer: Scorer, path: Path) -> None:
    stored = scorer.model
    from textclf.export.graph_features import GraphDoubt, GraphNgramModel
    from textclf.export.graph_tokenizers import GraphTokenizer

    module, networks = tf.Module(), scorer.networks()
    # Only the variables are tracked. The Keras objects would make loading slow, and serve no one without textclf.
    module.weights = [weight.value for network in networks if network for weight in network.variables]
    module.readers = [
        GraphNgramModel(member.tokenizer, member.float_weights())
        if isinstance(member.tokenizer, NgramHasher)
        else GraphTokenizer(member.tokenizer)
        for member in stored.members
    ]
    module.doubt = stored.novelty_detector and GraphDoubt(stored.novelty_detector)
    task = stored.task
    scorers = [partial(_member_logits, *parts) for parts in zip(module.readers, networks, strict=True)]

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="texts")], autograph=False)
    def serve(texts: tf.Tensor) -> dict[str, tf.Tensor]:
        # One more text goes along, since the networks cannot take an empty batch. Invalid UTF-8 is replaced.
        texts = tf.strings.unicode_transcode(tf.concat([texts, [""]], axis=0), "UTF-8", "UTF-8")
        logits = _blended_logits(stored, scorers, texts)
        if task.multi_label:
            probabilities = tf.sigmoid(logits)
            undecided = tf.minimum(probabilities, task.thresholds or 0.5)
        else:
            probabilities, undecided = tf.nn.softmax(logits), 1 / len(task.classes)
        if module.doubt:
            probabilities += module.doubt(texts)[:, None] * (undecided - probabilities)
        probabilities, names = probabilities[:-1], tf.constant([str(label) for label in task.classes])
        if task.multi_label:
            label = tf.where(probabilities >= (task.thresholds or 0.5), names, "")
        else:
            label = tf.gather(names, tf.argmax(probabilities, axis=1))
        return {"label": label, "probabilities": probabilities}

    module.serve = serve
    module.labels = tf.Variable([str(label) for label in task.classes], trainable=False)
    tf.saved_model.save(module, str(path), signatures={"serving_default": serve})


def _member_logits(reader: TextFunction, network: keras.Model | None, texts: tf.Tensor) -> tf.Tensor:
    return network(structure_inputs(network, reader(texts)), training=False) if network else reader(texts)


def _blended_logits(stored: StoredModel, scorers: Sequence[TextFunction], texts: tf.Tensor) -> tf.Tensor:
    """`StoredModel.blend`. The last text is always passed on, so that no member gets an empty batch."""
    shares, bias = [member.share for member in stored.members], tf.constant(stored.bias or 0.0, tf.float32)
    if (cascade := stored.cascade) is None:
        return sum((share * score(texts) for share, score in zip(shares, scorers, strict=True)), bias)
    quick = {place: scorers[place](texts) for place, share in enumerate(cascade.shares) if share}
    first = sum((cascade.shares[place] * own for place, own in quick.items()), tf.constant(cascade.bias, tf.float32))
    if stored.task.multi_label:
        thresholds = np.array(stored.task.thresholds or 0.5, np.float32)
        sureness = tf.reduce_min(tf.abs(first - np.log(thresholds / (1 - thresholds))), axis=1)
    else:
        best = tf.math.top_k(first, 2).values
        sureness = best[:, 0] - best[:, 1]
    rows = tf.where(tf.concat([sureness[:-1] < cascade.min_sureness, [True]], axis=0))
    whole = (
        share * (tf.gather_nd(quick[place], rows) if place in quick else scorers[place](tf.gather_nd(texts, rows)))
        for place, share in enumerate(shares)
    )
    return tf.tensor_scatter_nd_update(first, rows, sum(whole, bias))


def run_savedmodel(path: Path, texts: Sequence[Text]) -> np.ndarray:
    loaded = tf.saved_model.load(str(path))
    batches = (texts[start : start + _TEXTS_PER_BATCH] for start in range(0, len(texts), _TEXTS_PER_BATCH))
    serve = loaded.signatures["serving_default"]
    with for_the_cpu():
        return np.concatenate([serve(texts=tf.constant(batch))["probabilities"] for batch in batches])


def _require_exportable(stored: StoredModel) -> None:
    if find_spec("tensorflow_text") is None:
        raise InputError("A SavedModel needs tensorflow-text, which has no build for this platform. Use --to onnx.")
    for member in stored.members:
        if member.tokenizer.paired:
            other = "onnx" if len(stored.members) == 1 and member.is_network else "int8"
            raise InputError(
                f"A SavedModel takes single texts, and this model is for pairs. Use --to {other}. {SLIM_ADVICE}"
            )
        if member.settings.long_text != "head":
            raise InputError(
                f"A SavedModel reads a long text's start, and this model has long_text={member.settings.long_text}. "
                f"Train with long_text=head. {SLIM_ADVICE}"
            )
