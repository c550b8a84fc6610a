"""Writes a SavedModel that takes raw strings."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import tensorflow as tf

from textclf.errors import InputError
from textclf.layers.fast_ops import for_the_cpu
from textclf.readers import Text
from textclf.runtime.scorer import Scorer
from textclf.runtime.stored_model import StoredModel
from textclf.text.ngrams import NgramHasher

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

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="texts")], autograph=False)
    def serve(texts: tf.Tensor) -> dict[str, tf.Tensor]:
        # One more text goes along, since the networks cannot take an empty batch. Invalid UTF-8 is replaced.
        texts = tf.strings.unicode_transcode(tf.concat([texts, [""]], axis=0), "UTF-8", "UTF-8")
        logits = tf.constant(stored.bias or 0.0, tf.float32)
        for member, reader, network in zip(stored.members, module.readers, networks, strict=True):
            logits += member.share * (network(reader(texts), training=False) if network else reader(texts))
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
                f"A SavedModel takes single texts, and this model is for pairs. Use --to {other}, or textclf.Predictor."
            )
        if member.settings.long_text != "head":
            raise InputError(
                f"A SavedModel reads a long text's start, and this model has long_text={member.settings.long_text}. "
                "Train with long_text=head, or use textclf.Predictor."
            )
