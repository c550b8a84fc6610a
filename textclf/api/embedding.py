"""`embed`: a pretrained encoder's vectors of some texts."""

import os

import numpy as np

from textclf import recipe
from textclf.checkpoints.checkpoint import Pretrained
from textclf.checkpoints.encoder_table import encoders_for
from textclf.data.arguments import Texts, as_texts
from textclf.encoders.choice import fetch
from textclf.encoders.encoder import Encoder
from textclf.errors import InputError
from textclf.findings import warn_all
from textclf.readers import text_part


def embed(texts: Texts, pretrained: str | os.PathLike[str] | None = None, *, prompt: str | None = None) -> np.ndarray:
    """One float32 vector for each text, with the checkpoint's own pooling. It reads up to 256 tokens of a text.

    Args:
        texts: The texts.
        pretrained: A checkpoint's folder, or `NAME[@REVISION]` on the Hugging Face hub. By default it is chosen by the
            texts' language, so name one if you will compare vectors from several calls.
        prompt: What goes before each text. By default the checkpoint's own.
    """
    if not (rows := as_texts(texts, "texts")):
        raise InputError("There are no texts to embed. Pass at least one.")
    name = fetch(encoders_for(list(map(text_part, rows)))[:1])[0][0] if pretrained is None else os.fspath(pretrained)
    checkpoint, settings = Pretrained.open(name, prompt), recipe.resolve("frozen", {"pretrained": name})
    positions = checkpoint.architecture["max_positions"] - checkpoint.architecture["position_offset"]
    settings = settings.model_copy(update={"max_length": min(settings.max_length, positions)})
    encoder = Encoder(checkpoint, settings, rows, allow_int8=False)
    warn_all(encoder.tokenizer.truncation_findings(encoder.store.truncated_rows, len(rows)))
    return encoder.embed(np.arange(len(rows))).astype(np.float32)
