"""Writes a SavedModel that takes raw strings."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from textclf.data.rows import Rows
from textclf.errors import InputError
from textclf.export.formats import ExportOutput
from textclf.export.graph_head import rescaling
from textclf.layers.ops.fast_ops import for_the_cpu
from textclf.model.model import Model
from textclf.model.scorer import Scorer
from textclf.model.stages.blend import Blend
from textclf.model.stages.novelty import Novelty
from textclf.networks.inputs import pool_windows, structure_inputs
from textclf.support.installs import SLIM_ADVICE
from textclf.text.ngrams import NgramHasher
from textclf.text.windows import WindowPooling

TextFunction = Callable[[tf.Tensor], tf.Tensor]

_TEXTS_PER_BATCH = 32


def write_savedmodel(scorer: Scorer, path: Path) -> None:
    _require_exportable(scorer.model)
    # Traced on a GPU, the graph would hold cuDNN's operators, which no CPU can run.
    with for_the_cpu():
        _write(scorer, path)


def _write(scorer: Scorer, path: Path) -> None:
    stored, head = scorer.model, scorer.model.head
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
    module.doubt = head.novelty_detector and GraphDoubt(head.novelty_detector)
    classes, thresholds, (scale, bias) = head.space.classes, head.decision.label_thresholds, rescaling(head)
    scorers = [
        partial(_network_logits, reader, network, WindowPooling.of(member.architecture)) if network else reader
        for member, reader, network in zip(stored.members, module.readers, networks, strict=True)
    ]

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="texts")], autograph=False)
    def serve(texts: tf.Tensor) -> dict[str, tf.Tensor]:
        # One more text goes along, since the networks cannot take an empty batch. Invalid UTF-8 is replaced.
        texts = tf.strings.unicode_transcode(tf.concat([texts, [""]], axis=0), "UTF-8", "UTF-8")
        logits = scale * _blended_logits(head.blend, scorers, texts) + bias.astype(np.float32)
        doubt = tf.zeros(tf.shape(texts))
        if novelty := head.stage(Novelty):
            doubt, misspelt = module.doubt(texts)
            logits *= 1 + novelty.sharpening * misspelt[:, None]
        probabilities = getattr(tf.nn, head.space.activation)(logits)
        undecided = 1 / len(classes) if thresholds is None else tf.minimum(probabilities, thresholds)
        probabilities += doubt[:, None] * (undecided - probabilities)
        probabilities, names = probabilities[:-1], tf.constant([str(label) for label in classes])
        if thresholds is not None:
            label = tf.where(probabilities >= thresholds, names, "")
        else:
            label = tf.gather(names, tf.argmax(probabilities, axis=1))
        return {"label": label, "probabilities": probabilities}

    module.serve = serve
    module.labels = tf.Variable([str(label) for label in classes], trainable=False)
    tf.saved_model.save(module, str(path), signatures={"serving_default": serve})


def _network_logits(reader: TextFunction, network: keras.Model, pooling: WindowPooling, texts: tf.Tensor) -> tf.Tensor:
    inputs, owners = reader(texts)
    return pool_windows(network(structure_inputs(network, inputs), training=False), owners, tf.size(texts), pooling)


def _blended_logits(blend: Blend, scorers: Sequence[TextFunction], texts: tf.Tensor) -> tf.Tensor:
    """The last text is always passed on, so that no member gets an empty batch."""
    shares, bias = blend.shares, tf.constant(blend.bias, tf.float32)
    if (cascade := blend.cascade) is None:
        return sum((share * score(texts) for share, score in zip(shares, scorers, strict=True)), bias)
    quick = {place: scorers[place](texts) for place, share in enumerate(cascade.shares) if share}
    first = sum((cascade.shares[place] * own for place, own in quick.items()), tf.constant(cascade.bias, tf.float32))
    if cascade.thresholds is not None:
        thresholds = np.array(cascade.thresholds, np.float32)
        margins = tf.reduce_min(tf.abs(first - np.log(thresholds / (1 - thresholds))), axis=1)
    else:
        best = tf.math.top_k(first, 2).values
        margins = best[:, 0] - best[:, 1]
    rows = tf.where(tf.concat([margins[:-1] < cascade.min_margin, [True]], axis=0))
    whole = (
        share * (tf.gather_nd(quick[place], rows) if place in quick else scorers[place](tf.gather_nd(texts, rows)))
        for place, share in enumerate(shares)
    )
    return tf.tensor_scatter_nd_update(first, rows, sum(whole, bias))


def run_savedmodel(path: Path, rows: Rows) -> ExportOutput:
    loaded, texts = tf.saved_model.load(str(path)), rows.texts
    batches = (texts[start : start + _TEXTS_PER_BATCH] for start in range(0, len(texts), _TEXTS_PER_BATCH))
    serve = loaded.signatures["serving_default"]
    with for_the_cpu():
        outputs = [serve(texts=tf.constant(batch)) for batch in batches]
    probabilities, labels = (
        np.concatenate([output[name] for output in outputs]) for name in ("probabilities", "label")
    )
    return ExportOutput(probabilities, labels.reshape(len(texts), -1) == loaded.labels.numpy())


def _require_exportable(stored: Model) -> None:
    if find_spec("tensorflow_text") is None:
        raise InputError("A SavedModel needs tensorflow-text, which has no build for this platform. Use --to onnx.")
    for member in stored.members:
        if member.tokenizer.paired:
            other = "onnx" if len(stored.members) == 1 and member.is_network else "int8"
            raise InputError(
                f"A SavedModel takes single texts, and this model is for pairs. Use --to {other}. {SLIM_ADVICE}"
            )
        long_text = member.tokenizer.truncation.long_text
        if long_text not in (("head", "windows") if member.is_network else ("head",)):
            raise InputError(
                f"A SavedModel cannot shorten a text for {member.settings.builder} as long_text={long_text} does. "
                f"Train with long_text=head. {SLIM_ADVICE}"
            )
