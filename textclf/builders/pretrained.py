"""The ERNIE-like classifier with a checkpoint's weights."""

import os
from typing import Any

import keras

from textclf.builders.ends import LabelCount
from textclf.builders.ernie import build_ernie
from textclf.builders.pretrained_weights import load_checkpoint


def pretrained_ernie(
    name: str | os.PathLike[str],
    label_count: LabelCount,
    *,
    paired: bool = False,
    prompt: str | None = None,
    dropout: float = 0.1,
    freeze_embeddings: bool = True,
    freeze_layers: int | float = 0,
) -> keras.Model:
    """A checkpoint's encoder and pooling under a new head, for the ids of `Tokenizer.from_pretrained(name)`.

    Its layer `"encoder"` is the `TransformerEncoder`, and the input of its layer `"dropout"` is a text's vector.

    Args:
        name: A folder, or `NAME[@REVISION]` on the Hugging Face hub.
        label_count: The number of logits. A dict of that by target gives a dict of outputs.
        paired: Whether it also takes `segment_ids`.
        prompt: The one that the tokenizer was given, if any. Some checkpoints leave it out of their pooling.
        dropout: In the encoder, and before the head.
        freeze_embeddings: Whether the token table stays as it is. Stock optimizers sweep all of it in every step.
        freeze_layers: How many of the lowest blocks stay as they are; or, as a float, their share.
    """
    # Imported here so that the other builders do not wait for the hub library.
    from textclf.checkpoints.checkpoint import Pretrained

    checkpoint = Pretrained.open(os.fspath(name), prompt)
    checkpoint.require_keras_form()
    architecture: dict[str, Any] = dict(checkpoint.architecture)
    if architecture.get("projections", [])[-1:] == ["normalize"]:
        # Over vectors of length 1, a new head would need thousands of steps at fine-tuning's small learning rates.
        architecture["projections"] = architecture["projections"][:-1]
    frozen: dict[str, Any] = {"freeze_embeddings": freeze_embeddings, "freeze_layers": freeze_layers}
    network = build_ernie(label_count=label_count, paired=paired, dropout=dropout, **frozen, **architecture)
    load_checkpoint(network, checkpoint)
    return network
