"""`embed`: a pretrained encoder's vectors of some texts."""

import os

import numpy as np

from textclf.data.arguments import Texts, as_texts
from textclf.encoders.sentences import SentenceEncoder
from textclf.errors import InputError
from textclf.findings import warn_all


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
    encoder = SentenceEncoder(rows, None if pretrained is None else os.fspath(pretrained), prompt=prompt)
    warn_all(encoder.truncation_findings())
    return encoder.own_vectors()
